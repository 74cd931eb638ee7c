"""The cache through which a backbone encodes an image only once."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.builders import create_noise_image, limit_file_size
from tests.pretrained import write_tiny_dinov2
from zsd.config.regions import BackboneConfig
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import ComputeDevice
from zsd.utils import array_cache
from zsd.utils.array_cache import ArrayCache

CPU = ComputeDevice(torch.device("cpu"), torch.float32)
IMAGES = [create_noise_image(seed) for seed in range(3)]
ARRAY = np.zeros(10_000, np.uint8)


@pytest.fixture(autouse=True)
def ignore_free_disk_space(monkeypatch):
    monkeypatch.setattr(array_cache, "_MIN_FREE_BYTES", 0)


@pytest.fixture
def config(tiny_backbone):
    return BackboneConfig("dinov2", str(tiny_backbone), 56, "label_free")


@pytest.fixture
def encode_images(tmp_path):
    def encode_images(config, images, max_bytes=10**9):
        """Return the feature maps, and how many images the encoders computed."""
        backbone = FrozenBackbone(config, CPU)
        backbone.enable_cache(tmp_path / "cache", max_bytes)
        batch_sizes = []
        for encoder in backbone.encoders:
            encoder.network.register_forward_hook(
                lambda _, __, outputs: batch_sizes.append(len(outputs[0]))
            )
        return torch.stack([maps.region_maps[-1] for maps in backbone(images)]), sum(batch_sizes)

    return encode_images


def test_only_new_pixels_are_encoded_and_the_maps_are_unchanged(config, encode_images):
    assert encode_images(config, IMAGES[1:])[1] == 2
    feature_maps, computed_count = encode_images(config, [image.copy() for image in IMAGES])
    assert computed_count == 1
    expected = torch.stack([maps.region_maps[-1] for maps in FrozenBackbone(config, CPU)(IMAGES)])
    assert torch.allclose(feature_maps, expected, atol=1e-2)
    assert encode_images(config, IMAGES)[1] == 0


def test_other_weights_or_preprocessing_miss(config, encode_images, tmp_path):
    other = replace(config, weights=str(write_tiny_dinov2(tmp_path / "other", layer_count=2)))
    for changed in (config, replace(config, size=70), replace(other, layers=1), other):
        assert encode_images(changed, IMAGES)[1] == 3


def test_subset_of_cached_layers_hits(config, encode_images, tmp_path):
    config = replace(config, weights=str(write_tiny_dinov2(tmp_path / "other", layer_count=2)))
    encode_images(config, IMAGES)
    assert encode_images(replace(config, layers=1), IMAGES)[1] == 0


def test_locator_reuses_the_maps_of_the_same_backbone(config, encode_images):
    encode_images(config, IMAGES)
    assert encode_images(replace(config, size=28, locator=config), IMAGES)[1] == 3


def test_truncated_entry_is_recomputed(config, encode_images, tmp_path):
    expected, _ = encode_images(config, IMAGES[:1])
    (path,) = (tmp_path / "cache").rglob("*.npy")
    path.write_bytes(path.read_bytes()[:-9])
    feature_maps, computed_count = encode_images(config, IMAGES[:1])
    assert computed_count == 1
    assert torch.equal(feature_maps, expected)


def test_images_past_the_budget_are_recomputed(config, encode_images):
    map_bytes = 4 * 4 * 32 * 2
    expected, _ = encode_images(config, IMAGES, max_bytes=round(2.5 * map_bytes))
    feature_maps, computed_count = encode_images(config, IMAGES, max_bytes=round(2.5 * map_bytes))
    assert computed_count == 1
    assert torch.allclose(feature_maps, expected, atol=1e-2)


def test_least_recently_opened_namespace_is_evicted(tmp_path):
    for namespace in ("first", "second"):
        ArrayCache(tmp_path, 25_000, [namespace]).save(namespace, "key", ARRAY)
        os.utime(tmp_path / namespace, (0, len(namespace)))
    ArrayCache(tmp_path, 25_000, ["first"])
    ArrayCache(tmp_path, 25_000, ["third"]).save("third", "key", ARRAY)
    assert {path.parent.name for path in tmp_path.rglob("*.npy")} == {"first", "third"}


def test_full_disk_is_not_an_error_and_leaves_no_partial_file(tmp_path):
    with limit_file_size(1000):
        ArrayCache(tmp_path, 10**6, ["maps"]).save("maps", "key", ARRAY)
    assert list((tmp_path / "maps").iterdir()) == []
