"""Densely sampled embedding space (Bansal et al., ECCV 2018)."""

import torch
from torch import Tensor

from zsd.methods.shared.bansal import BansalConfig, append_static_background
from zsd.methods.shared.layers import compute_ranking_loss, cosine, near_zero_linear
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE


class DenselySampledEmbeddingSpace(Method[BansalConfig]):
    """The static background model, also trained on extra classes to cover more of the space."""

    background_iou_range = BACKGROUND_IOU_RANGE
    uses_extra_classes = True

    def build(self) -> None:
        task = self.task
        # A vector per label: the seen classes, the background, and the extra classes.
        self.label_vectors = torch.cat([append_static_background(task.seen), task.extra])
        self.project = near_zero_linear(task.feature_width, task.vector_width)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        similarity = cosine(self.project(regions.features), self.label_vectors)
        return compute_ranking_loss(similarity, labels, self.config.margin)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        similarity = cosine(self.project(regions.features), append_static_background(class_vectors))
        return self.compete(similarity)[:, :-1]
