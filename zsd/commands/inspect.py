"""`zsd inspect`: a dataset's box counts and problems, and a preview of its split."""

from argparse import Namespace
from typing import Any

from zsd.commands.output import CommandOutput, format_table
from zsd.data.inspection import has_image_files, preview_split, verify_images
from zsd.data.problems import find_problems, format_problem
from zsd.data.readers import load_dataset


def run(args: Namespace) -> CommandOutput:
    """Inspect `args.dataset`, and preview its split if `args.unseen` names classes."""
    dataset = load_dataset(args.dataset, args.images, args.subset)
    annotations = dataset.annotations
    notes = []
    image_errors: list[str] = []
    if annotations.image_count > 0 and (args.images or has_image_files(annotations)):
        annotations, image_errors = verify_images(annotations)
    else:
        notes.append("The images were not found, so not checked; --images names their directory.")

    box_counts = annotations.count_boxes_per_class()
    report: dict[str, Any] = {
        "images": annotations.image_count,
        "boxes": annotations.box_count,
        "classes": box_counts,
    }

    problems = find_problems(annotations, {"unusable_images": image_errors} | dataset.problems)
    if problems:
        report["problems"] = problems
    for problem_type, problem in problems.items():
        notes.append(format_problem(problem_type, problem))

    split_preview = None
    if args.unseen:
        split_preview = preview_split(annotations, args.unseen)
        report["split"] = split_preview
        notes.extend(_format_split_notes(split_preview))

    heading = f"{annotations.image_count} images, {annotations.box_count} boxes"
    table = _format_class_table(box_counts, split_preview)
    return CommandOutput(report, "\n\n".join([heading, table, *notes]))


def _format_class_table(box_counts: dict[str, int], split_preview: dict[str, Any] | None) -> str:
    """Return a row per class. `split_preview` adds a column with the training box counts."""
    header = ["class", "boxes"]
    rows = {name: [name, str(box_count)] for name, box_count in box_counts.items()}
    if split_preview is not None:
        header.append("to train on")
        for name, row in rows.items():
            if name in split_preview["unseen"]:
                row.append("unseen")
            else:
                row.append(str(split_preview["classes"].get(name, 0)))
    return format_table([header, *rows.values()])


def _format_split_notes(split_preview: dict[str, Any]) -> list[str]:
    notes = [f"As a training set, it would keep {split_preview['images']} images."]
    empty_classes = split_preview["seen_without_boxes"]
    if empty_classes:
        listed_classes = ", ".join(empty_classes)
        notes.append(f"No box would be left of {listed_classes}: make them unseen or unused.")
    return notes
