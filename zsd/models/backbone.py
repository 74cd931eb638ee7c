"""The frozen backbone of the cached regime: images to feature maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from zsd.config.regions import BackboneConfig
from zsd.data.image_dataset import LazyImage
from zsd.models.device import ComputeDevice
from zsd.models.frozen_encoder import FrozenEncoder
from zsd.utils.array_cache import ArrayCache
from zsd.utils.hashing import compute_hash

_PROBE_GRID_SIZE = 7


@dataclass(frozen=True)
class ProposalInputs:
    """What a proposal network reads of one image, or of a batch of one input size."""

    pixels: Tensor  # [..., H, W, 3] uint8, as the first encoder got them
    proposal_maps: list[Tensor]  # [..., h, w, D] each, in fp16 and in the order of their layers

    def flip_horizontally(self) -> "ProposalInputs":
        """A flipped feature map approximates that of the flipped image."""
        proposal_maps = [feature_map.flip(-2) for feature_map in self.proposal_maps]
        return ProposalInputs(self.pixels.flip(-2), proposal_maps)


@dataclass(frozen=True)
class FeatureMaps(ProposalInputs):
    """The backbone's input and outputs for one image."""

    region_maps: list[Tensor]  # [h, w, D] each, in fp16, which region features are pooled from

    def get_shapes(self) -> tuple[torch.Size, ...]:
        """Return a key that is equal for the images that can be batched."""
        return self.pixels.shape, self.region_maps[-1].shape


def stack_images(images: Sequence[ProposalInputs], device: torch.device) -> ProposalInputs:
    """Batch `images`, which have one input size, on `device`."""

    def stack_tensors(tensors: Sequence[Tensor]) -> Tensor:
        return torch.stack([tensor.to(device, non_blocking=True) for tensor in tensors])

    levels = zip(*(image.proposal_maps for image in images), strict=True)
    pixels = stack_tensors([image.pixels for image in images])
    return ProposalInputs(pixels, list(map(stack_tensors, levels)))


class FrozenBackbone:
    """One encoder, or a locator for the proposals and an encoder for the region features.

    With `optimize=False` the encoders skip their inference optimizations, for the benchmarks.
    `clamp_layers` is for stored models, whose `layers` can exceed those of their weights.
    """

    def __init__(
        self,
        config: BackboneConfig,
        compute_device: ComputeDevice,
        resolution: float = 1.0,
        optimize: bool = True,
        clamp_layers: bool = False,
    ) -> None:
        self.config = config
        self.compute_device = compute_device
        self.encoders = [
            FrozenEncoder(encoder, compute_device, resolution, optimize, clamp_layers)
            for encoder in config.encoders
        ]
        self.proposal_encoder = self.encoders[0]
        self.region_encoder = self.encoders[-1]
        if config.locator:
            self.proposal_encoder.layers = self.proposal_encoder.proposal_layers
            self.region_encoder.layers = self.region_encoder.region_layers

    def __call__(self, images: Sequence[Image.Image]) -> list[FeatureMaps]:
        pixels = [list(map(encoder.resize_image, images)) for encoder in self.encoders]
        outputs = list(map(FrozenEncoder.encode_images, self.encoders, pixels))
        return [
            FeatureMaps(
                torch.from_numpy(pixels[0][index]),
                [outputs[0][index][layer] for layer in self.proposal_encoder.proposal_layers],
                [outputs[-1][index][layer] for layer in self.region_encoder.region_layers],
            )
            for index in range(len(images))
        ]

    @property
    def weights_sha256(self) -> str:
        return " ".join(encoder.weights_hash for encoder in self.encoders)

    @cached_property
    def region_feature_dim(self) -> int:
        encoder = self.region_encoder
        size = encoder.image_size
        if encoder.keeps_aspect_ratio:  # then it accepts any size
            size = min(size, _PROBE_GRID_SIZE * encoder.stride)
        with torch.inference_mode():
            pixels = np.zeros((1, size, size, 3), np.uint8)
            feature_maps = encoder.network.forward(pixels, encoder.region_layers)
        return sum(feature_map.shape[-1] for feature_map in feature_maps)

    def enable_cache(self, directory: Path, max_bytes: int) -> None:
        """Reuse each encoder's feature maps of any pixels that it has encoded before."""
        if max_bytes == 0:
            return
        cache = ArrayCache(directory, max_bytes, self._list_layer_hashes())
        for encoder in self.encoders:
            encoder.cache = cache

    def compute_hash(self) -> str:
        """Return a hash of everything that determines the feature maps."""
        return compute_hash(self._list_layer_hashes(), self.config)

    def _list_layer_hashes(self) -> list[str]:
        return [
            encoder.compute_layer_hash(layer)
            for encoder in self.encoders
            for layer in encoder.layers
        ]


@dataclass(frozen=True)
class FeatureMapSource:
    """Returns an image's stored feature maps if there are any, and runs the backbone otherwise."""

    backbone: FrozenBackbone
    stored_maps: Mapping[str, FeatureMaps] = field(default_factory=dict)  # by the image's hash

    def get_feature_maps(self, images: Sequence[LazyImage]) -> list[FeatureMaps]:
        missing = [image.load() for image in images if image.content_hash not in self.stored_maps]
        computed_maps = iter(self.backbone(missing) if missing else ())
        return [self.stored_maps.get(image.content_hash) or next(computed_maps) for image in images]
