"""The `evaluate@METHOD` stage: score the stored detections of a method and its variants."""

from zsd.config.project import ProjectConfig
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.predictions import Predictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.structures.split import Split
from zsd.utils.array_store import open_array


def evaluate_method(config: ProjectConfig, method: str) -> None:
    paths = config.paths
    protocol = EvaluationProtocol(Split.load(paths.split))
    evaluator = Evaluator(protocol, open_array(paths.test_proposals))
    for row_name in config.build_method_plan(method).row_names:
        predictions = Predictions.load(paths.get_predictions(method, row_name))
        evaluator.evaluate(predictions).save(paths.get_evaluation(method, row_name))
