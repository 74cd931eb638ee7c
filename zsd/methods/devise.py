"""DeViSE (Frome et al., NeurIPS 2013), as Gupta et al. adapt it to detection."""

from torch import Tensor

from zsd.methods.shared.layers import (
    append_mean_background,
    compute_ranking_loss,
    cosine,
    near_zero_linear,
)
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE, MarginConfig


class DeViSE(Method[MarginConfig]):
    """A linear projection to the space of the class vectors, trained with a ranking loss."""

    background_iou_range = BACKGROUND_IOU_RANGE
    centers_vectors = False

    def build(self) -> None:
        self.project = near_zero_linear(self.task.feature_width, self.task.vector_width)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        similarity = self._compute_similarity(regions, self.task.seen)
        return compute_ranking_loss(similarity, labels, self.config.margin)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        return self.compete(self._compute_similarity(regions, class_vectors))[:, :-1]

    def _compute_similarity(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        """Return [R, C + 1], with the background last."""
        embeddings = self.project(regions.features)
        return cosine(embeddings, append_mean_background(class_vectors, self.task.seen))
