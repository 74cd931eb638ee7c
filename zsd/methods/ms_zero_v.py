"""MS-Zero-V (Gupta et al., WACV 2020): the visual space only."""

from torch import Tensor

from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE, MarginConfig, VisualSpace


class MSZeroV(Method[MarginConfig]):
    background_iou_range = BACKGROUND_IOU_RANGE
    centers_vectors = False

    def build(self) -> None:
        self.space = VisualSpace(self.task.feature_width, self.task.seen, self.config.margin)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return self.space.compute_loss(regions.features, labels)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        similarity = self.space.compute_similarity(regions.features, class_vectors)
        return self.compete(similarity)[:, :-1]
