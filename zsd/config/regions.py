"""The sections of params.yaml that define the regions of the cached regime."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

import msgspec

from zsd.utils.schema import FRACTION, NON_NEGATIVE, POSITIVE, POSITIVE_FRACTION

Track = Literal["imagenet", "label_free", "open_vocabulary"]
"""The supervision with which a backbone was pretrained."""

LayerNumber = Annotated[int, POSITIVE]  # counted from 1

TORCHVISION_RESNETS = ("resnet18", "resnet50", "resnet101")


@dataclass(frozen=True)
class EncoderConfig:
    """One pretrained image encoder."""

    architecture: str  # a timm model name, or a transformers `model_type`
    weights: str  # a hub name, with an optional @REVISION, or a directory
    size: Annotated[int, POSITIVE]  # images are resized to about size x size pixels in area
    # The blocks or stages that region features are pooled from; by default the last.
    layers: LayerNumber | list[LayerNumber] | None = field(default=None, kw_only=True)
    # Those that the proposal network reads; by default they follow from `layers`.
    proposal_layers: list[LayerNumber] = field(default_factory=list, kw_only=True)
    keep_aspect_ratio: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class BackboneConfig(EncoderConfig):
    """An entry under `backbones`."""

    track: Track
    locator: EncoderConfig | None = None  # a second encoder, whose feature map gives the proposals
    # A region's feature is its mean, less this times the mean of the margin around it.
    surround_weight: Annotated[float, FRACTION] = 0.0

    @property
    def encoders(self) -> list[EncoderConfig]:
        """The encoders in the order of their channels in the feature map."""
        return [self.locator, self] if self.locator else [self]


@dataclass(frozen=True)
class ProposalConfig:
    """The `propose` section."""

    per_image: Annotated[int, POSITIVE] = 100
    nms: Annotated[float, POSITIVE_FRACTION] = 0.7
    channels: Annotated[int, msgspec.Meta(ge=2)] = 96  # of the coarse level; the fine has half
    epochs: Annotated[int, POSITIVE] = 4
    lr: Annotated[float, POSITIVE] = 1.2e-3
    background_weight: Annotated[float, POSITIVE] = 1.0  # relative to all objects together
    balance: Annotated[float, FRACTION] = 0.2  # 0 weights boxes equally, and 1 classes
    max_images: Annotated[int, POSITIVE] = 8000

    def limit_epochs(self, max_epochs: int) -> Self:
        return replace(self, epochs=min(self.epochs, max_epochs))


@dataclass(frozen=True)
class FeatureConfig:
    """The `features` section."""

    core: Annotated[float, POSITIVE_FRACTION] = 1.0  # the central fraction of a box that is pooled
    context_grid: Annotated[int, POSITIVE] = 3


@dataclass(frozen=True)
class FoldConfig:
    """The `folds` section."""

    count: Annotated[int, NON_NEGATIVE] = 3
    # The maximum number of validation images with held-out objects, and of those without.
    images: Annotated[int, POSITIVE] = 200
    epochs: Annotated[int, POSITIVE] = 2  # the limit on `propose.epochs` for a fold's network


@dataclass(frozen=True)
class CacheConfig:
    """The `cache` section: the disk budget of the feature map cache. It affects no result."""

    gigabytes: Annotated[float, NON_NEGATIVE] = 20.0  # 0 disables the cache

    @property
    def max_bytes(self) -> int:
        return round(self.gigabytes * 10**9)
