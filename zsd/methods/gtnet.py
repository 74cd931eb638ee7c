"""The generative transfer network (Zhao et al., AAAI 2020)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from zsd.methods.shared.generative import GenerativeConfig, GenerativeMethod
from zsd.methods.shared.layers import cosine
from zsd.methods.shared.method import Regions
from zsd.utils.schema import NON_NEGATIVE


@dataclass(frozen=True)
class GTNetConfig(GenerativeConfig):
    embedding_weight: Annotated[float, NON_NEGATIVE] = 0.1  # of the embedding loss


class GTNet(GenerativeMethod[GTNetConfig]):
    """Three WGAN-GPs.

    The first generates the feature of a ground-truth box from a class vector. The other two
    transform that into the feature of a foreground proposal and of a background proposal.
    """

    stored_names: ClassVar[dict[str, str]] = GenerativeMethod.stored_names | {
        "ground_truth_gan": "truth",
        "foreground_gan": "foreground",
        "background_gan": "backdrop",
    }

    def build(self) -> None:
        super().build()
        self.ground_truth_gan = self.build_gan(self.task.vector_width)
        self.foreground_gan = self.build_gan(self.task.feature_width)
        self.background_gan = self.build_gan(self.task.feature_width)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        features = regions.features
        is_foreground = labels < self.background
        is_ground_truth = (regions.boxes == regions.targets).all(dim=1) & is_foreground
        real = features[is_ground_truth]
        real_labels = labels[is_ground_truth]
        class_vectors = self.task.seen[real_labels]
        prototypes = self.compute_prototypes(self.task.seen)[real_labels]
        fake = self.ground_truth_gan.generate_features(prototypes, class_vectors)
        loss = functional.cross_entropy(self.classifier(features), labels)
        loss = loss + self.ground_truth_gan.compute_loss(real, fake, class_vectors)
        loss = loss + self.compute_fake_classification_loss(fake, real_labels)
        loss = loss + self.config.embedding_weight * compute_embedding_loss(real, fake, real_labels)

        # Each proposal is conditioned on the generated feature of its matched ground-truth box.
        has_match, match_indices = _match_ground_truth(regions, is_ground_truth)
        is_matched_proposal = has_match & ~is_ground_truth
        proposal_branches = [
            (self.foreground_gan, self._generate_foreground, is_matched_proposal & is_foreground),
            (self.background_gan, self._generate_background, is_matched_proposal & ~is_foreground),
        ]
        for gan, generate, mask in proposal_branches:
            condition = fake.detach()[match_indices[mask]]
            fake_proposals = generate(condition)
            loss = loss + gan.compute_loss(features[mask], fake_proposals, condition)
            loss = loss + self.compute_fake_classification_loss(fake_proposals, labels[mask])
        return loss

    def synthesize_features(self, class_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Generate ground-truth features, and transform the second half to foreground proposals."""
        prototypes = self.compute_prototypes(class_vectors)
        ground_truth = self.ground_truth_gan.generate_features(prototypes, class_vectors)
        half_count = len(ground_truth) // 2
        foreground = self._generate_foreground(ground_truth[half_count:])
        background = self._generate_background(ground_truth[: self.config.samples])
        return torch.cat([ground_truth[:half_count], foreground]), background

    def _generate_foreground(self, ground_truth: Tensor) -> Tensor:
        """Generate a foreground proposal's feature as a residual on each of `ground_truth`."""
        return self.foreground_gan.generate_features(ground_truth, ground_truth)

    def _generate_background(self, ground_truth: Tensor) -> Tensor:
        """Generate a background proposal's feature conditioned on each of `ground_truth`."""
        return self.background_gan.generate_features(torch.zeros_like(ground_truth), ground_truth)


def compute_embedding_loss(real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
    """Return the cosine embedding loss over all pairs of a `fake` and a `real` feature."""
    similarity = cosine(fake, real)
    is_positive = labels[:, None] == labels
    is_negative = ~is_positive
    negative_loss = (similarity.relu() * is_negative).sum() / is_negative.sum().clamp(min=1)
    positive_loss = ((1 - similarity) * is_positive).sum() / is_positive.sum()
    return positive_loss + negative_loss


def _match_ground_truth(regions: Regions, is_ground_truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return whether each region's target is among the ground-truth regions, and at which index."""
    is_same_box = (regions.targets[:, None] == regions.boxes[is_ground_truth]).all(dim=2)
    is_same_image = regions.image[:, None] == regions.image[is_ground_truth]
    has_match, match_indices = (is_same_box & is_same_image).max(dim=1)
    return has_match, match_indices
