"""The interface between a method and the benchmark."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import torch
from torch import Tensor, nn

from zsd.config.methods import ScoreCompetition
from zsd.methods.shared.layers import cosine
from zsd.methods.shared.regions import Regions
from zsd.utils.schema import NON_NEGATIVE, POSITIVE

__all__ = ["Calibration", "CandidateClasses", "Config", "Method", "Regions", "Task"]


@dataclass(frozen=True)
class Calibration:
    """How similarities become scores. Changing it needs no training."""

    temperature: float | None  # of the softmax in `Method.compete`; 0 or None for none
    objectness_power: float  # the exponent of the proposal's score
    seen_temperature: float | None  # replaces `temperature` if any candidate class is seen
    seen_weight: float  # below 1, moves score from seen to unseen classes


@dataclass(frozen=True)
class Config:
    """The hyper-parameters of every method. A method's own dataclass adds to them."""

    vectors: str = "attributes"  # an embedding type of the dataset, or several joined by "+"
    lr: Annotated[float, POSITIVE] = 1e-3
    weight_decay: Annotated[float, NON_NEGATIVE] = 0.01
    steps: Annotated[int, NON_NEGATIVE] = 200  # or `train.epochs`, if that is longer
    temperature: Annotated[float, NON_NEGATIVE] | None = 0.1
    objectness_power: Annotated[float, NON_NEGATIVE] = 2.0
    seen_temperature: Annotated[float, NON_NEGATIVE] | None = 0.1
    seen_weight: Annotated[float, POSITIVE] = 1.0

    @property
    def calibration(self) -> Calibration:
        return Calibration(
            self.temperature, self.objectness_power, self.seen_temperature, self.seen_weight
        )


@dataclass(frozen=True)
class Task:
    """The dimensions and class vectors from which a method is built.

    Class vectors are L2-normalized and then, if `Method.centers_vectors` is set, centered on the
    mean of the seen ones. Several embedding types are concatenated.
    """

    feature_width: int
    embedding_shapes: list[list[int]]  # of one class's vector, for each embedding type
    seen: Tensor  # [S, d]
    unseen: Tensor  # [U, d]; U is 0 unless the method uses unseen vectors or unlabeled images
    extra: Tensor  # [E, d]; E is 0 unless it sets `uses_extra_classes`
    outside: Tensor  # [V, d] words that name no class; V is 0 unless it sets `uses_outside_words`
    stage_count: int = 1  # above 1 if the network runs a `cascade` and concatenates its features
    map_channels: int = 0  # end to end, of the feature maps from which RoIs are pooled; else 0

    @property
    def vector_width(self) -> int:
        return self.seen.shape[1]

    def split_embedding_types(self, vectors: Tensor) -> tuple[Tensor, ...]:
        """Split `vectors` [C, d] into one flat tensor for each embedding type."""
        sizes = [math.prod(shape) for shape in self.embedding_shapes]
        return vectors.split_with_sizes(sizes, dim=1)


@dataclass(frozen=True)
class CandidateClasses:
    """The C classes that compete at inference."""

    vectors: Tensor  # [C, d]
    seen_indices: Tensor  # [C] each class's index in `Task.seen`, or -1 if it is not seen
    has_seen_class: bool
    precomputed: Any  # the result of `Method.precompute_classes`

    @property
    def is_seen(self) -> Tensor:
        return self.seen_indices >= 0


