"""Selecting a method's settings on folds of held-out seen classes. It never reads the test set."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch

from zsd.config.methods import CALIBRATION_SETTINGS, SearchSpace, Settings
from zsd.config.training import PostprocessConfig, TrainConfig
from zsd.engine.cached_training import CachedTrainingData, UnlabeledImages, train_predictor
from zsd.engine.inference import ScoreCache, detect_in_cache
from zsd.engine.method_settings import resolve_method_config
from zsd.engine.region_cache import RegionCache
from zsd.evaluation.error_analysis import count_error_types
from zsd.evaluation.metrics import compute_harmonic_mean
from zsd.evaluation.model_selection_record import ModelSelection, Trial
from zsd.evaluation.voc_ap import compute_ap_and_recall
from zsd.methods.shared.method import Calibration
from zsd.models.predictor import ZeroShotPredictor
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.structures.split import Fold
from zsd.utils.files import Array

Metrics = dict[str, float]


@dataclass(frozen=True)
class CachedFold:
    fold: Fold
    cache: RegionCache  # of the validation images, from the fold's own proposal network


class FoldModel:
    """A predictor that was trained on one fold, and its detections on the validation images."""

    def __init__(
        self,
        predictor: ZeroShotPredictor,
        cached_fold: CachedFold,
        data: CachedTrainingData,
        config: PostprocessConfig,
    ) -> None:
        self.predictor = predictor
        self.fold = cached_fold.fold
        self.cache = cached_fold.cache
        self.config = config
        self.held_out_classes = predictor.build_candidates(data.embeddings, self.fold.held_out)
        self.all_classes = predictor.build_candidates(data.embeddings, self.fold.validation.classes)
        self._held_out_scores: ScoreCache = {}
        self._all_scores: ScoreCache = {}

    def evaluate_zsd(self, settings: Settings) -> float:
        """Return the mAP50 of the held-out classes, on the images that have one."""
        validation = self.fold.validation
        image_mask = validation.find_images_with(self.fold.held_out)
        detections = detect_in_cache(
            self.predictor,
            self.cache,
            np.flatnonzero(image_mask),
            self.held_out_classes,
            self.config,
            self._get_calibration(settings),
            self._held_out_scores,
        )
        ground_truth = validation.select_images(image_mask).select_classes(self.fold.held_out)
        return _average_ap(_compute_ap50(ground_truth, detections.select_images(image_mask)))

    def evaluate_gzsd(self, settings: Settings) -> tuple[float, float, float]:
        """Return the seen mAP50, the held-out mAP50 and their harmonic mean."""
        ap50 = _compute_ap50(self.fold.validation, self.detect_all_classes(settings))
        seen_map50 = _average_ap(ap50[: len(self.fold.seen)])
        held_out_map50 = _average_ap(ap50[len(self.fold.seen) :])
        return seen_map50, held_out_map50, compute_harmonic_mean(seen_map50, held_out_map50)

    def detect_all_classes(self, settings: Settings) -> Detections:
        return detect_in_cache(
            self.predictor,
            self.cache,
            np.arange(self.fold.validation.image_count),
            self.all_classes,
            self.config,
            self._get_calibration(settings),
            self._all_scores,
        )

    def _get_calibration(self, settings: Settings) -> Calibration:
        overrides = {name: settings[name] for name in CALIBRATION_SETTINGS if name in settings}
        return replace(self.predictor.method.config.calibration, **overrides)


class TrialLog:
    """Evaluates each combination of settings once, and records it."""

    def __init__(
        self, evaluate: Callable[[Sequence[FoldModel], Settings], Metrics], objective: str
    ) -> None:
        self.evaluate = evaluate
        self.objective = objective
        self.trials: list[Trial] = []

    def find_best(
        self, models: Sequence[FoldModel], settings: Settings, **grid: list[Any]
    ) -> Trial:
        """Return the best of `settings` with each combination of the values in `grid`."""
        trials = []
        for values in product(*grid.values()):
            candidate = settings | dict(zip(grid, values, strict=True))
            trial = next((trial for trial in self.trials if trial.settings == candidate), None)
            if trial is None:
                trial = Trial(candidate, self.evaluate(models, candidate))
                self.trials.append(trial)
            trials.append(trial)
        return max(trials, key=lambda trial: trial.metrics[self.objective])


@dataclass(frozen=True)
class ModelSelector:
    data: CachedTrainingData
    folds: list[CachedFold]
    train_config: TrainConfig
    postprocess_config: PostprocessConfig
    device: torch.device

    def select_settings(self, method_name: str, search_space: SearchSpace) -> ModelSelection:
        """Select the trial with the best held-out ZSD mAP50 plus GZSD harmonic mean.

        Trials are compared on a reduced calibration grid, and only the best gets the full grid.
        """
        trials = [self._resolve_vectors(method_name, trial) for trial in search_space.trials]
        if not self.folds:
            return ModelSelection(replace(search_space, trials=trials).default_settings)
        models = [self._train_on_folds(method_name, trial) for trial in trials]
        zsd_log = TrialLog(_evaluate_zsd, objective="map50")
        gzsd_log = TrialLog(_evaluate_gzsd, objective="hm_map50")

        def calibrate(trial_index: int, grid: dict[str, list[Any]]) -> tuple[Trial, Trial]:
            best_zsd = zsd_log.find_best(
                models[trial_index],
                trials[trial_index],
                objectness_power=grid["objectness_power"],
                temperature=grid["temperature"],
            )
            best_gzsd = gzsd_log.find_best(
                models[trial_index],
                best_zsd.settings,
                seen_temperature=grid["seen_temperature"],
                seen_weight=grid["seen_weight"],
            )
            return best_zsd, best_gzsd

        full_grid = search_space.calibration_grid
        reduced_grid = full_grid | {
            "objectness_power": full_grid["objectness_power"][:1],
            "seen_temperature": full_grid["seen_temperature"][:1],
        }

        def score_trial(trial_index: int) -> float:
            best_zsd, best_gzsd = calibrate(trial_index, reduced_grid)
            return best_zsd.metrics["map50"] + best_gzsd.metrics["hm_map50"]

        best_index = max(range(len(trials)), key=score_trial) if len(trials) > 1 else 0
        best_zsd, best_gzsd = calibrate(best_index, full_grid)
        best_models = models[best_index]
        detections = [model.detect_all_classes(best_gzsd.settings) for model in best_models]
        return ModelSelection(
            selected=best_gzsd.settings,
            zsd_trials=zsd_log.trials,
            gzsd_trials=gzsd_log.trials,
            held_out_metrics={
                "zsd_map50": best_zsd.metrics["map50"],
                "gzsd_seen_map50": best_gzsd.metrics["seen_map50"],
                "gzsd_unseen_map50": best_gzsd.metrics["held_out_map50"],
                "gzsd_hm_map50": best_gzsd.metrics["hm_map50"],
            },
            error_counts=_count_errors(best_models, detections),
            min_score=_compute_min_score(best_models, detections),
        )

    def _resolve_vectors(self, method_name: str, settings: Settings) -> Settings:
        config = resolve_method_config(method_name, settings, self.data.embeddings.sources)
        return settings | {"vectors": config.vectors}

    def _train_on_folds(self, method_name: str, settings: Settings) -> list[FoldModel]:
        config = resolve_method_config(method_name, settings, self.data.embeddings.sources)
        models = []
        for cached_fold in self.folds:
            fold = cached_fold.fold
            cache = self.data.cache
            data = replace(
                self.data,
                image_indices=fold.train_indices,
                seen=fold.seen,
                unseen=fold.held_out,
                unlabeled=UnlabeledImages(cache, fold.find_unused_images(cache.annotations)),
            )
            predictor = train_predictor(
                method_name, config, data, self.train_config, self.device, seed=0
            )
            models.append(FoldModel(predictor, cached_fold, data, self.postprocess_config))
        return models


def _evaluate_zsd(models: Sequence[FoldModel], settings: Settings) -> Metrics:
    return {"map50": round(fmean(model.evaluate_zsd(settings) for model in models), 2)}


def _evaluate_gzsd(models: Sequence[FoldModel], settings: Settings) -> Metrics:
    means = np.mean([model.evaluate_gzsd(settings) for model in models], axis=0).round(2)
    return dict(zip(("seen_map50", "held_out_map50", "hm_map50"), means.tolist(), strict=True))


def _count_errors(models: list[FoldModel], detections: list[Detections]) -> dict[str, int]:
    counts = Counter[str]()
    for model, fold_detections in zip(models, detections, strict=True):
        proposals = model.cache.arrays["boxes"]
        fold = model.fold
        counts.update(
            count_error_types(fold.validation, fold_detections, proposals, len(fold.seen))
        )
    return dict(counts)


def _compute_min_score(models: list[FoldModel], detections: list[Detections]) -> float:
    """Return the threshold that gives the held-out classes as many detections as objects."""
    scores = []
    object_count = 0
    for model, fold_detections in zip(models, detections, strict=True):
        seen_count = len(model.fold.seen)
        scores.append(fold_detections.scores[fold_detections.labels >= seen_count])
        object_count += int((model.fold.validation.drop_ignored_boxes().labels >= seen_count).sum())
    top_scores = np.sort(np.concatenate(scores))[::-1][:object_count]
    return float(f"{min(top_scores, default=0):.2g}")


def _compute_ap50(ground_truth: Annotations, detections: Detections) -> Array:
    """Return [C] all-point AP in percent, and NaN for a class without objects."""
    ap, _ = compute_ap_and_recall(ground_truth, detections, [0.5], "voc")
    return 100 * ap[0]


def _average_ap(ap: Array) -> float:
    return float(np.nansum(ap) / max(1, np.isfinite(ap).sum()))
