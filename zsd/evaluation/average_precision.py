"""Interpolated precision and average precision (AP) from ranked true and false positives."""

from typing import Literal

import numpy as np

from zsd.utils.files import Array

APRule = Literal["voc07", "voc", "coco"]
"""11-point, all-point or 101-point AP, each with its benchmark's matching rule."""


def count_at_true_positives(is_true_positive: Array) -> tuple[Array, Array]:
    """Return the cumulative counts [T] of true positives and of detections at each true positive.

    `is_true_positive` [D] is in order of descending score.
    """
    ranks = np.flatnonzero(is_true_positive)
    return np.arange(1, len(ranks) + 1), ranks + 1


def compute_average_precision(
    true_positive_counts: Array,
    detection_counts: Array,
    object_count: Array | int,
    ap_rule: APRule,
) -> Array:
    """Return [...] the AP as a fraction, or NaN where `object_count` [...] is 0.

    `true_positive_counts` and `detection_counts` [..., T] are as `count_at_true_positives` returns
    them. Leading dimensions are independent evaluations.
    """
    object_count = np.asarray(object_count)
    recall_denominator = np.maximum(object_count, 1)[..., None]
    precision = _compute_envelope(true_positive_counts / np.maximum(detection_counts, 1))

    # The fraction of the rule's recall thresholds that each true positive has reached.
    if ap_rule == "voc":
        reached_fraction = true_positive_counts / recall_denominator
    elif ap_rule == "voc07":
        # Integer arithmetic, so that a recall of 3 / 10 reaches the threshold 0.3.
        reached_fraction = (true_positive_counts * 10 // recall_denominator + 1) / 11
    else:
        # The thresholds of pycocotools, including their floating-point error.
        recall = true_positive_counts / recall_denominator
        reached_fraction = np.searchsorted(np.linspace(0, 1, 101), recall, side="right") / 101

    area = (precision * np.diff(reached_fraction, prepend=0)).sum(axis=-1)
    return np.where(object_count > 0, area, np.nan)


def interpolate_precision(
    is_true_positive: Array, object_count: int, recall_thresholds: Array
) -> Array:
    """Return the maximum precision at or above each of `recall_thresholds`; 0 if not reached."""
    true_positive_counts, detection_counts = count_at_true_positives(is_true_positive)
    precision = _compute_envelope(np.append(true_positive_counts / detection_counts, 0))
    recall = true_positive_counts / object_count
    return np.asarray(precision[np.searchsorted(recall, recall_thresholds)])


def _compute_envelope(precision: Array) -> Array:
    """Replace each value of `precision` [..., T] by the maximum of it and all later values."""
    return np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