class Method[C: Config](nn.Module, ABC):
    """A classification head that scores regions against class vectors.

    Labels 0 to S - 1 are the seen classes, S is the background, and extra classes follow it.
    Region features are centered and have norm sqrt(D), so each component has a scale of about 1.
    """

    uses_unseen_vectors: ClassVar[bool] = False
    uses_extra_classes: ClassVar[bool] = False
    uses_outside_words: ClassVar[bool] = False
    # Must be False if the background vector is the mean seen vector, which centering makes zero.
    centers_vectors: ClassVar[bool] = True
    # A proposal is background if its highest IoU with a ground-truth box is in this open interval.
    background_iou_range: ClassVar[tuple[float, float]] = (-1.0, 0.5)
    # End to end, the network computes `Regions.context` only if this is set.
    uses_context: ClassVar[bool] = False
    # End to end, the network pools and regresses each box once per foreground IoU threshold.
    cascade: ClassVar[tuple[float, ...]] = (0.5,)
    # Leaderboards carry a note on the GZSD metrics of a method for which this is not "joint".
    score_competition: ScoreCompetition = "joint"
    adam_betas: ClassVar[tuple[float, float]] = (0.9, 0.999)
    # Attribute name: its key in stored models, for each attribute where the two differ.
    stored_names: ClassVar[dict[str, str]] = {}
    # Raise it when `score` changes. A loaded method has the revision with which it was stored.
    revision = 1

    candidates: CandidateClasses  # available in `score`

    def __init__(self, config: C, task: Task) -> None:
        super().__init__()
        self.config = config
        self.task = task
        self.background = len(task.seen)  # the background label
        self.training_progress = 0.0  # the completed fraction of the training steps
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Create the layers."""

    @abstractmethod
    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return the loss on a batch of seen objects and background."""

    @abstractmethod
    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        """Return scores [R, C] from 0 to 1, for any `class_vectors` [C, d]."""

    def prepare(self, objects: Iterable[tuple[Regions, Tensor]]) -> None:
        """Fit closed-form parameters to every ground-truth box, before the first step."""

    @classmethod
    def uses_unlabeled_images(cls, config: C) -> bool:
        """Return whether it gets `task.unseen` and `fit_unlabeled`, and is ranked separately."""
        return False

    def fit_unlabeled(self, unlabeled: Iterable[Regions], labeled: Iterable[Regions]) -> None:
        """Adapt to the proposals of the `unlabeled` images, after the last training step.

        `labeled` has those of a sample of the training images, which have no unseen object.
        """

    def precompute_classes(self, class_vectors: Tensor, seen_indices: Tensor) -> Any:
        """Compute what depends only on the classes, for `self.candidates.precomputed`."""
        return None

    def refine(self, regions: Regions) -> Tensor:
        """Return the boxes [R, 4] to report."""
        return regions.boxes

    def background_vector(self) -> Tensor | None:
        """Return a learned vector [d] with which the end-to-end RPN scores its anchors."""
        return None

    def fuses_context(self) -> bool:
        """Return whether the end-to-end network adds a feature of the image to each pooled RoI."""
        return False

    def embed_for_plotting(
        self, regions: Regions, class_vectors: Tensor
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """Return the classes and the regions in each joint embedding space, for the t-SNE plot."""
        return {}

    def bind(self, candidates: CandidateClasses, calibration: Calibration) -> Self:
        """Return a view that shares these weights, and whose `score` uses the two arguments."""
        view = copy.copy(self)
        view.candidates = candidates
        view.config = replace(self.config, **vars(calibration))
        return view

    def get_temperature(self) -> float | None:
        """Return the calibrated temperature for `self.candidates`."""
        if self.candidates.has_seen_class:
            return self.config.seen_temperature
        return self.config.temperature

    def compete(self, similarity: Tensor) -> Tensor:
        """Convert similarities to scores by a softmax over classes at the calibrated temperature.

        At None, map similarities from [-1, 1] to [0, 1]. At 0, the papers' scoring, a score is the
        similarity itself, except in a region whose nearest neighbor is the background. That is any
        column after those of the candidates.
        """
        temperature = self.get_temperature()
        if temperature is None:
            return (similarity + 1).clamp(min=0, max=2) / 2
        if temperature == 0:
            is_foreground = similarity.argmax(dim=1, keepdim=True) < len(self.candidates.vectors)
            return similarity.clamp(min=0, max=1) * is_foreground
        return (similarity / temperature).softmax(dim=1)

    def transfer_seen_scores(
        self, seen_scores: Tensor, class_vectors: Tensor, origin: Tensor | float = 0.0
    ) -> Tensor:
        """Keep the scores P_S [R, S] of seen classes, and give the others (P_S W_S^T) W_U.

        `origin` is subtracted from both sets of vectors.
        """
        total_score = seen_scores.sum(dim=1, keepdim=True).clamp(min=1e-30)
        class_similarity = cosine(self.task.seen - origin, class_vectors - origin)
        similarity = seen_scores / total_score @ class_similarity
        transferred_scores = self.compete(similarity) * total_score.clamp(max=1)
        own_scores = seen_scores[:, self.candidates.seen_indices]
        return torch.where(self.candidates.is_seen, own_scores, transferred_scores)


AnyMethod = Method[Any]
