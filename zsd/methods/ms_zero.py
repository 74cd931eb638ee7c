"""MS-Zero (Gupta et al., WACV 2020): the semantic and the visual space together."""

from torch import Tensor

from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE, MultiSpace, MultiSpaceConfig


class MSZero(Method[MultiSpaceConfig]):
    background_iou_range = BACKGROUND_IOU_RANGE
    centers_vectors = False

    def build(self) -> None:
        self.spaces = MultiSpace(self.config, self.task)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return self.spaces.compute_loss(regions.features, labels)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        similarity = self.spaces.compute_similarity(regions.features, class_vectors)
        return self.compete(similarity)[:, :-1]

    def embed_for_plotting(
        self, regions: Regions, class_vectors: Tensor
    ) -> dict[str, tuple[Tensor, Tensor]]:
        vectors_per_type = self.task.split_embedding_types(class_vectors)
        return {
            "semantic": (vectors_per_type[0], self.spaces.semantic.embed_regions(regions.features)),
            "visual": (self.spaces.visual.w_vis(vectors_per_type[-1]), regions.features),
        }
