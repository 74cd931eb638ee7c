"""`zsd evaluate`: score a results file against a dataset."""

from argparse import Namespace
from typing import Any

from zsd.commands.output import CommandOutput, format_table
from zsd.data.problems import format_problem
from zsd.evaluation.file_evaluation import evaluate
from zsd.evaluation.metrics import Metrics

_HEADER = ("class", "AP50", "AP75", "AP", "recall40", "recall50", "recall60")


def run(args: Namespace) -> CommandOutput:
    result = evaluate(
        args.dataset, args.detections, args.unseen, args.ap, args.subset, args.category_offset
    )
    mean_names = ["all"]
    if args.unseen:
        mean_names += ["seen", "unseen", "harmonic_mean"]
    return CommandOutput(result, _format_result(result, mean_names))


def _format_result(result: dict[str, Any], mean_names: list[str]) -> str:
    """Return a table of `result` with a row for each class, then for each of `mean_names`."""
    rows = [_format_row(name, metrics) for name, metrics in result["per_class"].items()]
    rows += [_format_row(f"[{name}]", result[name]) for name in mean_names if result[name]]
    paragraphs = [
        f"{result['detections']} detections on {result['images']} images, {result['ap']} AP",
        format_table([_HEADER, *rows]),
    ]
    if result["without_truth"]:
        class_names = ", ".join(result["without_truth"])
        paragraphs.append(f"No ground-truth objects, so excluded from the means: {class_names}")
    for problem_type, problem in result.get("problems", {}).items():
        if problem_type != "classes_without_boxes":  # named above
            paragraphs.append(format_problem(problem_type, problem))
    return "\n\n".join(paragraphs)


def _format_row(name: str, metrics: Metrics) -> list[str]:
    return [name, *(f"{value:.2f}" for value in metrics.values())]
