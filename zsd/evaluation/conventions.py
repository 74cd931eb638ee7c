"""How the evaluation conventions of published code change the metrics of one model."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from zsd.evaluation.average_precision import APRule
from zsd.evaluation.metrics import (
    Metrics,
    average_class_metrics,
    compute_class_metrics,
    rank_detections,
)
from zsd.evaluation.protocol import DetectFunction, EvaluationProtocol
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections


def compare_conventions(
    protocol: EvaluationProtocol,
    detections_by_group: Mapping[str, Detections],
    detect: DetectFunction,
) -> dict[str, Metrics]:
    """Return the metrics under `protocol`, then under each convention that changes one rule of it.

    `detections_by_group` is `protocol.run_detector(detect)`. A convention has only the metrics
    that it affects.
    """
    ap_rule = protocol.ap_rule
    ground_truth, detections = protocol.select_setting("zsd", detections_by_group)
    mixed_ground_truth, mixed_detections = protocol.select_setting("zsd_mixed", detections_by_group)
    gzsd_ground_truth, gzsd_detections = protocol.select_setting("gzsd", detections_by_group)
    return {
        "this protocol": (
            _compute_zsd_metrics(ground_truth, detections, ap_rule)
            | _compute_gzsd_metrics(protocol, gzsd_ground_truth, gzsd_detections)
        ),
        "11-point AP (VOC 2007)": _compute_zsd_metrics(ground_truth, detections, "voc07"),
        "11-point AP, boxes 1 px larger (BLC)": _compute_zsd_metrics(
            _enlarge_boxes(ground_truth), _enlarge_boxes(detections), "voc07"
        ),
        "all-point AP (PL, SU)": _compute_zsd_metrics(ground_truth, detections, "voc"),
        "101-point AP (COCO)": _compute_zsd_metrics(ground_truth, detections, "coco"),
        "difficult and crowd boxes count as objects": _compute_zsd_metrics(
            _clear_ignore_flags(ground_truth), detections, ap_rule
        ),
        "recall as the mean of its curve (PL)": _average_recall_curve(ground_truth, detections),
        "ZSD on all images with an unseen object": _compute_zsd_metrics(
            mixed_ground_truth, mixed_detections, ap_rule
        ),
        "seen and unseen never compete, 100 detections each (SU, BLC)": _compute_gzsd_metrics(
            protocol, gzsd_ground_truth, _detect_groups_separately(protocol, detect)
        ),
    }


def _compute_zsd_metrics(
    ground_truth: Annotations, detections: Detections, ap_rule: APRule
) -> Metrics:
    """Return mAP50 and recall, if `ground_truth` has objects. It must have no seen ones."""
    per_class = compute_class_metrics(ground_truth, detections, ap_rule)
    means = average_class_metrics(per_class, ground_truth.classes)
    if not means:
        return {}
    return {"zsd_map50": means["map50"], "zsd_recall50": means["recall50"]}


def _compute_gzsd_metrics(
    protocol: EvaluationProtocol, ground_truth: Annotations, detections: Detections
) -> Metrics:
    per_class = compute_class_metrics(ground_truth, detections, protocol.ap_rule)
    metrics = protocol.summarize_metrics({"gzsd": per_class})
    return {metric: value for metric, value in metrics.items() if metric.endswith("_map50")}


def _enlarge_boxes[T: (Annotations, Detections)](boxes: T) -> T:
    """Add 1 pixel to the width and the height of `boxes`."""
    return replace(boxes, boxes_xywh=boxes.boxes_xywh + np.array([0, 0, 1, 1]))


def _clear_ignore_flags(ground_truth: Annotations) -> Annotations:
    all_false = np.zeros(ground_truth.box_count, dtype=bool)
    return replace(ground_truth, is_difficult=all_false, is_crowd=all_false)


def _average_recall_curve(ground_truth: Annotations, detections: Detections) -> Metrics:
    """Return recall averaged over the ranks of each class's `detections`, then over classes."""
    object_counts = ground_truth.drop_ignored_boxes().count_boxes_per_class().values()
    rankings = rank_detections(ground_truth, detections, "voc")
    class_means = []
    for ranking, object_count in zip(rankings, object_counts, strict=True):
        if object_count > 0:
            true_positive_counts = ranking.is_true_positive.cumsum()
            mean_count = true_positive_counts.sum() / max(1, len(true_positive_counts))
            class_means.append(mean_count / object_count)
    if not class_means:
        return {}
    return {"zsd_recall50": 100 * fmean(class_means)}


def _detect_groups_separately(protocol: EvaluationProtocol, detect: DetectFunction) -> Detections:
    """Run `detect` on the GZSD images for the seen and for the unseen classes, and concatenate."""
    split = protocol.split
    image_mask = protocol.settings["gzsd"].image_mask
    image_indices = np.flatnonzero(image_mask)
    seen_detections = detect(split.seen, image_indices)
    unseen_detections = detect(split.unseen, image_indices)
    unseen_labels = unseen_detections.labels + len(split.seen)
    parts = [seen_detections, replace(unseen_detections, labels=unseen_labels)]
    return Detections.concatenate(parts).select_images(image_mask)
