"""Static background (Bansal et al., ECCV 2018)."""

from torch import Tensor

from zsd.methods.shared.bansal import BansalConfig, append_static_background
from zsd.methods.shared.layers import compute_ranking_loss, cosine, near_zero_linear
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE


class StaticBackground(Method[BansalConfig]):
    """A max-margin projection with one fixed vector for all background regions."""

    background_iou_range = BACKGROUND_IOU_RANGE

    def build(self) -> None:
        self.project = near_zero_linear(self.task.feature_width, self.task.vector_width)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        similarity = self._compute_similarity(regions, self.task.seen)
        return compute_ranking_loss(similarity, labels, self.config.margin)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        return self.compete(self._compute_similarity(regions, class_vectors))[:, :-1]

    def _compute_similarity(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        """Return [R, C + 1], with the background last."""
        return cosine(self.project(regions.features), append_static_background(class_vectors))
