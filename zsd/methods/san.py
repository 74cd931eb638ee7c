"""The semantic alignment network (Rahman et al., ACCV 2018)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from scipy.cluster import hierarchy
from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.layers import append_mean_background, cosine, l2_normalize, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import POSITIVE, POSITIVE_FRACTION


@dataclass(frozen=True)
class SANConfig(Config):
    # Lambda, the weight of the max-margin loss. The clustering loss has the weight 1 - lambda.
    margin_share: Annotated[float, POSITIVE_FRACTION] = 0.8
    classes_per_meta: Annotated[int, POSITIVE] = 4  # the mean size of a meta-class


class SemanticAlignmentNetwork(Method[SANConfig]):
    """Ranks the ground-truth class above all others, and its meta-class above other classes."""

    uses_unseen_vectors = True
    centers_vectors = False

    def build(self) -> None:
        task = self.task
        self.project = zero_linear(task.feature_width, task.vector_width)
        # Both are ordered as the seen classes, the background, and the unseen classes.
        self.meta_labels = self._cluster_classes()
        all_vectors = torch.cat([append_mean_background(task.seen, task.seen), task.unseen])
        # Unnormalized, the background's score is the mean of the seen ones, and never the highest.
        self.all_vectors = l2_normalize(all_vectors)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        scores = self.project(regions.features) @ self.all_vectors.T  # [R, S + 1 + U]
        is_label = functional.one_hot(labels, len(self.all_vectors)).bool()
        is_same_meta_class = self.meta_labels[labels, None] == self.meta_labels
        margin_weight = self.config.margin_share
        margin_loss = margin_weight * _compute_pairwise_loss(scores, is_label)
        clustering_loss = (1 - margin_weight) * _compute_pairwise_loss(scores, is_same_meta_class)
        return margin_loss + clustering_loss

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        vectors = append_mean_background(class_vectors, self.task.seen)
        return self.compete(cosine(self.project(regions.features), vectors))[:, :-1]

    def _cluster_classes(self) -> Tensor:
        """Return the meta-class labels [S + 1 + U], from Ward clustering of the class vectors."""
        class_vectors = torch.cat([self.task.seen, self.task.unseen])
        cluster_count = max(2, len(class_vectors) // self.config.classes_per_meta)
        linkage = hierarchy.linkage(l2_normalize(class_vectors).cpu().numpy(), "ward")
        meta_labels = hierarchy.fcluster(linkage, cluster_count, "maxclust").tolist()
        # Cluster labels start at 1, so the background is alone in meta-class 0.
        meta_labels.insert(self.background, 0)
        return torch.tensor(meta_labels, device=class_vectors.device)


def _compute_pairwise_loss(scores: Tensor, is_positive: Tensor) -> Tensor:
    """Average log(1 + exp(s_negative - s_positive)) over class pairs, and then over regions."""
    region_indices, positive_indices = is_positive.nonzero(as_tuple=True)
    # A row per positive. The gradient of `index_select` is not deterministic on CUDA.
    region_scores = functional.embedding(region_indices, scores)
    positive_scores = scores[region_indices, positive_indices, None]
    pair_losses = functional.softplus(region_scores - positive_scores)
    is_negative = ~is_positive
    pair_counts = is_positive.sum(dim=1) * is_negative.sum(dim=1)
    loss_sums = (pair_losses * is_negative[region_indices]).sum(dim=1)
    return (loss_sums / pair_counts[region_indices]).sum() / len(scores)
