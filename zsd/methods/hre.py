"""Hybrid region embedding (Demirel et al., BMVC 2018)."""

from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import compute_ranking_loss, cosine, near_zero_linear, zero_linear
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import MarginConfig


class HybridRegionEmbedding(Method[MarginConfig]):
    """Two embeddings of a region: a convex combination of seen vectors, and a direct projection.

    As in the paper's YOLO, only the objectness score separates foreground from background.
    """

    def build(self) -> None:
        self.classifier = zero_linear(self.task.feature_width, len(self.task.seen))
        self.project = near_zero_linear(self.task.feature_width, self.task.vector_width)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        is_foreground = labels < self.background
        features = regions.features[is_foreground]
        labels = labels[is_foreground]
        similarity = cosine(self.project(features), self.task.seen)
        ranking_loss = compute_ranking_loss(similarity, labels, self.config.margin)
        return functional.cross_entropy(self.classifier(features), labels) + ranking_loss

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        convex_embeddings = self.classifier(regions.features).softmax(dim=1) @ self.task.seen
        direct_embeddings = self.project(regions.features)
        convex_similarity = cosine(convex_embeddings, class_vectors)
        direct_similarity = cosine(direct_embeddings, class_vectors)
        return self.compete((convex_similarity + direct_similarity) / 2)
