"""The image-level features that a method can request from the Faster R-CNN."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_align


class ContextGrid(nn.Conv2d):
    """Computes `Regions.context`: a convolution of the last feature map, pooled to a grid."""

    grid_size = 7

    def __init__(self, in_channels: int, feature_dim: int) -> None:
        super().__init__(in_channels, feature_dim, 3, padding=1)

    def compute_grid(
        self, feature_maps: Tensor, image_sizes: list[tuple[int, int]], stride: int
    ) -> Tensor:
        """Return [B, G, G, D]."""
        grids = [
            functional.adaptive_avg_pool2d(feature_map, self.grid_size)
            for feature_map in _crop_padding(feature_maps, image_sizes, stride)
        ]
        return self(torch.stack(grids)).movedim(1, 3).float()


class GlobalContext(nn.Module):
    """The context branch of MLC. Its map X is a 3x3 convolution of the last feature map."""

    def __init__(self, in_channels: int, out_channels: int, roi_size: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.roi_size = roi_size
        self.stride = stride

    def forward(
        self, feature_maps: Tensor, image_sizes: list[tuple[int, int]]
    ) -> tuple[Tensor, Tensor]:
        """Return GMP(X) + GAP(X) [B, C] of equation 1, and x_global [B, C, S, S] of equation 3."""
        context_maps = self.conv(feature_maps).float()
        image_features = [
            context_map.amax(dim=(1, 2)) + context_map.mean(dim=(1, 2))
            for context_map in _crop_padding(context_maps, image_sizes, self.stride)
        ]
        rois = torch.tensor(
            [[index, 0.0, 0.0, width, height] for index, (height, width) in enumerate(image_sizes)]
        )
        rois = rois.to(context_maps.device, non_blocking=True)
        global_features = roi_align(context_maps, rois, self.roi_size, 1 / self.stride)
        return torch.stack(image_features), global_features


def _crop_padding(
    feature_maps: Tensor, image_sizes: list[tuple[int, int]], stride: int
) -> list[Tensor]:
    return [
        feature_map[:, : math.ceil(height / stride), : math.ceil(width / stride)]
        for feature_map, (height, width) in zip(feature_maps, image_sizes, strict=True)
    ]
