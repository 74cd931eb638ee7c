"""Similarities, losses and layers that several methods use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Keeps a vector that is zero except for rounding error from being scaled to unit norm.
_MIN_NORM = 1e-4


def l2_normalize(vectors: Tensor) -> Tensor:
    """Scale `vectors` to unit norm along the last dimension."""
    return functional.normalize(vectors, dim=-1, eps=_MIN_NORM)


def cosine(a: Tensor, b: Tensor) -> Tensor:
    """Return the cosine similarities [A, B] between the rows of `a` [A, d] and of `b` [B, d]."""
    return (a @ l2_normalize(b).T) / a.norm(dim=1, keepdim=True).clamp(min=_MIN_NORM)


def append_mean_background(class_vectors: Tensor, seen_vectors: Tensor) -> Tensor:
    """Append the mean of `seen_vectors` to `class_vectors`, as the background vector.

    The mean of centered vectors is zero, so the method must set `centers_vectors = False`.
    """
    return torch.cat([class_vectors, seen_vectors.mean(dim=0, keepdim=True)])


def compute_ranking_loss(similarity: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Return the mean over regions of sum_j max(0, margin - s_label + s_j), for j != label."""
    label_similarity = similarity.gather(1, labels[:, None])
    violations = (margin - label_similarity + similarity).relu()
    return violations.scatter(1, labels[:, None], 0).sum(dim=1).mean()


def keep_top_k(scores: Tensor, k: int) -> Tensor:
    """Set all but the `k` largest values in each row of `scores` to zero."""
    values, indices = scores.topk(min(k, scores.shape[1]), dim=1)
    return torch.zeros_like(scores).scatter(1, indices, values)


def zero_linear(in_features: int, out_features: int) -> nn.Linear:
    """Return a zero-initialized linear layer.

    Directions that get no gradient from the seen classes then stay zero instead of random.
    """
    layer = nn.Linear(in_features, out_features)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def near_zero_linear(in_features: int, out_features: int) -> nn.Linear:
    """Return a linear layer with small random weights and bias.

    It replaces `zero_linear` in front of `cosine`, whose gradient is undefined at zero.
    """
    layer = nn.Linear(in_features, out_features)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=1e-4)
    return layer
