"""The bootstrap over test images, for confidence intervals of AP and recall at IoU 0.5."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

import numpy as np

from zsd.evaluation.average_precision import APRule, compute_average_precision
from zsd.evaluation.ranking import Ranking
from zsd.structures.annotations import Annotations
from zsd.utils.files import Array

RESAMPLE_COUNT = 400

INTERVAL_METHOD: Final = "widened_symmetric"
"""The stored name of `compute_confidence_interval`, which benchmarks/coverage.py selected."""

_MARGIN_FACTOR = 1.1  # without it, 11-point AP is covered less than 90% of the time
_STORED_DTYPE = "<u2"
_STORED_UNITS_PER_POINT = 100


@lru_cache(maxsize=4)  # a row has that many sets of images
def sample_image_weights(image_count: int) -> Array:
    """Return [image_count, RESAMPLE_COUNT] how often each resample draws each image.

    The seed is fixed, so the samples of any two methods are paired.
    """
    probabilities = np.full(image_count, 1 / image_count)
    counts = np.random.default_rng(0).multinomial(image_count, probabilities, RESAMPLE_COUNT)
    weights = counts.T.astype(np.float32, order="C")
    weights.flags.writeable = False
    return weights


def resample_ap_and_recall(
    ground_truth: Annotations, rankings: Sequence[Ranking], ap_rule: APRule, image_weights: Array
) -> tuple[Array, Array]:
    """Return AP and recall in percent, each [C, R], under `image_weights` [N, R].

    `rankings` has one entry per class. Both are NaN where a resample has no object of a class.
    """
    objects = ground_truth.drop_ignored_boxes()
    ap_samples = []
    recall_samples = []
    for label, ranking in enumerate(rankings):
        object_counts = image_weights[objects.image_indices[objects.labels == label]].sum(axis=0)
        true_positive_weights = image_weights[ranking.image_indices[ranking.is_true_positive]]
        ap = compute_average_precision(
            _accumulate_counts(true_positive_weights),
            _accumulate_counts(_sum_segment_weights(ranking, image_weights)),
            object_counts.astype(np.int64),
            ap_rule,
        )
        recall_denominator = np.where(object_counts > 0, object_counts, np.nan)
        ap_samples.append(ap)
        recall_samples.append(true_positive_weights.sum(axis=0) / recall_denominator)
    return 100 * np.array(ap_samples, np.float64), 100 * np.array(recall_samples, np.float64)


def average_over_classes(samples: Array) -> Array:
    """Return [R] the mean of `samples` [C, R] over the classes that are not NaN; 0 if none."""
    class_counts = np.isfinite(samples).sum(axis=0)
    return np.asarray(np.nansum(samples, axis=0) / class_counts.clip(min=1))


def compute_confidence_interval(estimate: float, samples: Array) -> list[float]:
    """Return the 95% interval of the percentage `estimate`, from its bootstrap `samples` [R]."""
    return symmetrize_interval(estimate, compute_percentile_bounds(samples))


def compute_percentile_bounds(samples: Array) -> list[float]:
    """Return the bounds of the central 95% of `samples`."""
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]


def symmetrize_interval(estimate: float, percentile_bounds: Sequence[float]) -> list[float]:
    """Return `estimate` plus and minus its margin, clipped to the range of a percentage."""
    margin = compute_margin(estimate, percentile_bounds)
    return [max(0.0, estimate - margin), min(100.0, estimate + margin)]


def compute_margin(
    estimate: float, percentile_bounds: Sequence[float], seed_margin: float = 0
) -> float:
    """Return `_MARGIN_FACTOR` times the distance from `estimate` to the farther bound.

    AP is biased upwards on few objects, and its resamples are biased again. `estimate` plus and
    minus this margin contains both the percentile and the basic interval, each of which alone
    covers the true value too rarely. `seed_margin` is added to the distance in quadrature.
    """
    distance = max(abs(bound - estimate) for bound in percentile_bounds)
    return _MARGIN_FACTOR * math.hypot(distance, seed_margin)


def encode_samples(samples: Array) -> bytes:
    """Return the percentages `samples` [R] as 16-bit hundredths of a point."""
    return np.rint(samples * _STORED_UNITS_PER_POINT).astype(_STORED_DTYPE).tobytes()


def decode_samples(encoded_samples: bytes) -> Array:
    """Return [R] the percentages that `encode_samples` stored."""
    return np.frombuffer(encoded_samples, _STORED_DTYPE) / _STORED_UNITS_PER_POINT


def _sum_segment_weights(ranking: Ranking, image_weights: Array) -> Array:
    """Return [T, R] the total image weight of the detections in each segment of `ranking`.

    Segment t starts after true positive t - 1, and ends with true positive t.
    """
    from scipy import sparse  # deferred: slow to import

    offsets = np.concatenate([[0], np.flatnonzero(ranking.is_true_positive) + 1])
    image_indices = ranking.image_indices[: offsets[-1]]
    detections_per_image = sparse.csr_array(
        (np.ones(len(image_indices), np.float32), image_indices, offsets),
        shape=(len(offsets) - 1, len(image_weights)),
    )
    return detections_per_image @ image_weights


def _accumulate_counts(weights: Array) -> Array:
    """Return [R, T] the cumulative sums of the integer-valued `weights` [T, R]."""
    return weights.T.astype(np.int64).cumsum(axis=1)
