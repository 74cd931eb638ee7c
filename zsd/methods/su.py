"""Synthesizing the unseen (Hayat et al., ACCV 2020)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.generative import GenerativeConfig, GenerativeMethod
from zsd.methods.shared.method import Regions
from zsd.utils.schema import NON_NEGATIVE


@dataclass(frozen=True)
class SUConfig(GenerativeConfig):
    diversity_weight: Annotated[float, NON_NEGATIVE] = 1.0  # of the diversity loss


class SynthesizeUnseen(GenerativeMethod[SUConfig]):
    """One conditional WGAN-GP, with a classification loss and a diversity loss on its features."""

    stored_names: ClassVar[dict[str, str]] = GenerativeMethod.stored_names | {
        "background_queue": "backdrop"
    }

    def build(self) -> None:
        super().build()
        self.gan = self.build_gan(self.task.vector_width)
        # The most recent real background features of training, newest first.
        self.background_queue = nn.Parameter(
            torch.zeros(self.config.samples, self.task.feature_width), requires_grad=False
        )

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        features = regions.features
        is_foreground = labels < self.background
        self._enqueue_background(features[~is_foreground])

        real = features[is_foreground]
        real_labels = labels[is_foreground]
        class_vectors = self.task.seen[real_labels]
        prototypes = self.compute_prototypes(self.task.seen)[real_labels]
        noise = self.gan.sample_noise(class_vectors)
        second_noise = self.gan.sample_noise(class_vectors)
        fake = self.gan.generate_features(prototypes, class_vectors, noise)
        second_fake = self.gan.generate_features(prototypes, class_vectors, second_noise)
        diversity = (fake - second_fake).abs().mean() / (noise - second_noise).abs().mean()
        return (
            functional.cross_entropy(self.classifier(features), labels)
            + self.gan.compute_loss(real, fake, class_vectors)
            + self.compute_fake_classification_loss(fake, real_labels)
            + self.config.diversity_weight / (diversity + 1e-5)
        )

    def synthesize_features(self, class_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Generate the object features. The background features are real ones."""
        prototypes = self.compute_prototypes(class_vectors)
        return self.gan.generate_features(prototypes, class_vectors), self.background_queue

    def _enqueue_background(self, background_features: Tensor) -> None:
        queue = torch.cat([background_features, self.background_queue])
        self.background_queue.copy_(queue[: self.config.samples])
