"""MS-Zero++ (Gupta et al., WACV 2020): MS-Zero with the correlation loss."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import cosine
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE, MultiSpace, MultiSpaceConfig
from zsd.utils.schema import NON_NEGATIVE


@dataclass(frozen=True)
class MSZeroPPConfig(MultiSpaceConfig):
    correlation_weight: Annotated[float, NON_NEGATIVE] = 1.0  # of the correlation loss


class MSZeroPP(Method[MSZeroPPConfig]):
    """Trains the visual projection to preserve the correlations of all classes, seen or unseen."""

    background_iou_range = BACKGROUND_IOU_RANGE
    centers_vectors = False
    uses_unseen_vectors = True

    def build(self) -> None:
        task = self.task
        self.spaces = MultiSpace(self.config, task)
        self.all_vectors = task.split_embedding_types(torch.cat([task.seen, task.unseen]))[-1]

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return equation 7. The correlation loss is equations 5 and 6."""
        projected_vectors = self.spaces.visual.w_vis(self.all_vectors)
        correlation_loss = functional.smooth_l1_loss(
            _compute_correlation(projected_vectors), _compute_correlation(self.all_vectors)
        )
        multi_space_loss = self.spaces.compute_loss(regions.features, labels)
        return multi_space_loss + self.config.correlation_weight * correlation_loss

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        similarity = self.spaces.compute_similarity(regions.features, class_vectors)
        return self.compete(similarity)[:, :-1]


def _compute_correlation(vectors: Tensor) -> Tensor:
    """Return the Pearson correlation [C, C] between the rows of `vectors`."""
    centered = vectors - vectors.mean(dim=1, keepdim=True)
    return cosine(centered, centered)
