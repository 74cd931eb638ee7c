"""Why unseen objects are not detected when seen and unseen classes compete."""

import numpy as np

from zsd.evaluation.ranking import compute_rank_in_group
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import compute_iou_xywh, convert_xyxy_to_xywh
from zsd.structures.detections import Detections
from zsd.utils.files import Array

ERROR_TYPES = (
    "found",
    "missed_by_proposals",
    "badly_placed",
    "taken_for_seen",
    "taken_for_other_unseen",
    "taken_for_background",
)
"""The columns of errors.csv. An object gets the first type that applies."""

_MATCH_IOU = 0.5
_LOCALIZATION_ERROR_IOU = 0.1


def count_error_types(
    ground_truth: Annotations, detections: Detections, proposals: Array, seen_class_count: int
) -> dict[str, int]:
    """Return the number of unseen objects in `ground_truth` for each of `ERROR_TYPES`.

    Labels from `seen_class_count` up are unseen. `proposals` [N, K, 4] are normalized xyxy boxes.
    A detection is confident if it is among the n highest-scoring of a class with n objects.
    """
    objects = ground_truth.drop_ignored_boxes()
    object_counts = np.bincount(objects.labels, minlength=len(objects.classes))
    detections = detections.sort_by_score()
    is_confident = compute_rank_in_group(detections.labels) < object_counts[detections.labels]
    image_order = np.argsort(detections.image_indices, kind="stable")
    image_offsets = np.searchsorted(
        detections.image_indices[image_order], np.arange(objects.image_count + 1)
    )

    counts = dict.fromkeys(ERROR_TYPES, 0)
    for object_index in np.flatnonzero(objects.labels >= seen_class_count):
        image_index = objects.image_indices[object_index]
        indices = image_order[image_offsets[image_index] : image_offsets[image_index + 1]]
        scale = np.tile(objects.image_sizes[image_index], 2)
        error_type = _classify_object(
            label=objects.labels[object_index],
            box_xywh=objects.boxes_xywh[object_index],
            detections=detections.select(indices),
            is_confident=is_confident[indices],
            proposals_xywh=convert_xyxy_to_xywh(proposals[image_index]) * scale,
            seen_class_count=seen_class_count,
        )
        counts[error_type] += 1
    return counts


def _classify_object(
    label: int,
    box_xywh: Array,
    detections: Detections,
    is_confident: Array,
    proposals_xywh: Array,
    seen_class_count: int,
) -> str:
    """Return one object's error type. `detections` are its image's, by descending score."""
    ious = compute_iou_xywh(box_xywh, detections.boxes_xywh)
    best_correct_iou = ious[is_confident & (detections.labels == label)].max(initial=0)
    if best_correct_iou >= _MATCH_IOU:
        return "found"
    if compute_iou_xywh(box_xywh, proposals_xywh).max() < _MATCH_IOU:
        return "missed_by_proposals"
    if best_correct_iou >= _LOCALIZATION_ERROR_IOU:
        return "badly_placed"

    overlapping_labels = detections.labels[ious >= _MATCH_IOU]
    if len(overlapping_labels) == 0 or overlapping_labels[0] == label:
        return "taken_for_background"
    if overlapping_labels[0] < seen_class_count:
        return "taken_for_seen"
    return "taken_for_other_unseen"
