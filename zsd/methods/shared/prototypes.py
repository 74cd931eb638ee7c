"""Fitting a prototype to each unseen class in unlabeled images. See docs/zenith.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import l2_normalize
from zsd.methods.shared.regions import Regions

_PROPOSAL_COUNT = 8  # per image
_OBJECTNESS_POWER = 4
_MAX_PROTOTYPE_WEIGHT = 0.7
_PRIOR_REGION_COUNT = 10  # a prototype of this many regions gets half of that weight


@dataclass(frozen=True)
class WeightedProposals:
    """The best proposals of some images."""

    features: Tensor  # [R, D]
    weights: Tensor  # [R] from 0 to 1

    @classmethod
    def from_batches(cls, batches: Iterable[Regions]) -> Self:
        """A proposal with at least the median objectness of an image's best one has weight 1."""
        features = []
        objectness = []
        for regions in batches:
            shape = (len(regions.context), -1)
            scores = regions.objectness.view(shape)
            scores, indices = scores.topk(min(_PROPOSAL_COUNT, scores.shape[1]))
            image_features = regions.features.unflatten(0, shape)
            features.append(image_features.take_along_dim(indices[..., None], dim=1))
            objectness.append(scores)
        scores = torch.cat(objectness)
        weights = (scores / scores[:, 0].median()).clamp(max=1) ** _OBJECTNESS_POWER
        return cls(torch.cat(features).flatten(0, 1), weights.flatten())

    def assign_to_classes(self, scores: Tensor) -> Tensor:
        """Sharpen the unseen `scores` [R, U] but keep their sum, and apply the weights."""
        total_weights = self.weights * scores.sum(dim=1)
        return functional.normalize(scores.square(), p=1) * total_weights[:, None]


def fit_prototypes(
    assignments: Sequence[Tensor], features: Sequence[Tensor], min_typicality: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the prototypes [U, K], divided by their mean typicality, and their weights [U].

    `assignments` [R, U] and unit `features` [R, K] are of the unlabeled and of the labeled images.
    The labeled ones have no unseen object, so they estimate the false assignments to subtract.
    """
    unlabeled_assignments, labeled_assignments = assignments
    unlabeled_features, labeled_features = features
    false_assignments = labeled_assignments * len(unlabeled_features) / len(labeled_features)
    region_counts = unlabeled_assignments.sum(dim=0)
    feature_sums = unlabeled_assignments.T @ unlabeled_features
    prototypes = l2_normalize(feature_sums - false_assignments.T @ labeled_features)
    typicality = (feature_sums * prototypes).sum(dim=1) / region_counts.clamp(min=1e-12)
    true_counts = (region_counts - false_assignments.sum(dim=0)).clamp(min=0)
    weights = _MAX_PROTOTYPE_WEIGHT * true_counts / (true_counts + _PRIOR_REGION_COUNT)
    return prototypes / typicality.maximum(min_typicality)[:, None], weights
