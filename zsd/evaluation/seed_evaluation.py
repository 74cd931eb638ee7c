"""The unrounded metrics of one trained model under the protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zsd.evaluation.average_precision import interpolate_precision
from zsd.evaluation.bootstrap import (
    average_over_classes,
    resample_ap_and_recall,
    sample_image_weights,
)
from zsd.evaluation.metrics import (
    Metrics,
    compute_class_metrics,
    compute_harmonic_mean,
    rank_detections,
)
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.ranking import Ranking
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.files import Array

_BOOTSTRAP_SETTINGS = ("zsd", "zsd_mixed", "gzsd")
_RECALL_THRESHOLDS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class SeedEvaluation:
    """The measurements of the model that was trained with one seed, in percent."""

    metrics: Metrics
    per_class: dict[str, dict[str, Metrics]]  # by setting and class
    bootstrap_samples: dict[str, Array]  # [R] by metric
    zsd_precision: Array  # at `_RECALL_THRESHOLDS`; empty without ZSD objects


def evaluate_seed(
    protocol: EvaluationProtocol, detections_by_group: Mapping[str, Detections]
) -> SeedEvaluation:
    """Evaluate `detections_by_group`, from `protocol.run_detector`, in every setting."""
    per_class = {}
    bootstrap_samples: dict[str, Array] = {}
    zsd_precision = np.zeros(0)
    for setting_name in protocol.settings:
        ground_truth, detections = protocol.select_setting(setting_name, detections_by_group)
        per_class[setting_name] = compute_class_metrics(ground_truth, detections, protocol.ap_rule)
        if setting_name not in _BOOTSTRAP_SETTINGS or not per_class[setting_name]:
            continue
        rankings = rank_detections(ground_truth, detections, protocol.ap_rule)
        bootstrap_samples |= _resample_metrics(protocol, setting_name, ground_truth, rankings)
        if setting_name == "zsd":
            zsd_precision = _compute_mean_precision_curve(ground_truth, rankings)
    metrics = protocol.summarize_metrics(per_class)
    return SeedEvaluation(metrics, per_class, bootstrap_samples, zsd_precision)


def _resample_metrics(
    protocol: EvaluationProtocol,
    setting_name: str,
    ground_truth: Annotations,
    rankings: Sequence[Ranking],
) -> dict[str, Array]:
    """Return the bootstrap samples [R] of the main metrics of `setting_name`."""
    image_weights = sample_image_weights(ground_truth.image_count)
    ap, recall = resample_ap_and_recall(ground_truth, rankings, protocol.ap_rule, image_weights)
    seen_class_count = len(protocol.split.seen)
    unseen_map50 = average_over_classes(ap[seen_class_count:])
    unseen_recall50 = average_over_classes(recall[seen_class_count:])
    if setting_name == "zsd":
        return {"zsd_map50": unseen_map50, "zsd_recall50": unseen_recall50}
    if setting_name == "zsd_mixed":
        return {"zsd_mixed_map50": unseen_map50}
    seen_map50 = average_over_classes(ap[:seen_class_count])
    return {
        "gzsd_seen_map50": seen_map50,
        "gzsd_unseen_map50": unseen_map50,
        "gzsd_hm_map50": np.array(list(map(compute_harmonic_mean, seen_map50, unseen_map50))),
        "gzsd_unseen_recall50": unseen_recall50,
    }


def _compute_mean_precision_curve(ground_truth: Annotations, rankings: Sequence[Ranking]) -> Array:
    """Return the precision at `_RECALL_THRESHOLDS`, averaged over the classes with objects."""
    object_counts = ground_truth.drop_ignored_boxes().count_boxes_per_class().values()
    curves = [
        interpolate_precision(ranking.is_true_positive, object_count, _RECALL_THRESHOLDS)
        for ranking, object_count in zip(rankings, object_counts, strict=True)
        if object_count > 0
    ]
    return np.asarray(100 * np.mean(curves, axis=0))
