"""One pretrained encoder of a backbone: resizing images, and encoding them through the cache."""

import math
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from zsd.config.regions import EncoderConfig
from zsd.layers import transformer
from zsd.models import encoders, preprocessing_encoder
from zsd.models.batching import map_in_groups
from zsd.models.device import ComputeDevice
from zsd.models.encoder_loading import load_encoder
from zsd.models.preprocessing_encoder import PreprocessingEncoder
from zsd.utils.array_cache import ArrayCache
from zsd.utils.errors import InputError
from zsd.utils.files import Array
from zsd.utils.hashing import compute_hash, hash_file, hash_source_code
from zsd.utils.hub import WEIGHTS_FILENAME, read_model_json, resolve_model_directory

_KEY_LIBRARIES = ("torch", "torchvision", "transformers", "timm")
# Aspect ratios are rounded to powers of 2 ** (1 / 5), which fall within 2% of 4:3, 3:2 and 16:9.
_ASPECT_STEPS_PER_OCTAVE = 5
_MAX_ASPECT_RATIO = 4
_PYRAMID_STAGE_COUNT = 3


class FrozenEncoder:
    """`layers` are those that it outputs: its `region_layers`, its `proposal_layers`, or both."""

    def __init__(
        self,
        config: EncoderConfig,
        compute_device: ComputeDevice,
        resolution: float,
        optimize: bool,
        clamp_layers: bool,
    ) -> None:
        self.config = config
        self.compute_device = compute_device
        self.weights_path: Path = resolve_model_directory(config.weights) / WEIGHTS_FILENAME
        encoder = load_encoder(config, self.weights_path.parent)
        requested_layers = np.atleast_1d(config.layers or encoder.layer_count)
        if clamp_layers:
            requested_layers = requested_layers.clip(max=encoder.layer_count)
        self.region_layers: list[int] = np.unique(requested_layers).tolist()
        self.proposal_layers = sorted(set(config.proposal_layers)) or _select_proposal_layers(
            self.region_layers[-1], encoder.is_hierarchical
        )
        self.layers = sorted({*self.region_layers, *self.proposal_layers})
        if self.layers[-1] > encoder.layer_count:
            raise InputError(
                f"{config.weights}: layer {self.layers[-1]} is requested, but "
                f"{config.architecture} has {encoder.layer_count}"
            )
        self.stride = encoder.stride
        self.grid_size = max(1, round(config.size * resolution / self.stride))
        self.image_size = self.grid_size * self.stride
        self.keeps_aspect_ratio = config.keep_aspect_ratio and encoder.accepts_rectangles
        encoder.set_image_size(self.image_size)
        self.network = PreprocessingEncoder(encoder, compute_device, optimize)
        self.cache: ArrayCache | None = None
        # An accelerator runs one batch at a time, while the other threads decode and resize.
        is_cpu = compute_device.device.type == "cpu"
        self._lock: AbstractContextManager[Any] = nullcontext() if is_cpu else threading.Lock()

    @cached_property
    def weights_hash(self) -> str:
        return hash_file(self.weights_path)

    def compute_input_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height to resize to, with about the area of `image_size` squared."""
        aspect_ratio = width / height if self.keeps_aspect_ratio else 1
        aspect_ratio = min(max(aspect_ratio, 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO)
        step = round(math.log2(aspect_ratio) * _ASPECT_STEPS_PER_OCTAVE)
        factor = math.sqrt(2 ** (step / _ASPECT_STEPS_PER_OCTAVE))
        column_count = max(1, round(self.grid_size * factor))
        row_count = max(1, round(self.grid_size / factor))
        return column_count * self.stride, row_count * self.stride

    def resize_image(self, image: Image.Image) -> Array:
        """Return uint8 [H, W, 3]."""
        size = self.compute_input_size(*image.size)
        return np.array(image.resize(size, Image.Resampling.BILINEAR))

    def encode_images(self, resized_images: Sequence[Array]) -> list[dict[int, Tensor]]:
        """Return each image's fp16 feature maps [h, w, D] by layer, on the CPU or the device."""
        cache = self.cache
        if cache is None:
            return map_in_groups(self._encode_batch, resized_images, np.shape)
        keys = [compute_hash(pixels) for pixels in resized_images]
        results = [self._load_feature_maps(cache, key) for key in keys]
        missing_indices = [index for index, result in enumerate(results) if not result]
        missing_images = [resized_images[index] for index in missing_indices]
        computed_results = map_in_groups(self._encode_batch, missing_images, np.shape)
        for index, result in zip(missing_indices, computed_results, strict=True):
            results[index] = result
            for layer, feature_map in result.items():
                cache.save(self.compute_layer_hash(layer), keys[index], feature_map.cpu().numpy())
        return results

    def compute_layer_hash(self, layer: int) -> str:
        """Return a hash of everything but the pixels that determines a feature map of `layer`."""
        return compute_hash(self._network_hash, layer)

    @cached_property
    def _network_hash(self) -> str:
        network = self.network
        encoder_module = sys.modules[type(network.encoder).__module__]
        return compute_hash(
            self.weights_hash,
            read_model_json(self.weights_path.parent, "config.json"),
            self.config.architecture,
            [self.image_size, network.pixel_mean.tolist(), network.pixel_std.tolist()],
            self.compute_device.description,
            hash_source_code(encoders, encoder_module, preprocessing_encoder, transformer),
            [version(name) for name in _KEY_LIBRARIES],
        )

    def _load_feature_maps(self, cache: ArrayCache, key: str) -> dict[int, Tensor]:
        """Return nothing unless `cache` has every layer."""
        feature_maps = {}
        for layer in self.layers:
            array = cache.load(self.compute_layer_hash(layer), key)
            if array is None:
                return {}
            feature_maps[layer] = torch.from_numpy(array)
        return feature_maps

    def _encode_batch(self, resized_images: Sequence[Array]) -> list[dict[int, Tensor]]:
        batch = np.stack(resized_images)
        with self._lock:
            try:
                feature_maps = self.network(batch, self.layers)
            except (AssertionError, ValueError) as error:  # how the libraries reject an input size
                raise InputError(
                    f"{self.config.weights}: cannot run at size {self.image_size} ({error})"
                ) from None
        if not all(feature_map.isfinite().all() for feature_map in feature_maps):
            raise InputError(
                f"{self.config.weights}: its features overflow fp16; set other `layers`"
            )
        return [
            dict(zip(self.layers, maps, strict=True)) for maps in zip(*feature_maps, strict=True)
        ]


def _select_proposal_layers(last_layer: int, is_hierarchical: bool) -> list[int]:
    """Return the last three stages up to `last_layer`, or the middle block and the last."""
    if is_hierarchical:
        return list(range(1, last_layer + 1))[-_PYRAMID_STAGE_COUNT:]
    return sorted({math.ceil(last_layer / 2), last_layer})
