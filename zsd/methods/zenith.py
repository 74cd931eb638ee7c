"""Zenith, this project's own method. The equation numbers and symbols are from docs/zenith.md."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import cosine, l2_normalize, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.methods.shared.prototypes import WeightedProposals, fit_prototypes
from zsd.utils.errors import InputError
from zsd.utils.schema import FRACTION, NON_NEGATIVE, POSITIVE

_MAX_COMPONENT_COUNT = 384  # wider features are reduced to this many principal components
_CLASSIFIER_WEIGHT = 0.04  # kappa, in equation 6
_BACKGROUND_LOGIT = 0.45
_LOGIT_SCALE = 2 / 3  # so that the best temperature is among those that all methods try
_SELF_TRAINING_ROUND_COUNT = 2
_SELF_TRAINING_TEMPERATURE = 0.1
# Equations 9 and 10.
_GATE_TEMPERATURE = 0.1
_DAMPING_THRESHOLD = 0.6
_DAMPING_TEMPERATURE = 0.15


@dataclass(frozen=True)
class ZenithConfig(Config):
    lr: Annotated[float, POSITIVE] = 3e-3
    noise: Annotated[float, POSITIVE] = 1.0  # lambda, the ridge penalty of equation 2
    shrinkage: Annotated[float, POSITIVE] = 1.0  # alpha
    typicality_shrinkage: Annotated[float, POSITIVE] = 0.1  # beta
    alignment: Annotated[float, FRACTION] = 0.0  # omega, for vectors in the features' space
    joint: bool = False  # one softmax; params.yaml sets it, and models of zsd 0.6 lack the key
    # These apply with `joint`, ...
    unseen_bias: float = 0.15  # delta
    unlabeled: bool = False  # self-train on the unlabeled images
    # ... and these without it.
    closeness_power: Annotated[float, NON_NEGATIVE] = 2.0  # gamma
    gate: Annotated[float, POSITIVE] | None = 1.0  # theta; None disables the gate
    damp_atypical: bool = True  # if false, seen scores are those of the linear classifier


class UnseenClasses(NamedTuple):
    """The factors of equations 4 and 7 that are the same for every region."""

    directions: Tensor  # [D, U] G a / sqrt(a H a), for each unseen class
    seen_span: Tensor  # [D, rank] G times the square root of the pseudoinverse of H
    prototypes: Tensor  # [U, K] whitened, and divided by their mean typicality
    prototype_weights: Tensor  # [U] 0 for a class that has no prototype


class Zenith(Method[ZenithConfig]):
    """A linear classifier for seen classes, and predicted class means for unseen ones."""

    stored_names: ClassVar[dict[str, str]] = {
        "whitened_means": "white_means",
        "mean_typicality": "usual",
        "mean_alignment": "agreement",
    }

    @classmethod
    def uses_unlabeled_images(cls, config: ZenithConfig) -> bool:
        return config.unlabeled

    def build(self) -> None:
        feature_dim = self.task.feature_width
        seen_count = len(self.task.seen)
        component_count = min(feature_dim, _MAX_COMPONENT_COUNT)
        self.classifier = zero_linear(feature_dim, seen_count + 1)
        self.discriminants = nn.Buffer(torch.zeros(feature_dim, seen_count))  # G
        self.gram = nn.Buffer(torch.zeros(seen_count, seen_count))  # H
        self.gram_inverse = nn.Buffer(torch.zeros(seen_count, seen_count))
        self.whitening = nn.Buffer(torch.zeros(feature_dim, component_count))  # W
        self.whitened_means = nn.Buffer(torch.zeros(seen_count, component_count))
        self.mean_typicality = nn.Buffer(torch.ones(seen_count))  # m
        if not self.config.joint:
            self.score_competition = "independent"
        if self.config.unlabeled:
            if not self.config.joint:
                raise InputError("zenith: `unlabeled` needs `joint: true`")
            unseen_count = len(self.task.unseen)
            self.prototypes = nn.Buffer(torch.zeros(unseen_count, component_count))
            self.prototype_weights = nn.Buffer(torch.zeros(unseen_count))
        if self.config.alignment > 0:
            if self.task.embedding_shapes != [[feature_dim]]:
                raise InputError(
                    "zenith: `alignment` needs the vectors of the backbone's own model"
                )
            self.mean_alignment = nn.Buffer(torch.ones(()))  # k

    def prepare(self, objects: Iterable[tuple[Regions, Tensor]]) -> None:
        """Fit everything but the classifier in closed form. `objects` is iterated three times."""
        config = self.config
        all_labels = torch.cat([labels for _, labels in objects])
        box_counts = all_labels.bincount(minlength=len(self.task.seen)).clamp(min=1)
        class_means, second_moment = self._compute_moments(objects, box_counts)
        variances, axes = _decompose_within_class_covariance(class_means, second_moment)

        # Equation 3.
        centered_means = class_means - class_means.mean(dim=0)
        discriminants = axes / (variances + config.shrinkage) @ (centered_means @ axes).T
        gram = centered_means @ discriminants
        self.discriminants.copy_(discriminants)
        self.gram.copy_(gram)
        self.gram_inverse.copy_(torch.linalg.pinv(gram, rtol=1e-4, hermitian=True))

        # Equation 5.
        self.whitening.copy_(axes / (variances + config.typicality_shrinkage).sqrt())
        self.whitened_means.copy_(class_means.float() @ self.whitening)
        self._fit_mean_typicality(objects, box_counts)

        if config.alignment > 0:
            class_alignments = cosine(class_means.float(), self.task.seen).diag()
            self.mean_alignment.copy_(class_alignments.mean().clamp(min=0.01))

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.classifier(regions.features), labels)

    def fit_unlabeled(self, unlabeled: Iterable[Regions], labeled: Iterable[Regions]) -> None:
        """Fit a prototype to each of `task.unseen` by soft k-means, from equation 6's scores."""
        proposal_sets = list(map(WeightedProposals.from_batches, (unlabeled, labeled)))
        features = [l2_normalize(item.features @ self.whitening) for item in proposal_sets]
        for _ in range(_SELF_TRAINING_ROUND_COUNT):
            assignments = list(map(self._assign_to_unseen_classes, proposal_sets))
            prototypes, weights = fit_prototypes(assignments, features, self.mean_typicality.mean())
            self.prototypes.copy_(prototypes)
            self.prototype_weights.copy_(weights)

    def precompute_classes(self, class_vectors: Tensor, seen_indices: Tensor) -> UnseenClasses:
        """Solve equation 2 for the unseen classes. The cost is cubic in the seen class count."""
        unseen_vectors = class_vectors[seen_indices < 0]
        seen = self._balance_embedding_types(self.task.seen)
        unseen = self._balance_embedding_types(unseen_vectors)
        kernel = seen @ seen.T + self.config.noise * torch.eye(len(seen), device=seen.device)
        ridge_coefficients = torch.linalg.solve(kernel, seen @ unseen.T)  # a, [S, U]
        squared_norms = (self.gram @ ridge_coefficients * ridge_coefficients).sum(dim=0)
        norms = squared_norms.clamp(min=1e-12).sqrt()
        eigenvalues, eigenvectors = torch.linalg.eigh(self.gram_inverse)
        inverse_root = (eigenvectors * eigenvalues.clamp(min=0).sqrt())[:, -_MAX_COMPONENT_COUNT:]
        return UnseenClasses(
            self.discriminants @ ridge_coefficients / norms,
            self.discriminants @ inverse_root,
            *self._find_prototypes(unseen_vectors),
        )

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        candidates = self.candidates
        unseen_vectors = class_vectors[~candidates.is_seen]
        # The columns below are the seen classes and then the unseen candidates.
        unseen_columns = len(self.task.seen) + (~candidates.is_seen).cumsum(dim=0) - 1
        columns = torch.where(candidates.is_seen, candidates.seen_indices, unseen_columns)
        if not self.config.joint:
            return self._score_independently(regions.features, unseen_vectors)[:, columns]
        logits = self._compute_logits(regions.features, unseen_vectors, candidates.precomputed)
        other_logits = logits.index_fill(1, columns, -torch.inf)
        return self.compete(torch.cat([logits[:, columns], other_logits], dim=1))[:, : len(columns)]

    def compute_closeness(
        self, features: Tensor, unseen_vectors: Tensor, unseen: UnseenClasses
    ) -> Tensor:
        """Return equation 4 as [R, U], mixed by equation 8.

        It is the cosine to each class's predicted mean, within the span of the seen means.
        """
        norms = (features @ unseen.seen_span).norm(dim=1, keepdim=True)
        closeness = (features @ unseen.directions / norms.clamp(min=1e-6)).clamp(-1, 1)
        if self.config.alignment == 0:
            return closeness
        direct_similarity = cosine(features, unseen_vectors) / self.mean_alignment
        return closeness.lerp(direct_similarity, self.config.alignment).clamp(-1, 1)

    def _compute_typicality(self, features: Tensor) -> Tensor:
        """Return equation 5 as [R, S]. Its mean over a class's ground-truth boxes is 1."""
        return cosine(features @ self.whitening, self.whitened_means) / self.mean_typicality

    def _compute_logits(
        self, features: Tensor, unseen_vectors: Tensor, unseen: UnseenClasses
    ) -> Tensor:
        """Return equation 6 as [R, S + U + 1], before the temperature. The background is last."""
        log_probabilities = self.classifier(features).log_softmax(dim=1)[:, :-1]
        seen_logits = self._compute_typicality(features) + _CLASSIFIER_WEIGHT * log_probabilities
        closeness = self.compute_closeness(features, unseen_vectors, unseen)
        unseen_logits = closeness + self.config.unseen_bias
        if self.config.unlabeled:  # equation 7
            typicality = l2_normalize(features @ self.whitening) @ unseen.prototypes.T
            unseen_logits = unseen_logits.lerp(typicality, unseen.prototype_weights)
        logits = torch.cat([seen_logits, unseen_logits], dim=1)
        return _LOGIT_SCALE * functional.pad(logits, (0, 1), value=_BACKGROUND_LOGIT)

    def _score_independently(self, features: Tensor, unseen_vectors: Tensor) -> Tensor:
        """Return equations 9 and 10 as [R, S + U]."""
        config = self.config
        typicality = self._compute_typicality(features)
        seen_scores = self.classifier(features).softmax(dim=1)[:, :-1]
        if config.damp_atypical:
            seen_scores *= ((typicality - _DAMPING_THRESHOLD) / _DAMPING_TEMPERATURE).sigmoid()
        closeness = self.compute_closeness(features, unseen_vectors, self.candidates.precomputed)
        unseen_scores = self.compete(closeness) * ((1 + closeness) / 2) ** config.closeness_power
        if config.gate is not None:
            max_typicality = typicality.amax(dim=1, keepdim=True)
            unseen_scores *= ((config.gate - max_typicality) / _GATE_TEMPERATURE).sigmoid()
        return torch.cat([seen_scores, unseen_scores], dim=1)

    def _assign_to_unseen_classes(self, proposals: WeightedProposals) -> Tensor:
        unseen_vectors = self.task.unseen
        seen_indices = torch.full_like(self.prototype_weights, -1, dtype=torch.int64)
        unseen = self.precompute_classes(unseen_vectors, seen_indices)
        logits = self._compute_logits(proposals.features, unseen_vectors, unseen)
        scores = (logits / _SELF_TRAINING_TEMPERATURE).softmax(dim=1)
        return proposals.assign_to_classes(scores[:, len(self.task.seen) : -1])

    def _find_prototypes(self, unseen_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the prototype and its weight for each vector that is one of `task.unseen`."""
        if not self.config.unlabeled:
            return unseen_vectors.new_empty(0), unseen_vectors.new_empty(0)
        similarities, indices = cosine(unseen_vectors, self.task.unseen).max(dim=1)
        is_same_vector = similarities > 1 - 1e-4
        return self.prototypes[indices], self.prototype_weights[indices] * is_same_vector

    def _compute_moments(
        self, objects: Iterable[tuple[Regions, Tensor]], box_counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the class means [S, D] and the class-balanced second moment [D, D], in fp64."""
        seen_count = len(self.task.seen)
        feature_dim = self.task.feature_width
        class_means = self.gram.new_zeros(seen_count, feature_dim, dtype=torch.float64)
        second_moment = class_means.new_zeros(feature_dim, feature_dim)
        for regions, labels in objects:
            weighted_features = regions.features / box_counts[labels, None]
            class_means += functional.one_hot(labels, seen_count).T.float() @ weighted_features
            second_moment += weighted_features.T @ regions.features / seen_count
        return class_means, second_moment

    def _fit_mean_typicality(
        self, objects: Iterable[tuple[Regions, Tensor]], box_counts: Tensor
    ) -> None:
        self.mean_typicality.fill_(1)  # so that `_compute_typicality` returns plain cosines
        typicality_sums = torch.zeros_like(self.mean_typicality)
        for regions, labels in objects:
            one_hot = functional.one_hot(labels, len(self.task.seen))
            typicality_sums += (self._compute_typicality(regions.features) * one_hot).sum(dim=0)
        self.mean_typicality.copy_((typicality_sums / box_counts).clamp(min=0.01))

    def _balance_embedding_types(self, class_vectors: Tensor) -> Tensor:
        """Center `class_vectors` and give each embedding type an equal part of the variance.

        The statistics are those of the seen classes, whose total variance becomes 1.
        """
        task = self.task
        seen_count = len(task.seen)
        vectors_per_type = task.split_embedding_types(torch.cat([task.seen, class_vectors]))
        balanced_vectors = []
        for vectors, shape in zip(vectors_per_type, task.embedding_shapes, strict=True):
            if len(shape) > 1:  # a description: pool its words
                vectors = l2_normalize(vectors.unflatten(1, shape).sum(dim=1))
            centered = vectors - vectors[:seen_count].mean(dim=0)
            variance = centered[:seen_count].square().sum(dim=1).mean()
            scale = (variance * len(vectors_per_type)).clamp(min=1e-12).sqrt()
            balanced_vectors.append(centered[seen_count:] / scale)
        return torch.cat(balanced_vectors, dim=1)


def _decompose_within_class_covariance(
    class_means: Tensor, second_moment: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues [K] and eigenvectors [D, K] of equation 1.

    The covariance is restricted to the K principal components of `second_moment`.
    """
    components = torch.linalg.eigh(second_moment).eigenvectors[:, -_MAX_COMPONENT_COUNT:]
    covariance = second_moment - class_means.T @ class_means / len(class_means)
    variances, rotation = torch.linalg.eigh(components.T @ covariance @ components)
    return variances, components @ rotation
