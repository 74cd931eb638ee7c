"""`zsd compare`: the paired difference between two rows of one dataset."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from zsd.commands.output import CommandOutput, format_table
from zsd.commands.project import load_dataset_config
from zsd.evaluation.comparisons import compute_paired_difference
from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.row_lookup import LocatedRow, load_paired_rows
from zsd.reporting.caveats import describe_small_samples
from zsd.reporting.tables import format_difference, format_metric
from zsd.utils.errors import InputError

_HEADER = ("metric", "A", "B", "A - B", "95% interval", "excludes 0")
_LEGEND = (
    "Percent. Each interval resamples the test images in the same way for both rows, and is\n"
    "widened by the standard error over seeds. It is not corrected for multiple comparisons."
)


def run(args: Namespace) -> CommandOutput:
    config = load_dataset_config(args.dataset)
    first, second = load_paired_rows(config, args.first_row, args.second_row)
    metrics = {}
    for metric in HEADLINE_METRICS:
        paired = compute_paired_difference(first.row, second.row, metric)
        if paired is not None:
            values = {"a": first.row.metrics[metric], "b": second.row.metrics[metric]}
            metrics[metric] = values | asdict(paired)
    if not metrics:
        raise InputError(f"{first.row_id} and {second.row_id} have no headline metric in common")
    result = {
        "dataset": config.dataset,
        "a": _describe_row(first),
        "b": _describe_row(second),
        "metrics": metrics,
        "notes": _list_notes(first, second, list(metrics)),
    }
    return CommandOutput(result, _format_result(result))


def _describe_row(located: LocatedRow) -> dict[str, object]:
    return {
        "row": located.row_id,
        "track": located.run.track,
        "regime": located.run.regime,
        "seeds": located.row.seed_count,
    }


def _list_notes(first: LocatedRow, second: LocatedRow, compared_metrics: list[str]) -> list[str]:
    """Return the reasons for which the difference may not be that of the two methods alone."""
    notes = []
    if first.run.track != second.run.track:
        notes.append(
            f"The tracks differ: A is {first.run.track} and B is {second.run.track}. "
            "The difference includes that of their pretraining."
        )
    elif first.run.run_id != second.run.run_id:
        notes.append("The rows are of different runs, so their features and proposals differ too.")
    for located in (first, second):
        if located.is_reference:
            notes.append(f"{located.row_id} was trained on boxes of the unseen classes.")
    omitted_metrics = [metric for metric in HEADLINE_METRICS if metric not in compared_metrics]
    if omitted_metrics:
        notes.append(f"Not measured for both rows: {', '.join(omitted_metrics)}.")
    small_sample_note = describe_small_samples([first.row, second.row], headline_only=True)
    if small_sample_note:
        notes.append(small_sample_note)
    return notes


def _format_result(result: dict[str, Any]) -> str:
    rows = [_format_row(metric, values) for metric, values in result["metrics"].items()]
    paragraphs = [
        f"{result['dataset']}: A is {result['a']['row']}, B is {result['b']['row']}",
        format_table([_HEADER, *rows]),
        _LEGEND,
        *result["notes"],
    ]
    return "\n\n".join(paragraphs)


def _format_row(metric: str, values: dict[str, float]) -> list[str]:
    excludes_zero = values["low"] > 0 or values["high"] < 0
    return [
        metric,
        format_metric(values["a"]),
        format_metric(values["b"]),
        format_difference(values["difference"]),
        f"{format_difference(values['low'])} to {format_difference(values['high'])}",
        "yes" if excludes_zero else "no",
    ]
