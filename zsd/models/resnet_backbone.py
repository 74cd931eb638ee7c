"""The ResNet backbone of the Faster R-CNN, with frozen batch norm and an optional FPN."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import get_model
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from zsd.config.end_to_end import PresetConfig
from zsd.models.state_dict import load_weights_file


class FrozenBatchNormConv2d(nn.Module):
    """A convolution with its frozen batch norm, applied to the kernel instead of the output."""

    def __init__(self, conv: nn.Conv2d, batch_norm: Any) -> None:
        super().__init__()
        self.weight = conv.weight
        self.stride = conv.stride
        self.padding = conv.padding
        scale = batch_norm.weight.detach() * (batch_norm.running_var + batch_norm.eps).rsqrt()
        self.scale = nn.Buffer(scale[:, None, None, None])
        self.shift = nn.Buffer(batch_norm.bias.detach() - batch_norm.running_mean * scale)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight * self.scale
        return functional.conv2d(inputs, weight, self.shift, self.stride, self.padding)


class PyramidBackbone(BackboneWithFPN):  # type: ignore[misc]
    def __init__(
        self, resnet: Any, preset: PresetConfig, memory_format: torch.memory_format
    ) -> None:
        super().__init__(resnet, *list_pyramid_inputs(preset), preset.pyramid_channels)
        self.memory_format = memory_format

    def forward(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the pyramid's levels, finest first, and C5, which the base class discards."""
        stage_outputs = {
            name: output.contiguous(memory_format=self.memory_format)
            for name, output in self.body(pixels).items()
        }
        return list(self.fpn(stage_outputs).values()), list(stage_outputs.values())[-1]


class SingleLevelBackbone(nn.Module):
    def __init__(self, resnet: Any, preset: PresetConfig) -> None:
        super().__init__()
        self.body = IntermediateLayerGetter(resnet, {f"layer{len(preset.stage_channels)}": "0"})

    def forward(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the last stage's output in the form of `PyramidBackbone.forward`."""
        feature_map = self.body(pixels)["0"]
        return [feature_map], feature_map


def list_pyramid_inputs(preset: PresetConfig) -> tuple[dict[str, str], list[int]]:
    """Return `return_layers` and `in_channels_list` for `BackboneWithFPN`."""
    stages = range(preset.first_pyramid_stage, 5)
    return_layers = {f"layer{stage}": str(index) for index, stage in enumerate(stages)}
    return return_layers, preset.stage_channels[-len(stages) :]


def build_backbone(
    resnet: Any, preset: PresetConfig, memory_format: torch.memory_format
) -> PyramidBackbone | SingleLevelBackbone:
    """Frozen stages keep the input's memory format, and trained ones use `memory_format`."""
    resnet.conv1.requires_grad_(False)
    for stage in range(1, preset.first_trained_stage):
        resnet.get_submodule(f"layer{stage}").requires_grad_(False)
    resnet.get_submodule(f"layer{preset.first_trained_stage}").register_forward_pre_hook(
        lambda _, inputs: inputs[0].contiguous(memory_format=memory_format)
    )
    if preset.pooling == "pyramid":
        return PyramidBackbone(resnet, preset, memory_format)
    return SingleLevelBackbone(resnet, preset)


@torch.no_grad()
def load_frozen_batch_norm_resnet(architecture: str, weights_path: Path | None) -> Any:
    """Return torchvision's ResNet with each batch norm merged into the convolution before it."""
    resnet = get_model(architecture)
    if weights_path:
        load_weights_file(resnet, weights_path, architecture)
    for module in list(resnet.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, FrozenBatchNormConv2d(conv, norm))
                setattr(module, norm_name, nn.Identity())
    return resnet
