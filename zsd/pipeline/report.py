"""The `report` stage: write the selected method's metrics where `dvc metrics` reads them."""

from zsd.config.paths import METRICS_DIRECTORY
from zsd.config.project import ProjectConfig
from zsd.evaluation.model_selection_record import ModelSelection
from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import RunRecord
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.utils.files import write_json


def write_summary(config: ProjectConfig) -> None:
    """The `held_out_` metrics come from the folds, and are the only ones that a sweep may use."""
    paths = config.paths
    method = config.method
    if config.regime == "end_to_end":
        backbone = config.end_to_end.preset
        row = RunRecord.load(paths.end_to_end_record).rows[method]
        held_out_metrics = {}
    else:
        backbone = config.backbone
        row = RowEvaluation.load(paths.get_evaluation(method, method)).row
        selection = ModelSelection.load(paths.get_model_selection(method, method))
        held_out_metrics = selection.held_out_metrics
    summary = {
        "method": method,
        "dataset": config.dataset,
        "regime": config.regime,
        "backbone": backbone,
        **{f"held_out_{name}": value for name, value in held_out_metrics.items()},
        **{name: row.metrics[name] for name in HEADLINE_METRICS if name in row.metrics},
    }
    write_json(METRICS_DIRECTORY / "summary.json", summary)
