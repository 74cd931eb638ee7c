"""MS-Zero-S (Gupta et al., WACV 2020): the semantic space only."""

from torch import Tensor

from zsd.methods.shared.method import Config, Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE, SemanticSpace


class MSZeroS(Method[Config]):
    background_iou_range = BACKGROUND_IOU_RANGE
    centers_vectors = False

    def build(self) -> None:
        self.space = SemanticSpace(self.task.feature_width, self.task.seen)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return self.space.compute_loss(regions.features, labels)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        similarity = self.space.compute_similarity(regions.features, class_vectors)
        return self.compete(similarity)[:, :-1]
