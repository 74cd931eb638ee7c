"""The classifier of a plain Faster R-CNN, on whose frozen features some methods train."""

from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import zero_linear
from zsd.methods.shared.method import Config, Method, Regions

SOFTMAX_HEAD_NAME = "softmax_head"


class SoftmaxHead(Method[Config]):
    """A linear softmax classifier of the seen classes and the background.

    It uses no class vector, so unseen classes score 0, and it has no leaderboard row.
    """

    score_competition = "independent"

    def build(self) -> None:
        self.classifier = zero_linear(self.task.feature_width, len(self.task.seen) + 1)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.classifier(regions.features), labels)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        probabilities = self.classifier(regions.features).softmax(dim=1)
        return probabilities[:, self.candidates.seen_indices].where(self.candidates.is_seen, 0)
