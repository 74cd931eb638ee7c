"""Resuming an interrupted pass over a dataset's images."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.builders import create_annotations, create_noise_image
from tests.pretrained import write_tiny_dinov2
from tests.toy import CPU
from zsd import InputError
from zsd.config.regions import BackboneConfig
from zsd.data.image_dataset import ImageDataset
from zsd.data.manifest import Manifest
from zsd.engine.feature_map_store import open_feature_maps, write_feature_maps
from zsd.models.backbone import FrozenBackbone
from zsd.utils import array_store
from zsd.utils.hashing import hash_file

ANNOTATIONS = create_annotations(["cat"], [], image_count=6)


@pytest.fixture
def write_maps(tiny_backbone, tmp_path):
    """A function that writes feature maps to a subdirectory of `tmp_path`, and returns the file."""
    image_records = {}
    for seed, file in enumerate(ANNOTATIONS.image_files):
        create_noise_image(seed).save(tmp_path / file)
        image_records[file] = (hash_file(tmp_path / file), 100, 100)
    manifest = Manifest({}, image_records)
    backbone = FrozenBackbone(BackboneConfig("dinov2", str(tiny_backbone), 56, "label_free"), CPU)

    def write_to_subdirectory(name, annotations=ANNOTATIONS):
        dataset = ImageDataset.from_manifest(annotations, manifest, tmp_path)
        write_feature_maps(backbone, dataset, tmp_path / name)
        return tmp_path / name / "maps.npy"

    return write_to_subdirectory


@pytest.fixture
def interrupted_path(write_maps, tmp_path, monkeypatch):
    """The file of a pass that failed because the fifth image was temporarily missing."""
    monkeypatch.setattr(array_store, "_CHECKPOINT_SECONDS", 0)
    moved_path = (tmp_path / "5.jpg").rename(tmp_path / "moved.jpg")
    with pytest.raises(FileNotFoundError):
        write_maps("interrupted")
    moved_path.rename(tmp_path / "5.jpg")
    return tmp_path / "interrupted" / "maps.npy"


def test_interrupted_pass_resumes_to_same_bytes(write_maps, interrupted_path, tmp_path):
    expected = write_maps("complete").read_bytes()
    (tmp_path / "1.jpg").unlink()  # a completed image must not be read again
    with interrupted_path.open("ab") as file:
        file.write(b"a partial batch")
    write_maps("interrupted")
    assert interrupted_path.read_bytes() == expected


def test_pass_over_other_images_is_not_resumed(write_maps, interrupted_path):
    expected = array_store.open_array(write_maps("complete")).reshape(6, -1)[::-1].flatten()
    write_maps("interrupted", replace(ANNOTATIONS, image_files=ANNOTATIONS.image_files[::-1]))
    assert np.array_equal(array_store.open_array(interrupted_path), expected)


def test_truncated_cache_is_rejected(write_maps):
    path = write_maps("complete")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"maps\.npy: corrupt or truncated"):
        open_feature_maps(path.parent)


@pytest.mark.parametrize("layers", [2, [1, 2]])
@pytest.mark.parametrize("proposal_layers", [[1], [2], [1, 2]])
def test_stored_maps_of_mixed_aspect_ratios_equal_computed_maps(tmp_path, proposal_layers, layers):
    weights = str(write_tiny_dinov2(tmp_path / "weights", layer_count=2))
    config = BackboneConfig(
        "dinov2", weights, 56, "label_free", layers=layers, proposal_layers=proposal_layers
    )
    backbone = FrozenBackbone(config, CPU)
    images = [create_noise_image(seed).resize((60 + 30 * seed, 100)) for seed in range(6)]
    write_feature_maps(
        backbone, ImageDataset(ANNOTATIONS, list("abcdef"), images.__getitem__), tmp_path / "maps"
    )
    for image, actual in zip(images, open_feature_maps(tmp_path / "maps"), strict=True):
        (expected,) = backbone([image])
        torch.testing.assert_close(vars(actual), vars(expected))
