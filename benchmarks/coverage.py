"""How often each candidate 95% interval covers the true mAP50, in a seeded simulation.

A simulated test set has the class counts of a real one. The true mAP50 of a simulated detector is
its mAP50 on a test set that is `_POPULATION_SCALE` times as large.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsd.evaluation.average_precision import APRule
from zsd.evaluation.bootstrap import (
    INTERVAL_METHOD,
    average_over_classes,
    compute_margin,
    compute_percentile_bounds,
    resample_ap_and_recall,
    sample_image_weights,
)
from zsd.evaluation.ranking import Ranking
from zsd.reporting.tables import write_csv
from zsd.structures.annotations import Annotations
from zsd.utils.files import Array, read_text

_OUTPUT_PATH = Path(__file__).with_suffix(".csv")
_TRIAL_COUNT = 1000
_POPULATION_SCALE = 500
_FALSE_POSITIVES_PER_IMAGE = 2  # of each class
_IMAGE_EFFECT_STD = 0.6  # of the score offset that the objects of one image share
_OBJECT_EFFECT_STD = 0.6  # of the score offset of one object, which all detectors share
_NOISE_STD = 0.5  # of each detector's own score offset
# Classes range evenly from the hardest to the easiest, which differ from the mean by these.
_CLASS_SCORE_RANGE = 1.0
_CLASS_RECALL_RANGE = 0.07


@dataclass(frozen=True)
class Scenario:
    """The expected size of a test set."""

    name: str
    image_count: int
    object_counts: list[int]  # by class
    ap_rule: APRule


# The unseen classes of two of the benchmark's test sets, and a test set as small as a user's.
_COCO_OBJECT_COUNTS = [24, 72, 6, 35, 16, 45, 104, 85, 24, 44, 212, 41, 64, 44, 5, 12, 7]
SCENARIOS = (
    Scenario("coco_48_17_mini", image_count=360, object_counts=_COCO_OBJECT_COUNTS, ap_rule="coco"),
    Scenario("voc07_val", image_count=866, object_counts=[817, 267, 207, 170], ap_rule="voc07"),
    Scenario("small", image_count=60, object_counts=[30, 25, 20], ap_rule="coco"),
)


@dataclass(frozen=True)
class SimulatedDetector:
    name: str
    recall: float
    mean_score: float  # of a true positive; false positives have standard normal scores


DETECTORS = (
    SimulatedDetector("weak", recall=0.45, mean_score=1.2),
    SimulatedDetector("medium", recall=0.7, mean_score=2.2),
    SimulatedDetector("strong", recall=0.92, mean_score=3.0),
)

IntervalFunction = Callable[[float, Array], Sequence[float]]
"""Maps an estimate and its bootstrap samples [R] to the bounds of a 95% interval."""


def compute_percentile_interval(estimate: float, samples: Array) -> Sequence[float]:
    return compute_percentile_bounds(samples)


def compute_basic_interval(estimate: float, samples: Array) -> Sequence[float]:
    low, high = compute_percentile_interval(estimate, samples)
    return 2 * estimate - high, 2 * estimate - low


def compute_normal_interval(estimate: float, samples: Array) -> Sequence[float]:
    margin = 1.96 * float(samples.std(ddof=1))
    return estimate - margin, estimate + margin


def compute_bias_corrected_normal_interval(estimate: float, samples: Array) -> Sequence[float]:
    return compute_normal_interval(2 * estimate - float(samples.mean()), samples)


def compute_symmetric_interval(estimate: float, samples: Array) -> Sequence[float]:
    """Return the smallest interval that contains the percentile and the basic interval."""
    bounds = [*compute_percentile_bounds(samples), *compute_basic_interval(estimate, samples)]
    return min(bounds), max(bounds)


def compute_adopted_interval(estimate: float, samples: Array) -> Sequence[float]:
    """Return zsd's interval, without the clipping that a difference does not get."""
    margin = compute_margin(estimate, compute_percentile_bounds(samples))
    return estimate - margin, estimate + margin


CANDIDATES: dict[str, IntervalFunction] = {
    "percentile": compute_percentile_interval,
    "basic": compute_basic_interval,
    "normal": compute_normal_interval,
    "bias_corrected_normal": compute_bias_corrected_normal_interval,
    "symmetric": compute_symmetric_interval,
    INTERVAL_METHOD: compute_adopted_interval,
}


def main() -> None:
    rows = [row for scenario in SCENARIOS for row in measure_coverage(scenario)]
    write_csv(_OUTPUT_PATH, rows)
    print(read_text(_OUTPUT_PATH), end="")


