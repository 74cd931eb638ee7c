"""Detections in order of descending score."""

from dataclasses import dataclass

import numpy as np

from zsd.utils.files import Array


@dataclass(frozen=True)
class Ranking:
    """One class's D detections by descending score, without those that match ignored boxes."""

    image_indices: Array  # [D]
    is_true_positive: Array  # [D]


def compute_rank_in_group(group_ids: Array) -> Array:
    """Return [D] for each element of `group_ids` the number of earlier elements with its value."""
    order = np.argsort(group_ids, kind="stable")
    sorted_ids = group_ids[order]
    ranks = np.empty(len(group_ids), dtype=np.int64)
    ranks[order] = np.arange(len(group_ids)) - np.searchsorted(sorted_ids, sorted_ids)
    return ranks
