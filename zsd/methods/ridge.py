"""The closed-form baseline: class-balanced ridge regression from features to class vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from zsd.methods.shared.layers import cosine
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import NON_NEGATIVE, POSITIVE


@dataclass(frozen=True)
class RidgeConfig(Config):
    steps: Annotated[int, NON_NEGATIVE] = 0
    alpha: Annotated[float, POSITIVE] = 1.0  # the weight of the L2 penalty


class Ridge(Method[RidgeConfig]):
    def build(self) -> None:
        self.weights = nn.Parameter(torch.zeros(self.task.feature_width, self.task.vector_width))

    def prepare(self, objects: Iterable[tuple[Regions, Tensor]]) -> None:
        """Minimize `loss` over all ground-truth boxes exactly. `objects` is iterated twice."""
        seen = self.task.seen
        feature_dim = self.task.feature_width
        box_counts = torch.cat([labels for _, labels in objects]).bincount(minlength=len(seen))
        class_count = box_counts.count_nonzero()
        gram = self.config.alpha * torch.eye(feature_dim, dtype=torch.float64, device=seen.device)
        cross_covariance = gram.new_zeros(feature_dim, seen.shape[1])
        for regions, labels in objects:
            weighted_features = regions.features / (box_counts[labels, None] * class_count)
            gram += weighted_features.T @ regions.features
            cross_covariance += weighted_features.T @ seen[labels]
        self.weights.data = torch.linalg.solve(gram, cross_covariance).float().contiguous()

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return the mean over classes of the mean squared distance, plus alpha |W|^2."""
        is_foreground = labels < self.background
        features = regions.features[is_foreground]
        labels = labels[is_foreground]
        box_counts = labels.bincount()
        squared_errors = (features @ self.weights - self.task.seen[labels]).square().sum(dim=1)
        regression_loss = (squared_errors / box_counts[labels]).sum() / box_counts.count_nonzero()
        return regression_loss + self.config.alpha * self.weights.square().sum()

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        return self.compete(cosine(regions.features @ self.weights, class_vectors))
