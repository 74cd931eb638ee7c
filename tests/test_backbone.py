"""The frozen backbone, and the precision of matrix products."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from benchmarks.step_inputs import write_untrained_resnet
from tests.builders import create_noise_image
from tests.pretrained import write_tiny_dinov2
from tests.toy import CPU
from zsd import InputError
from zsd.config.regions import BackboneConfig
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import use_onednn_matmul


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("architecture", ["dinov2", "resnet18"])
def test_optimized_backbone_matches_unoptimized_backbone(
    tiny_backbone, tmp_path, architecture, dtype, tolerance
):
    weights_directory = tiny_backbone
    if architecture == "resnet18":
        weights_directory = tmp_path
        torch.manual_seed(0)
        save_file(resnet18().state_dict(), weights_directory / "model.safetensors")
    config = BackboneConfig(architecture, str(weights_directory), 70, "imagenet")
    images = [create_noise_image(0), create_noise_image(1).resize((150, 100))]
    expected = FrozenBackbone(config, CPU, optimize=False)(images)

    actual = FrozenBackbone(config, replace(CPU, dtype=dtype))(images)
    for actual_image, expected_image in zip(actual, expected, strict=True):
        pairs = zip(actual_image.proposal_maps, expected_image.proposal_maps, strict=True)
        for actual_map, expected_map in pairs:
            error = (actual_map - expected_map).float().norm() / expected_map.float().norm()
            assert error < tolerance


@pytest.mark.parametrize(
    ("image_size", "keep_aspect_ratio", "expected_shape"),
    [
        ((640, 480), True, (28, 37)),
        ((333, 500), True, (39, 26)),
        ((5000, 10), True, (16, 64)),
        ((640, 480), False, (32, 32)),
    ],
)
def test_feature_map_has_the_aspect_ratio_of_the_image(
    tiny_backbone, image_size, keep_aspect_ratio, expected_shape
):
    config = BackboneConfig(
        "dinov2", str(tiny_backbone), 448, "label_free", keep_aspect_ratio=keep_aspect_ratio
    )
    (feature_maps,) = FrozenBackbone(config, CPU)([create_noise_image(0).resize(image_size)])
    assert feature_maps.region_maps[-1].shape == (*expected_shape, 32)


@pytest.mark.parametrize(
    ("settings", "proposal_dims", "region_dim"),
    [
        ({}, [128, 256, 512], 512),
        ({"layers": [4, 3]}, [128, 256, 512], 768),
        ({"layers": 3}, [64, 128, 256], 256),
        ({"proposal_layers": [3, 2]}, [128, 256], 512),
    ],
)
def test_resnet_gives_the_requested_stages(tmp_path, settings, proposal_dims, region_dim):
    write_untrained_resnet("resnet18", tmp_path)
    config = BackboneConfig("resnet18", str(tmp_path), 64, "imagenet", **settings)
    backbone = FrozenBackbone(config, CPU)
    (feature_maps,) = backbone([create_noise_image(0)])
    assert [item.shape[-1] for item in feature_maps.proposal_maps] == proposal_dims
    assert (
        sum(item.shape[-1] for item in feature_maps.region_maps)
        == backbone.region_feature_dim
        == region_dim
    )


def test_truncated_backbone_returns_hidden_state(tmp_path):
    write_tiny_dinov2(tmp_path, layer_count=2)
    config = BackboneConfig("dinov2", str(tmp_path), 56, "label_free")
    images = [create_noise_image(0)]
    full_backbone = FrozenBackbone(config, CPU)
    first_layer = full_backbone.encoders[0].network.encoder.blocks[0]
    hidden_states = []
    first_layer.register_forward_hook(lambda module, inputs, output: hidden_states.append(output))
    (full_maps,) = full_backbone(images)
    expected = torch.layer_norm(hidden_states[0][:, 1:], (32,))

    (actual,) = FrozenBackbone(replace(config, layers=1), CPU)(images)
    assert torch.allclose(actual.region_maps[-1].flatten(0, 1).float(), expected, atol=1e-2)
    assert torch.equal(full_maps.proposal_maps[0], actual.region_maps[-1])


def test_layer_past_the_last_is_rejected_except_in_a_stored_model(tiny_backbone):
    config = BackboneConfig("dinov2", str(tiny_backbone), 56, "label_free", layers=40)
    with pytest.raises(InputError, match="layer 40 is requested, but dinov2 has 1"):
        FrozenBackbone(config, CPU)
    assert FrozenBackbone(config, CPU, clamp_layers=True).region_encoder.region_layers == [1]


def test_weights_of_another_architecture_are_rejected(tiny_backbone):
    config = BackboneConfig("siglip", str(tiny_backbone), 56, "open_vocabulary")
    with pytest.raises(InputError, match=r"not the weights of a siglip: .* says dinov2"):
        FrozenBackbone(config, CPU)


def test_onednn_matmul_keeps_fp32_precision():
    left, right = torch.randn(2, 200, 200, generator=torch.Generator().manual_seed(0))
    with use_onednn_matmul():
        product = left @ right
    assert (product - left.double() @ right.double()).abs().max() < 1e-3  # in bf16, about 0.1
