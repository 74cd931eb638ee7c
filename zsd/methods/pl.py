"""Polarity loss (Rahman et al., AAAI 2020)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import keep_top_k, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import NON_NEGATIVE, POSITIVE, POSITIVE_FRACTION


@dataclass(frozen=True)
class PLConfig(Config):
    alpha: Annotated[float, POSITIVE_FRACTION] = 0.25  # the focal loss's weight of the positives
    gamma: Annotated[float, NON_NEGATIVE] = 2.0  # the focal loss's exponent
    beta: Annotated[float, NON_NEGATIVE] = 0.5  # the slope of the polarity penalty
    top: Annotated[int, POSITIVE] = 5  # the number of seen classes that keep their score


class PolarityLoss(Method[PLConfig]):
    """Per-class sigmoid scores against class vectors that a learned metric refines."""

    score_competition = "transferred"
    stored_names: ClassVar[dict[str, str]] = {"vocabulary_metric": "metric", "logit_bias": "prior"}

    def build(self) -> None:
        vector_dim = self.task.vector_width
        self.project = zero_linear(self.task.feature_width, vector_dim)
        # The paper's product M D, as one unconstrained matrix.
        self.vocabulary_metric = nn.Parameter(torch.eye(vector_dim))
        self.logit_bias = nn.Parameter(torch.tensor(-3.0))

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return the focal loss, weighted up where a score nears that of the ground-truth class."""
        config = self.config
        logits = self._compute_logits(regions)
        targets = functional.one_hot(labels, self.background + 1)[:, :-1].float()
        probabilities = logits.sigmoid()
        cross_entropy = functional.binary_cross_entropy_with_logits(
            logits, targets, reduction="none"
        )
        alpha_weights = config.alpha * targets + (1 - config.alpha) * (1 - targets)
        focal_loss = alpha_weights * (probabilities - targets).abs() ** config.gamma * cross_entropy
        label_probability = (probabilities * targets).sum(dim=1, keepdim=True)
        polarity_penalty = (config.beta * (probabilities - label_probability)).sigmoid()
        return (focal_loss * polarity_penalty).sum() / targets.sum().clamp(min=1)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        seen_scores = keep_top_k(self._compute_logits(regions).sigmoid(), self.config.top)
        return self.transfer_seen_scores(seen_scores, class_vectors)

    def _compute_logits(self, regions: Regions) -> Tensor:
        """Return the logits [R, S] of the seen classes."""
        refined_vectors = (self.task.seen @ self.vocabulary_metric).tanh()
        weight = refined_vectors @ self.project.weight
        bias = refined_vectors @ self.project.bias + self.logit_bias
        return functional.linear(regions.features, weight, bias)