def measure_coverage(
    scenario: Scenario,
    trial_count: int = _TRIAL_COUNT,
    population_scale: int = _POPULATION_SCALE,
    seed: int = 0,
) -> Iterator[dict[str, object]]:
    """Yield each candidate's coverage in percent and mean width, for each of `DETECTORS`.

    The last row is for the paired difference between the first two detectors.
    """
    rng = np.random.default_rng(seed)
    population_weights = np.ones((scenario.image_count * population_scale, 1), np.float32)
    true_values = _simulate_map50(scenario, population_weights, rng)[:, 0]
    # Column 0 is the test set itself, and the other columns are its resamples.
    image_weights = np.insert(sample_image_weights(scenario.image_count), 0, 1, axis=1)
    trials = np.array([_simulate_map50(scenario, image_weights, rng) for _ in range(trial_count)])

    names = [detector.name for detector in DETECTORS]
    names.append(f"{names[1]} minus {names[0]}")
    for index, name in enumerate(names):
        true_value = float(true_values[index])
        row: dict[str, object] = {
            "scenario": scenario.name,
            "detector": name,
            "true_map50": round(true_value, 1),
            "bias": round(float(trials[:, index, 0].mean()) - true_value, 1),
        }
        for method, compute_interval in CANDIDATES.items():
            intervals = [compute_interval(values[0], values[1:]) for values in trials[:, index]]
            lows, highs = np.array(intervals).T
            is_covered = (lows <= true_value) & (true_value <= highs)
            row[f"{method}_coverage"] = round(100 * float(is_covered.mean()), 1)
            row[f"{method}_width"] = round(float((highs - lows).mean()), 1)
        yield row


def _simulate_map50(scenario: Scenario, image_weights: Array, rng: np.random.Generator) -> Array:
    """Draw N images, and return [len(DETECTORS) + 1, R] mAP50 under `image_weights` [N, R].

    The last row is the second minus the first.
    """
    ground_truth = _sample_ground_truth(scenario, len(image_weights), rng)
    class_count = len(scenario.object_counts)
    class_offsets = np.linspace(-1, 1, class_count)[ground_truth.labels]
    image_offsets = rng.normal(0, _IMAGE_EFFECT_STD, ground_truth.image_count)
    score_offsets = (
        _CLASS_SCORE_RANGE * class_offsets
        + image_offsets[ground_truth.image_indices]
        + rng.normal(0, _OBJECT_EFFECT_STD, ground_truth.box_count)
    )
    difficulties = rng.random(ground_truth.box_count) - _CLASS_RECALL_RANGE * class_offsets

    map50 = []
    for detector in DETECTORS:
        noise = rng.normal(0, _NOISE_STD, ground_truth.box_count)
        scores = detector.mean_score + score_offsets + noise
        rankings = []
        for label in range(class_count):
            is_detected = (ground_truth.labels == label) & (difficulties < detector.recall)
            image_indices = ground_truth.image_indices[is_detected]
            rankings.append(
                _rank_with_false_positives(
                    image_indices, scores[is_detected], ground_truth.image_count, rng
                )
            )
        ap, _ = resample_ap_and_recall(ground_truth, rankings, scenario.ap_rule, image_weights)
        map50.append(average_over_classes(ap))
    return np.array([*map50, map50[1] - map50[0]])


def _sample_ground_truth(
    scenario: Scenario, image_count: int, rng: np.random.Generator
) -> Annotations:
    """Give each image a geometric number of objects, all of one class."""
    expected_counts = np.array(scenario.object_counts)
    class_probabilities = expected_counts / expected_counts.sum()
    image_labels = rng.choice(len(expected_counts), image_count, p=class_probabilities)
    objects_per_image = rng.geometric(scenario.image_count / expected_counts.sum(), image_count)
    image_indices = np.repeat(np.arange(image_count), objects_per_image)
    class_names = [str(label) for label in range(len(expected_counts))]
    return Annotations(
        classes=class_names,
        class_ids=class_names,
        image_ids=[""] * image_count,
        image_files=[""] * image_count,
        image_sizes=np.ones((image_count, 2), np.int64),
        image_indices=image_indices,
        labels=image_labels[image_indices],
        boxes_xywh=np.ones((len(image_indices), 4)),
        is_difficult=np.zeros(len(image_indices), bool),
        is_crowd=np.zeros(len(image_indices), bool),
    )


def _rank_with_false_positives(
    image_indices: Array, scores: Array, image_count: int, rng: np.random.Generator
) -> Ranking:
    """Return the ranking of the true positives with `scores`, among random false positives."""
    false_positive_count = rng.poisson(_FALSE_POSITIVES_PER_IMAGE * image_count)
    all_scores = np.append(scores, rng.normal(size=false_positive_count))
    all_indices = np.append(image_indices, rng.integers(image_count, size=false_positive_count))
    order = np.argsort(-all_scores)
    return Ranking(all_indices[order], order < len(scores))


if __name__ == "__main__":
    main()
