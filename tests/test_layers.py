"""zsd's transformer blocks and operator wrappers, against transformers and torchvision."""

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from transformers import Dinov2Model

from tests.pretrained import write_tiny_dinov2
from zsd.layers.torchvision_ops import apply_nms, apply_roi_align
from zsd.models.vit_encoders import Dinov2Encoder
from zsd.utils.errors import InputError


@pytest.mark.parametrize("settings", [{}, {"use_swiglu_ffn": True}, {"qkv_bias": False}])
@torch.no_grad()
def test_dinov2_encoder_matches_transformers(tmp_path, settings):
    model = Dinov2Model.from_pretrained(write_tiny_dinov2(tmp_path, 2, **settings))
    for parameter in model.parameters():  # biases and layer scales start as constants
        parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(tmp_path / "perturbed")
    pixels = torch.randn(2, 3, 42, 70)
    expected = model(pixels).last_hidden_state[:, 1:].unflatten(1, (3, 5))
    (actual,) = Dinov2Encoder(tmp_path / "perturbed")(pixels, [2])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def remove_tensor(directory):
    tensors = load_file(directory / "model.safetensors")
    del tensors["layernorm.weight"]
    save_file({name: item.clone() for name, item in tensors.items()}, directory / "other")
    (directory / "other").replace(directory / "model.safetensors")


def truncate_weights(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-9])


def remove_config(directory):
    (directory / "config.json").unlink()


@pytest.mark.parametrize(
    ("corrupt_directory", "message"),
    [
        (remove_tensor, "it lacks layernorm.weight"),
        (truncate_weights, "not a safetensors file"),
        (remove_config, "has no config.json"),
    ],
)
def test_corrupt_checkpoint_is_rejected(tmp_path, corrupt_directory, message):
    corrupt_directory(write_tiny_dinov2(tmp_path))
    with pytest.raises(InputError, match=message):
        Dinov2Encoder(tmp_path)


def test_operators_match_torchvision():
    generator = torch.Generator().manual_seed(0)
    corners, sizes = 6 * torch.rand(2, 2, 30, 2, generator=generator)
    boxes = torch.cat([corners, corners + 1.5 * sizes], dim=2) - 2  # some cross each border
    scores = torch.rand(30, generator=generator)
    maps = torch.rand(2, 3, 8, 9, generator=generator)
    assert torch.equal(apply_nms(boxes[0], scores, 0.3), torchvision.ops.nms(boxes[0], scores, 0.3))
    expected = torchvision.ops.roi_align(maps, list(boxes), 4, sampling_ratio=2, aligned=True)
    torch.testing.assert_close(apply_roi_align(maps, boxes, 4), expected)
