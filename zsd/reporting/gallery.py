"""Example images of a method's true positives, false positives and false negatives."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsd.evaluation.voc_ap import find_best_matches
from zsd.reporting.drawing import render_thumbnail
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.files import Array

_MAX_CLASS_COUNT = 20  # bounds the size of the report
_MATCH_IOU = 0.5


@dataclass(frozen=True)
class GalleryExample:
    outcome: str  # "true positive", "false positive" or "false negative"
    file_name: str
    jpeg_base64: str


def build_gallery(
    ground_truth: Annotations,
    detections: Detections,
    class_names: Sequence[str],
    data_directory: Path,
) -> dict[str, list[GalleryExample]]:
    """Return examples of `detections` for those of `class_names` with the most objects.

    A class shows its highest-scoring true positive and false positive, and its largest object
    without a confident detection: one among the n highest-scoring of a class with n objects.
    """
    object_counts = ground_truth.drop_ignored_boxes().count_boxes_per_class()
    present_classes = [name for name in class_names if object_counts.get(name, 0) > 0]
    by_frequency = sorted(present_classes, key=lambda name: -object_counts[name])
    shown_classes = set(by_frequency[:_MAX_CLASS_COUNT])
    ranked = detections.sort_by_score()
    return {
        name: _build_class_examples(ground_truth, ranked, name, data_directory)
        for name in class_names
        if name in shown_classes
    }


def _build_class_examples(
    ground_truth: Annotations, ranked: Detections, class_name: str, data_directory: Path
) -> list[GalleryExample]:
    (label,) = ground_truth.get_labels([class_name])
    ground_truth = ground_truth.select_boxes(ground_truth.labels == label)
    ranked = ranked.select(ranked.labels == label)
    examples = []
    for outcome, image_index, detection_indices in _select_examples(ground_truth, ranked):
        shown_detections = ranked.select(detection_indices)
        thumbnail = render_thumbnail(ground_truth, image_index, shown_detections, data_directory)
        buffer = io.BytesIO()
        thumbnail.save(buffer, "JPEG", quality=80, comment=b"")
        file_name = Path(ground_truth.image_files[image_index]).name
        jpeg_base64 = base64.b64encode(buffer.getvalue()).decode()
        examples.append(GalleryExample(outcome, file_name, jpeg_base64))
    return examples


def _select_examples(
    ground_truth: Annotations, ranked: Detections
) -> Iterator[tuple[str, int, Array]]:
    """Yield each example's outcome, image index, and the indices into `ranked` that it shows.

    `ground_truth` and `ranked` are of a single class.
    """
    box_indices, ious = find_best_matches(ground_truth, ranked)
    is_matched = ious >= _MATCH_IOU
    is_object = ~ground_truth.is_ignored
    masks_by_outcome = {
        "true positive": is_matched & is_object[box_indices],
        "false positive": ~is_matched,
    }
    for outcome, mask in masks_by_outcome.items():
        if mask.any():
            first_index = mask.argmax()
            yield outcome, ranked.image_indices[first_index], np.array([first_index])

    is_confident = np.arange(len(ranked)) < np.count_nonzero(is_object)
    is_missed = is_object.copy()
    is_missed[box_indices[is_matched & is_confident]] = False
    if is_missed.any():
        areas = ground_truth.boxes_xywh[:, 2:].prod(axis=1)
        image_index = ground_truth.image_indices[np.where(is_missed, areas, 0).argmax()]
        is_shown = is_confident & (ranked.image_indices == image_index)
        yield "false negative", image_index, np.flatnonzero(is_shown)
