"""Calibrating and evaluating a trained Faster R-CNN, which needs no image and no backbone pass."""

from dataclasses import asdict, replace
from pathlib import Path

import msgspec
import numpy as np

from zsd.config.project import ProjectConfig
from zsd.engine.experiment import Experiment, StoredExtractor
from zsd.engine.method_settings import (
    drop_optimizer_settings,
    is_trained_jointly,
    resolve_method_config,
)
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.proposal_recall import compute_proposal_recall
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import LossPoint, ResultRow, RunRecord
from zsd.evaluation.row_inputs import attach_input_hashes, hash_end_to_end_inputs
from zsd.models.model_directory import NETWORK_FILENAME, VECTORS_FILENAME, get_predictor_path
from zsd.models.predictor import ZeroShotPredictor
from zsd.pipeline.provenance import build_provenance, load_dataset_state
from zsd.utils.files import load_arrays, read_record
from zsd.utils.hashing import hash_file, hash_files

_TRACK = "imagenet"
_LOSS_CURVE_POINTS = 50


class EndToEndExperiment(Experiment):
    """It uses the first value of every list: model selection would train a detector per fold."""

    def __init__(self, config: ProjectConfig) -> None:
        self.config = config
        self.detector_paths = config.paths.end_to_end_detector
        plan = config.build_end_to_end_plan()
        super().__init__(plan, config.paths, self.detector_paths.directory)

    def run_row(self) -> None:
        """Write the model directory, with its test detections, and the result record."""
        predictor = self._get_predictor()
        detector_record = read_record(self.detector_paths.record)
        extractor = StoredExtractor(
            "end_to_end", _TRACK, detector_record["extractor"], self.detector_paths.network
        )
        self.save_model(self.paths.end_to_end_model, [predictor], extractor)
        row = self._evaluate(predictor)
        record = self._build_record(row, detector_record["hardware"])
        record.save(self.paths.end_to_end_record)

    def _get_predictor(self) -> ZeroShotPredictor:
        settings = self.plan.build_search_space().default_settings
        if not is_trained_jointly(self.plan.method):
            return self.train_predictor(settings, self.plan.seeds[0])
        device = self.compute_device.method_device
        predictor = ZeroShotPredictor.load(self.detector_paths.predictor, self.split.seen, device)
        config = resolve_method_config(self.plan.method, settings, self.embeddings.sources)
        predictor.method.config = config  # the trained one, with the current calibration
        return predictor

    def _evaluate(self, predictor: ZeroShotPredictor) -> ResultRow:
        predictions = self.inference.predict_test_set([predictor])
        if is_trained_jointly(self.plan.method):  # the preset's optimizer trained it
            settings = drop_optimizer_settings(predictions.settings)
            predictions = replace(predictions, settings=settings)
        predictions.save(self.paths.end_to_end_predictions)
        proposals = self.inference.cache.arrays["boxes"]
        row = Evaluator(EvaluationProtocol(self.split), proposals).evaluate(predictions).row
        return msgspec.structs.replace(
            row,
            proposal_recall=compute_proposal_recall(self.split, proposals),
            loss_curve=_summarize_losses(self.detector_paths.losses),
        )

    def _build_record(self, row: ResultRow, hardware: str) -> RunRecord:
        config = self.config
        model_directory = self.paths.end_to_end_model
        weights_paths = [model_directory / NETWORK_FILENAME, get_predictor_path(model_directory)]
        state = load_dataset_state(self.paths)
        params = {
            "dataset": asdict(config.dataset_config),
            "seed": config.seed,
            "preset": asdict(config.preset_config),
            "evaluate": asdict(self.plan.evaluate),
        }
        provenance = build_provenance(config, "end_to_end", params) | {
            "vectors_sha256": hash_file(model_directory / VECTORS_FILENAME),
            "model_sha256": hash_files(weights_paths),
            "hardware": hardware,
        }
        rows = {config.method: attach_input_hashes(row, hash_end_to_end_inputs(config, state))}
        is_variant = config.method in config.variants
        return RunRecord(
            dataset=config.dataset,
            backbone=config.end_to_end.preset,
            architecture=config.preset_config.backbone_name,
            track=_TRACK,
            regime="end_to_end",
            published_as=config.published_dataset,
            methods={} if is_variant else rows,
            variants=rows if is_variant else {},
            provenance={config.method: provenance},
        )


def _summarize_losses(path: Path) -> list[LossPoint]:
    losses, _ = load_arrays(path)
    total_loss = np.sum(list(losses.values()), axis=0, dtype=np.float64)
    windows = np.array_split(np.arange(len(total_loss)), min(_LOSS_CURVE_POINTS, len(total_loss)))
    return [
        LossPoint(step=int(steps[-1]) + 1, loss=round(float(total_loss[steps].mean()), 4))
        for steps in windows
    ]
