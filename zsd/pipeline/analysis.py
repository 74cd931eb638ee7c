"""The analyses and drawings of the methods that the `figures` param names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from zsd.config.project import ProjectConfig
from zsd.engine.analysis import compare_class_neighbors, project_embedding_spaces, sweep_seen_weight
from zsd.engine.experiment import Experiment
from zsd.engine.inference import TestSetInference
from zsd.evaluation.conventions import compare_conventions
from zsd.evaluation.embedding_analysis import EmbeddingProjections
from zsd.evaluation.metrics import round_metrics
from zsd.evaluation.predictions import Predictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import RunAnalysis
from zsd.models.model_directory import get_predictor_path
from zsd.models.predictor import ZeroShotPredictor
from zsd.reporting.drawing import write_detection_grid
from zsd.structures.detections import Detections


@dataclass(frozen=True)
class PlottedMethods:
    """The first seed's predictor and detections of each method."""

    inference: TestSetInference
    predictors: list[ZeroShotPredictor]
    detections: dict[str, dict[str, Detections]]  # by method name, then by class group

    @classmethod
    def load(cls, config: ProjectConfig) -> Self:
        paths = config.paths
        names = config.plotted_methods
        experiment = Experiment(config.build_method_plan(names[-1]), paths, paths.features)
        device = experiment.compute_device.method_device
        predictors = []
        detections = {}
        for name in names:
            predictor_path = get_predictor_path(paths.get_model(name, name))
            predictors.append(ZeroShotPredictor.load(predictor_path, experiment.split.seen, device))
            predictions = Predictions.load(paths.get_predictions(name, name))
            detections[name] = predictions.seeds[0].detections
        return cls(experiment.inference, predictors, detections)

    def analyze(self) -> RunAnalysis:
        """Other evaluators' conventions are applied to the last method only."""
        last_predictor = self.predictors[-1]
        conventions = compare_conventions(
            EvaluationProtocol(self.inference.split),
            self.detections[last_predictor.method_name],
            self.inference.create_detect_function(last_predictor),
        )
        return RunAnalysis(
            method=last_predictor.method_name,
            conventions=round_metrics(conventions),
            trade_off=[
                point
                for predictor in self.predictors
                for point in sweep_seen_weight(self.inference, predictor)
            ],
            common_neighbors=compare_class_neighbors(self.inference),
        )

    def project_embedding_spaces(self) -> EmbeddingProjections:
        return project_embedding_spaces(self.inference, self.predictors)

    def draw_detections(self, path: Path, data_directory: Path) -> None:
        split = self.inference.split
        objects = split.test.drop_ignored_boxes()
        unseen_objects = objects.select_boxes(objects.labels >= len(split.seen))
        detections = {name: groups["unseen"] for name, groups in self.detections.items()}
        write_detection_grid(path, unseen_objects, data_directory, detections)
