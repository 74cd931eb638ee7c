"""The ground-truth problems that `zsd inspect` and `zsd evaluate` report. No image is decoded."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np

from zsd.data.file_lookup import check_files_exist
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import convert_xywh_to_xyxy
from zsd.structures.class_names import normalize_name
from zsd.utils.files import Array

_MAX_EXAMPLE_COUNT = 3
_BORDER_TOLERANCE_PIXELS = 1


class Problem(TypedDict):
    count: int
    first: list[str]  # the first examples


def find_problems(
    annotations: Annotations, known_problems: Mapping[str, list[str]]
) -> dict[str, Problem]:
    """Return each problem type that occurs in `annotations` or in `known_problems`.

    `known_problems` has the examples by type that a reader or `verify_images` found.
    """
    is_degenerate = (annotations.boxes_xywh[:, 2] <= 0) | (annotations.boxes_xywh[:, 3] <= 0)
    is_out_of_bounds = _find_out_of_bounds_boxes(annotations) & ~is_degenerate
    empty_image_indices = np.flatnonzero(np.diff(annotations.compute_box_offsets()) == 0)
    box_counts = annotations.count_boxes_per_class()
    found_problems = {
        "images_without_boxes": [annotations.image_ids[index] for index in empty_image_indices],
        "boxes_without_area": _describe_boxes(annotations, is_degenerate),
        "boxes_outside_their_image": _describe_boxes(annotations, is_out_of_bounds),
        "repeated_boxes": _describe_boxes(annotations, _find_duplicate_boxes(annotations)),
        "classes_without_boxes": [name for name, count in box_counts.items() if count == 0],
        "classes_spelt_in_several_ways": _describe_spelling_variants(annotations.classes),
    }
    examples_by_type = dict(known_problems)
    for problem_type, examples in found_problems.items():
        examples_by_type[problem_type] = known_problems.get(problem_type, []) + examples
    return summarize_problems(examples_by_type)


def summarize_problems(examples_by_type: Mapping[str, list[str]]) -> dict[str, Problem]:
    """Return the count and the first examples of each problem type that has an example."""
    return {
        problem_type: Problem(count=len(examples), first=examples[:_MAX_EXAMPLE_COUNT])
        for problem_type, examples in examples_by_type.items()
        if examples
    }


def format_problem(problem_type: str, problem: Problem) -> str:
    """Return a title with the count of `problem`, and an indented line for each example."""
    title = problem_type.replace("_", " ").capitalize()
    lines = [f"{title}: {problem['count']}", *problem["first"]]
    if problem["count"] > len(problem["first"]):
        lines.append("...")
    return "\n  ".join(lines)


def describe_missing_images(annotations: Annotations) -> list[str]:
    """Return a message for each missing image. A dataset without any image file has none."""
    file_exists = check_files_exist(annotations.image_files)
    if not any(file_exists):
        return []
    return [
        f"{Path(file)}: this image is missing"
        for file, exists in zip(annotations.image_files, file_exists, strict=True)
        if not exists
    ]


def _find_out_of_bounds_boxes(annotations: Annotations) -> Array:
    """Return [B] a mask of the boxes that extend past their image's border."""
    boxes_xyxy = convert_xywh_to_xyxy(annotations.boxes_xywh)
    upper_bounds = np.tile(annotations.image_sizes[annotations.image_indices], 2)  # 0 if unknown
    is_below = boxes_xyxy < -_BORDER_TOLERANCE_PIXELS
    is_above = (boxes_xyxy > upper_bounds + _BORDER_TOLERANCE_PIXELS) & (upper_bounds > 0)
    return (is_below | is_above).any(axis=1)


def _find_duplicate_boxes(annotations: Annotations) -> Array:
    """Return [B] a mask of the boxes whose image, label and coordinates equal an earlier box's."""
    # Comparing whole rows is slow, so only the rows that share their image and x are compared.
    keys = annotations.image_indices * 1e4 + annotations.boxes_xywh[:, 0]
    order = np.argsort(keys, kind="stable")  # fast, since the boxes are sorted by image
    tie_indices = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    is_duplicate = np.zeros(annotations.box_count, dtype=bool)
    is_duplicate[order[tie_indices]] = True
    is_duplicate[order[tie_indices + 1]] = True
    candidates = annotations.select_boxes(is_duplicate)
    rows = np.column_stack([candidates.image_indices, candidates.labels, candidates.boxes_xywh])
    _, first_indices = np.unique(rows, axis=0, return_index=True)
    is_duplicate[np.flatnonzero(is_duplicate)[first_indices]] = False
    return is_duplicate


def _describe_boxes(annotations: Annotations, box_mask: Array) -> list[str]:
    pairs = zip(annotations.labels[box_mask], annotations.image_indices[box_mask], strict=True)
    return [
        f"{annotations.classes[label]} in image {annotations.image_ids[image_index]}"
        for label, image_index in pairs
    ]


def _describe_spelling_variants(classes: list[str]) -> list[str]:
    """Return a string such as "dog / Dog" for each group of `classes` with one normalized name."""
    names_by_key = defaultdict(list)
    for name in classes:
        names_by_key[normalize_name(name)].append(name)
    return [" / ".join(names) for names in names_by_key.values() if len(names) > 1]
