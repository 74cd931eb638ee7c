"""Multi-label context (Wei and Ma), with the paper's equation numbers."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import l2_normalize, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import POSITIVE

_MULTI_LABEL_PRIOR_LOGIT = -2.0  # most classes are absent from an image


@dataclass(frozen=True)
class MLCConfig(Config):
    channels: Annotated[int, POSITIVE] = 256  # on cached regions; end to end, those of the FPN
    context: bool = True  # enables the multi-label head and the fusion of its features
    dynamic_background: bool = True  # enables the background dynamic generator (BDG)
    transfer_temperature: Annotated[float, POSITIVE] = 1.0  # of P_S, for unseen classes only


class MLC(Method[MLCConfig]):
    """A zero-shot head with image-level context features and a learned background vector.

    End to end, the network computes the context map X and fuses it before its box head. Cached
    regions are already pooled, so linear layers stand for the FPN's convolution and for that of X.
    """

    centers_vectors = False
    score_competition = "transferred"
    # Revision 1 did not normalize the fixed background vector, and rescored regions by the BDG.
    revision = 2
    stored_names: ClassVar[dict[str, str]] = {
        "semantic_projection": "t_e",
        "context_projection": "context",
        "multi_label_classifier": "f_cls",
        "background_projection": "t",
    }

    def build(self) -> None:
        task = self.task
        self.has_fused_features = task.map_channels > 0
        channels = task.map_channels or self.config.channels
        feature_dim = task.feature_width if self.has_fused_features else channels
        if not self.has_fused_features:
            self.lateral = nn.Linear(task.feature_width, channels)
            if self.config.context:
                self.context_projection = nn.Linear(task.feature_width, channels)
        self.semantic_projection = zero_linear(feature_dim, task.vector_width)  # T_e
        if self.config.context:
            self.multi_label_classifier = zero_linear(channels, len(task.seen))  # f_cls
            nn.init.constant_(self.multi_label_classifier.bias, _MULTI_LABEL_PRIOR_LOGIT)
        if self.config.dynamic_background:
            self.background_projection = nn.Linear(feature_dim, task.vector_width)  # T
            self.v_b = nn.Parameter(self._compute_fixed_background())

    def fuses_context(self) -> bool:
        return self.config.context

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return torch.stack(list(self.compute_losses(regions, labels).values())).sum()

    def compute_losses(self, regions: Regions, labels: Tensor) -> dict[str, Tensor]:
        """Return the terms of equation 7, except L_RPN and the box loss, which the network has."""
        features, fused_features, image_features = self._compute_features(regions)
        losses = {"zsh": functional.cross_entropy(self._classify(fused_features), labels)}
        if image_features is not None:
            multi_label_losses = functional.binary_cross_entropy_with_logits(
                self.multi_label_classifier(image_features),  # equation 1
                self._get_image_labels(regions, labels),
                reduction="none",
            )
            losses["mll"] = multi_label_losses.sum(dim=1).mean()  # equation 2
        if self.config.dynamic_background:
            losses["bdg"] = functional.binary_cross_entropy_with_logits(
                self._compute_background_logits(features), (labels == self.background).float()
            )
        return losses

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        """Return equation 6. The background acts only through the softmax of P_S."""
        features, fused_features, _ = self._compute_features(regions)
        logits = self._classify(fused_features)
        seen_scores = logits.softmax(dim=1)[:, :-1]
        if self.revision == 1:
            scores = self.transfer_seen_scores(seen_scores, class_vectors)
            if self.config.dynamic_background:
                scores = scores * (-self._compute_background_logits(features)[:, None]).sigmoid()
            return scores
        if not self.get_temperature():
            return self.transfer_seen_scores(seen_scores, class_vectors)
        # A trained head is confident that an unseen object is background, so P_S is softened.
        soft_scores = (logits / self.config.transfer_temperature).softmax(dim=1)[:, :-1]
        # A calibrated softmax compares centered vectors, as it does for the other methods.
        scores = self.transfer_seen_scores(soft_scores, class_vectors, self.task.seen.mean(dim=0))
        return scores.where(~self.candidates.is_seen, seen_scores[:, self.candidates.seen_indices])

    def _compute_features(self, regions: Regions) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the BDG's input x, x_fusion, and GMP(X) + GAP(X) if there is a context."""
        if self.has_fused_features:
            return regions.features, regions.features, regions.image_features
        features = self.lateral(regions.features)
        if not self.config.context:
            return features, features, None
        context_map = self.context_projection(regions.context).relu().flatten(1, 2)
        global_features = context_map.mean(dim=1)  # equation 3, with one bin
        fused_features = features + functional.embedding(regions.image, global_features)  # 4
        return features, fused_features, context_map.amax(dim=1) + global_features

    def _classify(self, fused_features: Tensor) -> Tensor:
        """Return the logits T_e(x_fusion) W_S as [R, S + 1], with the background last."""
        is_learned = self.config.dynamic_background
        background = self.v_b if is_learned else self._compute_fixed_background()
        class_vectors = torch.cat([self.task.seen, background[None]])
        projection = self.semantic_projection
        return functional.linear(
            fused_features, class_vectors @ projection.weight, class_vectors @ projection.bias
        )

    def _compute_background_logits(self, features: Tensor) -> Tensor:
        """Return x T v_b of equation 5."""
        projection = self.background_projection
        return features @ (self.v_b @ projection.weight) + self.v_b @ projection.bias

    def _compute_fixed_background(self) -> Tensor:
        """Return the mean seen vector at unit norm.

        Unnormalized, its logit is the mean of the seen logits, and so never the highest.
        """
        mean = self.task.seen.mean(dim=0)
        return mean if self.revision == 1 else l2_normalize(mean)

    def _get_image_labels(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return y [B, S]. A batch of cached regions holds every annotated object of its images."""
        if regions.image_labels is not None:
            return regions.image_labels.float()
        image_labels = regions.features.new_zeros(len(regions.context), self.background + 1)
        image_labels[regions.image, labels] = 1
        return image_labels[:, :-1]
