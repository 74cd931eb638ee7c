"""The metrics of one set of detections, in percent: per class, and averaged over classes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from zsd.evaluation import coco_ap, voc_ap
from zsd.evaluation.average_precision import APRule
from zsd.evaluation.ranking import Ranking
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections

Metrics = dict[str, float]

# The thresholds 0.5:0.05:0.95 have the floating-point error of pycocotools' own.
_COCO_IOU_THRESHOLDS = [0.4, *np.linspace(0.5, 0.95, 10).tolist()]
_VOC_IOU_THRESHOLDS = np.round(_COCO_IOU_THRESHOLDS, 2).tolist()
_IOU_INDICES = {threshold: index for index, threshold in enumerate(_VOC_IOU_THRESHOLDS)}

_MEAN_METRIC_NAMES = {"ap50": "map50", "ap75": "map75", "ap": "map"}


def compute_class_metrics(
    ground_truth: Annotations, detections: Detections, ap_rule: APRule
) -> dict[str, Metrics]:
    """Return the metrics of `detections` for each class with an object in `ground_truth`."""
    if ap_rule == "coco":
        ap, recall = coco_ap.compute_ap_and_recall(ground_truth, detections, _COCO_IOU_THRESHOLDS)
    else:
        ap, recall = voc_ap.compute_ap_and_recall(
            ground_truth, detections, _VOC_IOU_THRESHOLDS, ap_rule
        )
    columns = {
        "ap50": ap[_IOU_INDICES[0.5]],
        "ap75": ap[_IOU_INDICES[0.75]],
        "ap": ap[_IOU_INDICES[0.5] :].mean(axis=0),
        "recall40": recall[_IOU_INDICES[0.4]],
        "recall50": recall[_IOU_INDICES[0.5]],
        "recall60": recall[_IOU_INDICES[0.6]],
    }
    return {
        class_name: {metric: 100 * float(column[label]) for metric, column in columns.items()}
        for label, class_name in enumerate(ground_truth.classes)
        if not np.isnan(columns["ap50"][label])
    }


def rank_detections(
    ground_truth: Annotations, detections: Detections, ap_rule: APRule
) -> list[Ranking]:
    """Return the ranking of each class's `detections`, matched by `ap_rule` at IoU 0.5."""
    if ap_rule == "coco":
        return coco_ap.rank_detections(ground_truth, detections, iou_threshold=0.5)
    return voc_ap.rank_detections(ground_truth, detections, iou_threshold=0.5)


def average_metrics(metric_sets: Iterable[Metrics]) -> Metrics:
    """Return the mean of each metric over `metric_sets`, which must have the same keys."""
    rows = list(metric_sets)
    if not rows:
        return {}
    return {metric: sum(row[metric] for row in rows) / len(rows) for metric in rows[0]}


def average_class_metrics(per_class: Mapping[str, Metrics], class_names: Iterable[str]) -> Metrics:
    """Return the mean over those of `class_names` that are in `per_class`; empty if none is.

    The mean of "ap50" is named "map50", and likewise for the other AP metrics.
    """
    means = average_metrics(per_class[name] for name in class_names if name in per_class)
    return {_MEAN_METRIC_NAMES.get(metric, metric): value for metric, value in means.items()}


def compute_harmonic_mean(a: float, b: float) -> float:
    """Return the harmonic mean of `a` and `b`, or 0 if both are 0."""
    if a + b == 0:
        return 0.0
    return 2 * a * b / (a + b)


def compute_harmonic_metrics(seen_metrics: Metrics, unseen_metrics: Metrics) -> Metrics:
    """Return the harmonic mean of each metric that `seen_metrics` and `unseen_metrics` share."""
    return {
        metric: compute_harmonic_mean(seen_value, unseen_metrics[metric])
        for metric, seen_value in seen_metrics.items()
        if metric in unseen_metrics
    }


def round_metrics(value: Any) -> Any:
    """Round the floats in `value` to two decimals, at any depth of dicts and lists."""
    if isinstance(value, dict):
        return {key: round_metrics(item) for key, item in value.items()}
    if isinstance(value, list):
        return [round_metrics(item) for item in value]
    if isinstance(value, float):
        return round(float(value), 2)  # numpy's float64 would round differently
    return value
