"""The `tune`, `train` and `evaluate` sections of params.yaml."""

from dataclasses import dataclass, field
from typing import Annotated

from zsd.utils.schema import NON_NEGATIVE, POSITIVE, POSITIVE_FRACTION

PositiveFloat = Annotated[float, POSITIVE]


@dataclass(frozen=True)
class TuneConfig:
    """The `tune` section: the model selection budget and the values that every method tries."""

    trials: Annotated[int, POSITIVE] = 3
    # Tried by each method whose entry sets no `lr` and lists no other hyper-parameter.
    lr: list[PositiveFloat] = field(default_factory=list)
    temperature: list[PositiveFloat | None] = field(default_factory=lambda: [0.1])
    objectness_power: list[PositiveFloat] = field(default_factory=lambda: [2.0])
    seen_temperature: list[PositiveFloat | None] = field(default_factory=lambda: [0.1])
    seen_weight: list[PositiveFloat] = field(default_factory=lambda: [1.0])


@dataclass(frozen=True)
class TrainConfig:
    """The `train` section: how a method trains on cached regions."""

    seeds: Annotated[int, POSITIVE] = 3
    epochs: Annotated[float, NON_NEGATIVE] = 2.0
    images: Annotated[int, POSITIVE] = 32  # per batch; each gives its ground-truth boxes
    foreground: Annotated[int, NON_NEGATIVE] = 4  # proposals per image, at most
    background: Annotated[int, NON_NEGATIVE] = 4  # proposals per image, at most
    balance: Annotated[float, NON_NEGATIVE] = 1.0  # 0 samples images uniformly, 1 classes


@dataclass(frozen=True)
class PostprocessConfig:
    """The `evaluate` section: how scored boxes become detections."""

    per_image: Annotated[int, POSITIVE] = 100  # over all classes
    nms: Annotated[float, POSITIVE_FRACTION] = 0.4
