"""The semantic and visual spaces of Gupta et al. (WACV 2020), with their equation numbers."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import (
    append_mean_background,
    compute_ranking_loss,
    cosine,
    l2_normalize,
    near_zero_linear,
    zero_linear,
)
from zsd.methods.shared.method import Config, Task
from zsd.utils.schema import POSITIVE

BACKGROUND_IOU_RANGE = (0.0, 0.2)
Metric = Literal["cosine", "l2"]
Fusion = Literal["avg_u", "avg_n", "max"]


@dataclass(frozen=True)
class MarginConfig(Config):
    margin: Annotated[float, POSITIVE] = 0.1  # of the ranking loss


@dataclass(frozen=True)
class MultiSpaceConfig(MarginConfig):
    """The semantic space uses the first embedding type in `vectors`, the visual space the last."""

    fusion: Fusion = "avg_n"
    semantic_metric: Metric = "cosine"


class SemanticSpace(nn.Module):
    """Projects a region's softmax over the seen classes and background to the class vectors."""

    def __init__(self, feature_dim: int, seen_vectors: Tensor, metric: Metric = "cosine") -> None:
        super().__init__()
        self.metric = metric
        self.target_vectors = append_mean_background(seen_vectors, seen_vectors)  # [S + 1, d]
        self.classifier = zero_linear(feature_dim, len(self.target_vectors))
        self.w_sem = nn.Parameter(self.target_vectors.clone())  # W_sem, the projection

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the classification loss L_cls plus the regression loss of equation 2."""
        logits = self.classifier(features)
        embeddings = logits.softmax(dim=1) @ self.w_sem
        regression_loss = functional.mse_loss(embeddings, self.target_vectors[labels])
        return functional.cross_entropy(logits, labels) + regression_loss

    def embed_regions(self, features: Tensor) -> Tensor:
        """Project `features` [R, D] to the semantic space, [R, d]."""
        return self.classifier(features).softmax(dim=1) @ self.w_sem

    def compute_similarity(self, features: Tensor, class_vectors: Tensor) -> Tensor:
        """Return equation 1 as [R, C + 1], with the background last."""
        embeddings = self.embed_regions(features)
        vectors = torch.cat([class_vectors, self.target_vectors[-1:]])
        if self.metric == "l2":
            return 1 - torch.cdist(embeddings, vectors)
        return cosine(embeddings, vectors)


class VisualSpace(nn.Module):
    """Projects class vectors to the space of the region features."""

    def __init__(self, feature_dim: int, seen_vectors: Tensor, margin: float) -> None:
        super().__init__()
        self.seen_vectors = seen_vectors
        self.margin = margin
        self.w_vis = near_zero_linear(seen_vectors.shape[1], feature_dim)  # W_vis, the projection

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the ranking loss of equation 4."""
        similarity = self.compute_similarity(features, self.seen_vectors)
        return compute_ranking_loss(similarity, labels, self.margin)

    def compute_similarity(self, features: Tensor, class_vectors: Tensor) -> Tensor:
        """Return equation 3 as [R, C + 1], with the background last."""
        vectors = append_mean_background(class_vectors, self.seen_vectors)
        return cosine(features, self.w_vis(vectors))


class MultiSpace(nn.Module):
    """Both spaces, with their losses summed and their similarities fused."""

    def __init__(self, config: MultiSpaceConfig, task: Task) -> None:
        super().__init__()
        self.task = task
        self.fusion = config.fusion
        seen_per_type = task.split_embedding_types(task.seen)
        self.semantic = SemanticSpace(task.feature_width, seen_per_type[0], config.semantic_metric)
        self.visual = VisualSpace(task.feature_width, seen_per_type[-1], config.margin)

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        semantic_loss = self.semantic.compute_loss(features, labels)
        visual_loss = self.visual.compute_loss(features, labels)
        return semantic_loss + visual_loss

    def compute_similarity(self, features: Tensor, class_vectors: Tensor) -> Tensor:
        """Return the fused similarities [R, C + 1], with the background last."""
        vectors_per_type = self.task.split_embedding_types(class_vectors)
        semantic = self.semantic.compute_similarity(features, vectors_per_type[0])
        visual = self.visual.compute_similarity(features, vectors_per_type[-1])
        return fuse_similarities(semantic, visual, self.fusion)


def fuse_similarities(semantic: Tensor, visual: Tensor, fusion: Fusion) -> Tensor:
    """Apply a `fusion` rule of Table 5. Avg-N first L2-normalizes each region's similarities."""
    if fusion == "max":
        return semantic.maximum(visual)
    if fusion == "avg_n":
        return (l2_normalize(semantic) + l2_normalize(visual)) / 2
    return (semantic + visual) / 2
