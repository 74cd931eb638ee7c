"""Backbones from timm and transformers, and finding their weights."""

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from tests.builders import create_noise_image, write_file
from zsd import InputError
from zsd.config.regions import BackboneConfig
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import ComputeDevice
from zsd.utils.hub import resolve_model_directory

CPU = ComputeDevice(torch.device("cpu"), torch.float32)
TINY_VIT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}
PIXEL_MEAN = [0.1, 0.2, 0.3]
PIXEL_STD = [0.4, 0.5, 0.6]


def load_backbone(architecture, directory, size, layers=None):
    """Return a function from images of one size to their stacked region maps."""
    config = BackboneConfig(architecture, str(directory), size, "imagenet", layers=layers)
    backbone = FrozenBackbone(config, CPU)
    return lambda images: torch.stack([maps.region_maps[-1] for maps in backbone(images)])


def create_input(size):
    image = create_noise_image(0).resize((size, size))
    pixels = (np.array(image) / 255 - PIXEL_MEAN) / PIXEL_STD
    return image, torch.tensor(pixels).float().permute(2, 0, 1)[None]


def write_timm_model(architecture, directory):
    torch.manual_seed(0)
    model = timm.create_model(architecture).eval().requires_grad_(False)
    save_file(model.state_dict(), directory / "model.safetensors")
    preprocessing = {"mean": PIXEL_MEAN, "std": PIXEL_STD}
    config = {"architecture": architecture, "pretrained_cfg": preprocessing}
    write_file(directory / "config.json", config)
    return model


def write_transformers_model(config, directory):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    model.save_pretrained(directory)
    preprocessing = {"image_mean": PIXEL_MEAN, "image_std": PIXEL_STD}
    write_file(directory / "preprocessor_config.json", preprocessing)
    return model


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert (actual.float() - expected).norm() / expected.norm() < 2e-3


def test_timm_convolutional_network_returns_its_last_stage(tmp_path):
    model = write_timm_model("convnext_atto", tmp_path)
    image, pixels = create_input(96)
    actual = load_backbone("convnext_atto", tmp_path, 96)([image])
    assert_close(actual, model.forward_features(pixels).permute(0, 2, 3, 1))
    assert load_backbone("convnext_atto", tmp_path, 96, layers=3)([image]).shape == (1, 6, 6, 160)


def test_timm_transformer_runs_at_another_size_than_it_was_trained_at(tmp_path):
    model = write_timm_model("test_vit", tmp_path)
    model.set_input_size(img_size=(64, 64))
    image, pixels = create_input(64)
    expected = model.forward_features(pixels)[:, 1:].unflatten(1, (4, 4))
    assert_close(load_backbone("test_vit", tmp_path, 64)([image]), expected)


def test_timm_transformer_keeps_the_aspect_ratio(tmp_path):
    write_timm_model("test_vit", tmp_path)
    image = create_noise_image(0).resize((200, 100))
    assert load_backbone("test_vit", tmp_path, 64)([image]).shape[1:3] == (3, 6)


def test_model_that_only_accepts_squares_gets_squares(tmp_path):
    config = transformers.ViTConfig(**TINY_VIT, patch_size=8)
    write_transformers_model(config, tmp_path)
    image = create_noise_image(0).resize((200, 100))
    assert load_backbone("vit", tmp_path, 32)([image]).shape[1:3] == (3, 6)
    write_timm_model("mixer_s32_224", tmp_path)
    assert load_backbone("mixer_s32_224", tmp_path, 224)([image]).shape[1:3] == (7, 7)


def test_register_tokens_are_used_and_then_dropped(tmp_path):
    config = transformers.Dinov2WithRegistersConfig(**TINY_VIT, patch_size=8)
    model = write_transformers_model(config, tmp_path)
    image, pixels = create_input(48)
    expected = model(pixels).last_hidden_state[:, 5:].unflatten(1, (6, 6))
    assert_close(load_backbone("dinov2_with_registers", tmp_path, 48)([image]), expected)
    with pytest.raises(InputError, match="Set `architecture: dinov2_with_registers`"):
        load_backbone("dinov2", tmp_path, 48)


def test_transformers_convolutional_network_returns_its_last_stage(tmp_path):
    config = transformers.ConvNextConfig(hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1])
    model = write_transformers_model(config, tmp_path)
    image, pixels = create_input(64)
    expected = model(pixels).last_hidden_state.permute(0, 2, 3, 1)
    assert_close(load_backbone("convnext", tmp_path, 64)([image]), expected)


def test_model_whose_tokens_are_not_a_grid_is_rejected(tmp_path):
    write_transformers_model(transformers.ViTMAEConfig(**TINY_VIT, patch_size=8), tmp_path)
    with pytest.raises(InputError, match="not a grid"):
        load_backbone("vit_mae", tmp_path, 32)


@pytest.mark.parametrize(
    ("architecture", "layers", "message"),
    [
        ("resnet18", None, "not the weights of a resnet18"),
        ("convnext_atto", None, "not the weights of a convnext_atto"),
        ("convnext_tny", None, "Did you mean 'convnext_tiny'"),
        ("test_vit", 99, "layer 99 is requested, but test_vit has 6"),
    ],
)
def test_mismatched_weights_without_a_config_are_rejected(tmp_path, architecture, layers, message):
    write_timm_model("test_vit", tmp_path)
    (tmp_path / "config.json").unlink()
    with pytest.raises(InputError, match=message):
        load_backbone(architecture, tmp_path, 64, layers)


@pytest.fixture
def hub_requests(tmp_path, monkeypatch):
    """A hub whose cached snapshot has only the weights. Holds each downloaded revision."""
    write_file(tmp_path / "model.safetensors", "")
    revisions = []

    def download_snapshot(name, revision, allow_patterns, local_files_only=False):
        if not local_files_only:
            revisions.append(revision)
            write_file(tmp_path / "tokenizer.json", "{}")
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return revisions


def test_cached_snapshot_is_completed_only_if_it_lacks_a_required_file(hub_requests):
    resolve_model_directory("some/model@abc")
    assert hub_requests == []
    for _ in range(2):
        resolve_model_directory("some/model@abc", ["tokenizer.json"])
    assert hub_requests == ["abc"]


def test_cached_commit_is_found_without_the_client(hub_requests, tmp_path):
    snapshot = tmp_path / "hub/models--some--model/snapshots/abc"
    write_file(snapshot / "model.safetensors", "")
    assert resolve_model_directory("some/model@abc") == snapshot
    assert resolve_model_directory("some/model@abc", ["tokenizer.json"]) != snapshot


def test_default_model_is_pinned_to_a_commit(hub_requests):
    resolve_model_directory("facebook/dinov2-small", ["tokenizer.json"])
    assert len(hub_requests[0]) == 40


def test_hub_timeout_is_limited_to_what_a_selector_accepts(hub_requests, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    resolve_model_directory("some/model", ["tokenizer.json"])
    assert 1000 * huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31
