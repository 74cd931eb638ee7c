"""AP with the VOC devkit's matching: a detection can match only the box that it overlaps most."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from zsd.evaluation.average_precision import (
    APRule,
    compute_average_precision,
    count_at_true_positives,
)
from zsd.evaluation.ranking import Ranking, compute_rank_in_group
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import compute_iou_xywh
from zsd.structures.detections import Detections
from zsd.utils.files import Array

_MAX_DETECTIONS_FOR_RECALL = 100  # per image and class
_PAIRS_PER_BATCH = 1 << 20  # pairs of a detection and a ground-truth box


def compute_ap_and_recall(
    ground_truth: Annotations,
    detections: Detections,
    iou_thresholds: Sequence[float],
    ap_rule: APRule,
) -> tuple[Array, Array]:
    """Return AP and recall as fractions, each [len(iou_thresholds), C].

    Both are NaN for a class without objects in `ground_truth`.
    """
    class_count = len(ground_truth.classes)
    ranked, class_slices = _sort_by_class_and_score(detections, class_count)
    box_indices, ious = find_best_matches(ground_truth, ranked)
    object_labels = ground_truth.labels[~ground_truth.is_ignored]
    object_counts = np.bincount(object_labels, minlength=class_count)
    group_ids = _compute_group_ids(ranked, ground_truth.image_count)
    counts_for_recall = compute_rank_in_group(group_ids) < _MAX_DETECTIONS_FOR_RECALL

    ap = np.full((len(iou_thresholds), class_count), np.nan)
    recall = np.full_like(ap, np.nan)
    for index, threshold in enumerate(iou_thresholds):
        is_true_positive, is_scored = _assign_matches(ground_truth, box_indices, ious >= threshold)
        is_recalled = is_true_positive & counts_for_recall
        for label in np.flatnonzero(object_counts):
            class_slice = class_slices[label]
            object_count = int(object_counts[label])
            counts = count_at_true_positives(is_true_positive[class_slice][is_scored[class_slice]])
            ap[index, label] = compute_average_precision(*counts, object_count, ap_rule)
            recall[index, label] = is_recalled[class_slice].sum() / object_count
    return ap, recall


def rank_detections(
    ground_truth: Annotations, detections: Detections, iou_threshold: float
) -> list[Ranking]:
    """Return the ranking of each class's `detections`, matched at `iou_threshold`."""
    ranked, class_slices = _sort_by_class_and_score(detections, len(ground_truth.classes))
    box_indices, ious = find_best_matches(ground_truth, ranked)
    is_true_positive, is_scored = _assign_matches(ground_truth, box_indices, ious >= iou_threshold)
    rankings = []
    for class_slice in class_slices:
        indices = class_slice.start + np.flatnonzero(is_scored[class_slice])
        rankings.append(Ranking(ranked.image_indices[indices], is_true_positive[indices]))
    return rankings


def find_best_matches(ground_truth: Annotations, detections: Detections) -> tuple[Array, Array]:
    """Return [D] the index of the ground-truth box that each detection overlaps most, and the IoU.

    The candidates are the boxes of the detection's class and image, and the first wins a tie.
    Without a candidate, both the index and the IoU are 0.
    """
    box_group_ids = _compute_group_ids(ground_truth, ground_truth.image_count)
    box_order = np.argsort(box_group_ids, kind="stable")
    sorted_group_ids = box_group_ids[box_order]

    # Detection i has the candidates `box_order[candidate_starts[i]:candidate_ends[i]]`.
    group_ids = _compute_group_ids(detections, ground_truth.image_count)
    candidate_starts = np.searchsorted(sorted_group_ids, group_ids)
    candidate_ends = np.searchsorted(sorted_group_ids, group_ids, side="right")
    candidate_counts = candidate_ends - candidate_starts

    box_indices = np.zeros(len(detections), dtype=np.int64)
    ious = np.zeros(len(detections))
    for batch in _split_into_batches(candidate_counts):
        # One pair for each detection in the batch and each of its candidates.
        pair_counts = candidate_counts[batch]
        pair_starts = np.cumsum(pair_counts) - pair_counts
        pair_detections = np.repeat(batch, pair_counts)
        pair_offsets = np.repeat(candidate_starts[batch] - pair_starts, pair_counts)
        pair_boxes = box_order[pair_offsets + np.arange(len(pair_offsets))]
        pair_ious = compute_iou_xywh(
            detections.boxes_xywh[pair_detections], ground_truth.boxes_xywh[pair_boxes]
        )
        ious[batch] = np.maximum.reduceat(pair_ious, pair_starts)
        is_best = pair_ious == ious[pair_detections]
        best_boxes = np.where(is_best, pair_boxes, ground_truth.box_count)
        box_indices[batch] = np.minimum.reduceat(best_boxes, pair_starts)
    return box_indices, ious


def _compute_group_ids(boxes: Annotations | Detections, image_count: int) -> Array:
    """Return an id for each of `boxes` that is equal for those of the same class and image."""
    return boxes.labels * image_count + boxes.image_indices


def _split_into_batches(candidate_counts: Array) -> list[Array]:
    """Return the indices of the detections with candidates, in batches that bound memory use."""
    indices = np.flatnonzero(candidate_counts)
    if len(indices) == 0:
        return []
    batch_ids = np.cumsum(candidate_counts[indices]) // _PAIRS_PER_BATCH
    return np.split(indices, np.flatnonzero(np.diff(batch_ids)) + 1)


def _sort_by_class_and_score(
    detections: Detections, class_count: int
) -> tuple[Detections, list[slice]]:
    """Return `detections` by label and then by descending score, and each class's slice."""
    ranked = detections.select(np.lexsort((-detections.scores, detections.labels)))
    offsets = np.searchsorted(ranked.labels, np.arange(class_count + 1))
    return ranked, [slice(start, end) for start, end in pairwise(offsets)]


def _assign_matches(
    ground_truth: Annotations, box_indices: Array, meets_threshold: Array
) -> tuple[Array, Array]:
    """Return masks [D] of the true positives, and of the detections that are scored at all.

    The detections must be ranked: the first one that matches a box is its true positive. A
    detection that matches an ignored box is not scored.
    """
    matched_indices = np.flatnonzero(meets_threshold)
    matched_boxes = box_indices[matched_indices]
    is_scored = np.ones(len(box_indices), dtype=bool)
    is_scored[matched_indices] = ~ground_truth.is_ignored[matched_boxes]
    _, first_occurrences = np.unique(matched_boxes, return_index=True)
    is_first_match = np.zeros(len(box_indices), dtype=bool)
    is_first_match[matched_indices[first_occurrences]] = True
    return is_first_match & is_scored, is_scored
