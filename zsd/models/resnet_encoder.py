"""The encoder for torchvision's ResNets."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from zsd.models.device import ComputeDevice
from zsd.models.encoders import ImageEncoder
from zsd.models.state_dict import load_weights_file
from zsd.utils.hub import WEIGHTS_FILENAME


class ResNetEncoder(ImageEncoder):
    """Layers 1 to 4 are C2 to C5."""

    layer_count = 4
    is_hierarchical = True
    stride = 32

    def __init__(self, directory: Path, architecture: str) -> None:
        super().__init__()
        from torchvision.models import get_model

        resnet = get_model(architecture)
        load_weights_file(resnet, directory / WEIGHTS_FILENAME, architecture)
        first_stage = nn.Sequential(
            resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1
        )
        self.stages = nn.ModuleList([first_stage, resnet.layer2, resnet.layer3, resnet.layer4])

    def optimize_for_inference(self, compute_device: ComputeDevice) -> None:
        """Fold each batch norm into its convolution."""
        from torch.fx.experimental.optimization import fuse

        self.stages = nn.ModuleList(map(fuse, self.stages))

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        outputs = [pixels]
        for stage in list(self.stages)[: layers[-1]]:
            outputs.append(stage(outputs[-1]))
        return [outputs[layer].permute(0, 2, 3, 1) for layer in layers]
