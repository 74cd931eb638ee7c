"""The stored outcome of model selection on folds of held-out seen classes."""

from typing import Any

from msgspec import field

from zsd.evaluation.records import StoredRecord


class Trial(StoredRecord, frozen=True):
    settings: dict[str, Any]
    metrics: dict[str, float]  # in percent, averaged over the folds


class ModelSelection(StoredRecord, frozen=True):
    """Without folds, only `selected` is set, to the first value of every list."""

    selected: dict[str, Any]
    zsd_trials: list[Trial] = field(default_factory=list)
    gzsd_trials: list[Trial] = field(default_factory=list)
    held_out_metrics: dict[str, float] = field(default_factory=dict)  # of `selected`
    error_counts: dict[str, int] = field(default_factory=dict)  # of the held-out objects
    min_score: float | None = None  # gives the held-out classes as many detections as objects
