"""The base class of the methods that train an unseen classifier on generated features."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.methods.shared.wgan import ConditionalWGAN
from zsd.utils.schema import NON_NEGATIVE, POSITIVE

_RIDGE_PENALTY = 0.1
_CLASSIFIER_STEP_COUNT = 20
# Logits are divided by this, so that a temperature of 0.1 gives the softmax of training.
_LOGIT_SCALE = 10.0


@dataclass(frozen=True)
class GenerativeConfig(Config):
    noise: Annotated[int, POSITIVE] = 32  # the dimension of the noise vector
    hidden: Annotated[int, POSITIVE] = 128  # the hidden dimension of generator and critic
    class_weight: Annotated[float, NON_NEGATIVE] = 0.01  # of the generator's classification loss
    samples: Annotated[int, POSITIVE] = 64  # the number of generated features per class


class GenerativeMethod[C: GenerativeConfig](Method[C]):
    """A seen classifier trained on real features, and an unseen one trained on generated features.

    The unseen classifier is trained at inference, once for each set of candidate classes.
    """

    uses_unseen_vectors = True
    adam_betas = (0.5, 0.999)
    stored_names: ClassVar[dict[str, str]] = {"prototype_projection": "start"}

    def build(self) -> None:
        task = self.task
        self.classifier = zero_linear(task.feature_width, len(task.seen) + 1)
        # Maps a class vector to its prototype, to which the generator adds a residual.
        self.prototype_projection = nn.Parameter(
            torch.zeros(task.vector_width, task.feature_width), requires_grad=False
        )

    def build_gan(self, condition_dim: int) -> ConditionalWGAN:
        config = self.config
        return ConditionalWGAN(condition_dim, self.task.feature_width, config.noise, config.hidden)

    @abstractmethod
    def synthesize_features(self, class_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return an object feature per row of `class_vectors`, and `samples` background ones."""

    def prepare(self, objects: Iterable[tuple[Regions, Tensor]]) -> None:
        """Fit `prototype_projection` to the classes' mean features by ridge regression."""
        seen = self.task.seen
        seen_count = len(seen)
        feature_sums = seen.new_zeros(seen_count, self.task.feature_width)
        box_counts = seen.new_zeros(seen_count)
        for regions, labels in objects:
            feature_sums += functional.one_hot(labels, seen_count).float().T @ regions.features
            box_counts += labels.bincount(minlength=seen_count)
        class_means = feature_sums / box_counts.clamp(min=1)[:, None]
        gram = seen @ seen.T + _RIDGE_PENALTY * torch.eye(seen_count, device=seen.device)
        self.prototype_projection.copy_(seen.T @ torch.linalg.solve(gram, class_means))

    def compute_prototypes(self, class_vectors: Tensor) -> Tensor:
        """Predict the mean feature [C, D] of each class in `class_vectors`."""
        return class_vectors @ self.prototype_projection

    def compute_fake_classification_loss(self, fake: Tensor, labels: Tensor) -> Tensor:
        """Return the weighted cross-entropy of the frozen seen classifier on `fake` features."""
        logits = fake @ self.classifier.weight.detach().T + self.classifier.bias.detach()
        loss_sum = functional.cross_entropy(logits, labels, reduction="sum")
        return self.config.class_weight * loss_sum / max(1, len(labels))

    def precompute_classes(self, class_vectors: Tensor, seen_indices: Tensor) -> Tensor | None:
        """Return the unseen classifier's weights [U + 1, D], or None if every class is seen."""
        unseen_vectors = class_vectors[seen_indices < 0]
        if len(unseen_vectors) == 0:
            return None
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return self._train_unseen_classifier(unseen_vectors)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        """Take a softmax over the candidates and the background of each classifier in use."""
        candidates = self.candidates
        logits = self.classifier(regions.features)  # [R, S + 1]
        class_columns = candidates.seen_indices
        background_columns = [self.background] if candidates.has_seen_class else []
        unseen_weights = candidates.precomputed
        if unseen_weights is not None:
            logits = torch.cat([logits, regions.features @ unseen_weights.T], dim=1)
            is_unseen = ~candidates.is_seen
            unseen_columns = self.background + is_unseen.cumsum(0)
            class_columns = torch.where(is_unseen, unseen_columns, class_columns)
            background_columns.append(-1)
        logits = torch.cat([logits[:, class_columns], logits[:, background_columns]], dim=1)
        return self.compete(logits / _LOGIT_SCALE)[:, : len(class_columns)]

    def _train_unseen_classifier(self, unseen_vectors: Tensor) -> Tensor:
        """Fit softmax regression to generated features. The last row is the background's.

        This takes a few steps of plain gradient descent. Adam, or more steps, would amplify the
        low-variance directions, in which generated features are mostly wrong.
        """
        sample_count = self.config.samples
        class_count = len(unseen_vectors)
        object_features, background_features = self.synthesize_features(
            unseen_vectors.repeat(sample_count, 1)
        )
        features = torch.cat([object_features, background_features])
        feature_dim = features.shape[1]
        object_labels = list(range(class_count)) * sample_count
        background_labels = [class_count] * len(background_features)
        one_hot = torch.eye(class_count + 1, device=features.device)
        targets = one_hot[object_labels + background_labels]
        weights = features.new_zeros(class_count + 1, feature_dim)
        for _ in range(_CLASSIFIER_STEP_COUNT):
            logit_gradients = (features @ weights.T).softmax(dim=1) - targets
            weights -= logit_gradients.T @ features / (sample_count * feature_dim)
        return weights
