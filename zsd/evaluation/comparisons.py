"""Paired comparisons of rows, for `zsd compare` and for the claims of the papers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist

from zsd.evaluation.bootstrap import (
    INTERVAL_METHOD,
    compute_margin,
    compute_percentile_bounds,
    decode_samples,
)
from zsd.evaluation.metrics import round_metrics
from zsd.evaluation.records import Finding, ResultRow

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Claim:
    """A paper's claim that `metric` is higher in the row `higher` than in the row `lower`."""

    statement: str  # identifies the claim in stored findings
    metric: str
    higher: str
    lower: str


@dataclass(frozen=True)
class PairedDifference:
    """The rounded difference between two rows in points, and its 95% interval."""

    difference: float
    low: float
    high: float


def evaluate_claims(claims: Iterable[Claim], rows: Mapping[str, ResultRow]) -> list[Finding]:
    """Return a finding for each of `claims` whose rows and metric are in `rows`, of one split."""
    findings = []
    for claim in claims:
        if claim.higher not in rows or claim.lower not in rows:
            continue
        paired = compute_paired_difference(rows[claim.higher], rows[claim.lower], claim.metric)
        if paired is not None:
            findings.append(
                Finding(
                    claim.statement, paired.difference, paired.low, paired.high, INTERVAL_METHOD
                )
            )
    return findings


def compute_paired_difference(
    first: ResultRow, second: ResultRow, metric: str
) -> PairedDifference | None:
    """Return `first` minus `second`, or None unless both have bootstrap samples of `metric`.

    The rows must be of the same split, so that their samples are paired. The interval adds the
    image and the seed margins in quadrature.
    """
    if metric not in first.bootstrap_samples or metric not in second.bootstrap_samples:
        return None
    difference = first.metrics[metric] - second.metrics[metric]
    first_samples = decode_samples(first.bootstrap_samples[metric])
    second_samples = decode_samples(second.bootstrap_samples[metric])
    percentile_bounds = compute_percentile_bounds(first_samples - second_samples)
    seed_margin = _compute_z_score(_SIGNIFICANCE_LEVEL) * math.hypot(
        _compute_standard_error(first, metric), _compute_standard_error(second, metric)
    )
    margin = compute_margin(difference, percentile_bounds, seed_margin)
    return PairedDifference(
        difference=round_metrics(difference),
        low=round_metrics(difference - margin),
        high=round_metrics(difference + margin),
    )


def compute_bonferroni_factor(comparison_count: int) -> float:
    """Return the factor on 95% margins with which `comparison_count` intervals hold together.

    It assumes normal tails: the resamples are too few to estimate such extreme percentiles.
    """
    corrected_level = _SIGNIFICANCE_LEVEL / max(1, comparison_count)
    return _compute_z_score(corrected_level) / _compute_z_score(_SIGNIFICANCE_LEVEL)


def _compute_z_score(significance_level: float) -> float:
    """Return the two-sided critical value of the standard normal distribution."""
    return NormalDist().inv_cdf(1 - significance_level / 2)


def _compute_standard_error(row: ResultRow, metric: str) -> float:
    """Return the standard error of the mean of `metric` over the seeds of `row`; 0 for one seed."""
    return row.metric_std.get(metric, 0) / math.sqrt(row.seed_count)
