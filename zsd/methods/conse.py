"""ConSE (Norouzi et al., ICLR 2014), as Gupta et al. adapt it to detection."""

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import cosine, keep_top_k, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE
from zsd.utils.schema import POSITIVE


@dataclass(frozen=True)
class ConSEConfig(Config):
    top: Annotated[int, POSITIVE] = 10  # the number of seen classes in the convex combination


class ConSE(Method[ConSEConfig]):
    """Embeds a region as a convex combination of the vectors of its most probable seen classes."""

    background_iou_range = BACKGROUND_IOU_RANGE

    def build(self) -> None:
        self.classifier = zero_linear(self.task.feature_width, len(self.task.seen) + 1)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.classifier(regions.features), labels)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        seen_probabilities = self.classifier(regions.features).softmax(dim=1)[:, :-1]
        weights = keep_top_k(seen_probabilities, self.config.top)
        weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-30)
        embeddings = weights @ self.task.seen
        foreground_probability = seen_probabilities.sum(dim=1, keepdim=True)
        return self.compete(cosine(embeddings, class_vectors)) * foreground_probability
