"""From a method's predictions to its leaderboard row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zsd.evaluation.bootstrap import INTERVAL_METHOD, compute_confidence_interval, encode_samples
from zsd.evaluation.error_analysis import count_error_types
from zsd.evaluation.hubness import compute_hubness
from zsd.evaluation.metrics import Metrics, average_metrics, round_metrics
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.proposal_recall import match_proposals
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import ResultRow
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.evaluation.seed_evaluation import SeedEvaluation, evaluate_seed
from zsd.structures.annotations import Annotations
from zsd.utils.files import Array


class Evaluator:
    """Evaluates predictions under `protocol`.

    `proposals` [N, K, 4] are the normalized xyxy proposals of the test images. Without them, an
    evaluation has no hubness and no error counts.
    """

    def __init__(self, protocol: EvaluationProtocol, proposals: Array | None = None) -> None:
        self.protocol = protocol
        self.proposals = proposals
        self._covered_unseen_objects: Annotations | None = None
        if proposals is not None:
            unseen_objects = protocol.split.test.select_classes(protocol.split.unseen)
            covered_objects, _ = match_proposals(unseen_objects, proposals)
            if covered_objects.box_count > 0:  # hubness is undefined otherwise
                self._covered_unseen_objects = covered_objects

    def evaluate(self, predictions: Predictions) -> RowEvaluation:
        """Return the rounded metrics of `predictions`, averaged over its seeds."""
        seeds = [self._evaluate_seed(seed) for seed in predictions.seeds]
        mean_metrics = average_metrics(seed.metrics for seed in seeds)
        bootstrap_samples = _average_bootstrap_samples(seeds)
        intervals = {
            metric: compute_confidence_interval(mean_metrics[metric], samples)
            for metric, samples in bootstrap_samples.items()
        }
        per_class = round_metrics(_average_per_class_metrics(seeds))
        zsd_precision = np.mean([seed.zsd_precision for seed in seeds], axis=0)
        row = ResultRow(
            method=predictions.method,
            vectors=predictions.vectors,
            uses_unseen_vectors=predictions.uses_unseen_vectors,
            uses_unlabeled_images=predictions.uses_unlabeled_images,
            score_competition=predictions.score_competition,
            seed_count=len(seeds),
            settings=predictions.settings,
            metrics=round_metrics(mean_metrics),
            metric_std=round_metrics(_compute_metric_std(seeds, list(bootstrap_samples))),
            metric_intervals=round_metrics(intervals),
            zsd_ap50=_select_ap50(per_class.get("zsd", {})),
            test_unseen_ap50=_select_ap50(per_class.get("test_unseen", {})),
            interval_method=INTERVAL_METHOD,
            object_counts=self.protocol.count_objects(),
            bootstrap_samples={
                metric: encode_samples(samples) for metric, samples in bootstrap_samples.items()
            },
        )
        return RowEvaluation(
            row=row,
            per_class=per_class,
            zsd_precision=round_metrics(zsd_precision.tolist()),
            error_counts=self._count_errors(predictions.seeds[0]),
        )

    def _evaluate_seed(self, seed: SeedPredictions) -> SeedEvaluation:
        evaluation = evaluate_seed(self.protocol, seed.detections)
        if self._covered_unseen_objects is None or seed.nearest_classes is None:
            return evaluation
        hubness, samples = compute_hubness(self._covered_unseen_objects, seed.nearest_classes)
        return replace(
            evaluation,
            metrics=evaluation.metrics | {"hubness": hubness},
            bootstrap_samples=evaluation.bootstrap_samples | {"hubness": samples},
        )

    def _count_errors(self, seed: SeedPredictions) -> dict[str, int]:
        if self.proposals is None:
            return {}
        ground_truth, detections = self.protocol.select_setting("gzsd", seed.detections)
        proposals = self.proposals[self.protocol.settings["gzsd"].image_mask]
        return count_error_types(ground_truth, detections, proposals, len(self.protocol.split.seen))


def _average_bootstrap_samples(seeds: Sequence[SeedEvaluation]) -> dict[str, Array]:
    """Return the samples of the mean over `seeds`, for the metrics that the test set defines."""
    return {
        metric: np.mean([seed.bootstrap_samples[metric] for seed in seeds], axis=0)
        for metric in seeds[0].bootstrap_samples
        if metric in seeds[0].metrics
    }


def _average_per_class_metrics(seeds: Sequence[SeedEvaluation]) -> dict[str, dict[str, Metrics]]:
    return {
        setting_name: {
            class_name: average_metrics(seed.per_class[setting_name][class_name] for seed in seeds)
            for class_name in class_metrics
        }
        for setting_name, class_metrics in seeds[0].per_class.items()
    }


def _select_ap50(metrics_by_class: dict[str, Metrics]) -> dict[str, float]:
    return {class_name: metrics["ap50"] for class_name, metrics in metrics_by_class.items()}


def _compute_metric_std(seeds: Sequence[SeedEvaluation], metric_names: Sequence[str]) -> Metrics:
    """Return the sample standard deviation of `metric_names` over `seeds`; empty for one seed."""
    if len(seeds) == 1:
        return {}
    return {
        metric: float(np.std([seed.metrics[metric] for seed in seeds], ddof=1))
        for metric in metric_names
    }
