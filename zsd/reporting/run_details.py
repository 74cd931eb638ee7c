"""The CSV files that detail one run: per-class metrics, model selection, errors and proposals."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from zsd.evaluation.model_selection_record import ModelSelection, Trial
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.reporting.tables import write_csv

_PER_CLASS_SETTINGS = ("zsd", "gzsd")


def write_run_details(
    directory: Path,
    evaluations: Mapping[str, RowEvaluation],
    selections: Mapping[str, ModelSelection],
    proposal_ablation: Sequence[Mapping[str, object]],
) -> None:
    """Write per_class.csv, tuning.csv, errors.csv and proposals.csv to `directory`.

    The files list the methods of `evaluations` in order, and `selections` must have each of them.
    `proposal_ablation` holds the rows of proposals.csv.
    """
    per_class_rows: list[dict[str, object]] = []
    tuning_rows: list[dict[str, object]] = []
    error_rows: list[dict[str, object]] = []
    for method, evaluation in evaluations.items():
        per_class_rows += _build_per_class_rows(method, evaluation)
        tuning_rows += _build_tuning_rows(method, selections[method])
        error_rows += _build_error_rows(method, evaluation, selections[method])
    write_csv(directory / "per_class.csv", per_class_rows)
    write_csv(directory / "tuning.csv", tuning_rows)
    write_csv(directory / "errors.csv", error_rows)
    ablation_columns = None if proposal_ablation else ["proposals"]
    write_csv(directory / "proposals.csv", proposal_ablation, ablation_columns)


def _build_per_class_rows(method: str, evaluation: RowEvaluation) -> Iterator[dict[str, object]]:
    for setting_name in _PER_CLASS_SETTINGS:
        for class_name, metrics in evaluation.per_class[setting_name].items():
            yield {"method": method, "setting": setting_name, "class": class_name, **metrics}


def _build_tuning_rows(method: str, selection: ModelSelection) -> Iterator[dict[str, object]]:
    """Yield a row for each trial of `selection`, or without trials, for its selected settings."""
    trials = [*selection.zsd_trials, *selection.gzsd_trials]
    if not trials:
        trials = [Trial(settings=selection.selected, metrics={})]
    for trial in trials:
        yield {
            "method": method,
            "settings": " ".join(f"{name}={value}" for name, value in trial.settings.items()),
            **trial.metrics,
            "chosen": trial.settings == selection.selected,
        }


def _build_error_rows(
    method: str, evaluation: RowEvaluation, selection: ModelSelection
) -> Iterator[dict[str, object]]:
    if selection.error_counts:
        yield {"method": method, "objects": "held_out", **selection.error_counts}
    if evaluation.error_counts:
        yield {"method": method, "objects": "unseen", **evaluation.error_counts}
