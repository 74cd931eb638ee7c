"""The two levels of the proposal network, built from the backbone's feature maps and the pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.models.backbone import ProposalInputs
from zsd.models.encoders import normalize_features
from zsd.models.roi_pooling import resize_feature_maps
from zsd.models.self_similarity import NEIGHBOR_COUNT, compute_neighbor_similarities

_COARSE_STRIDE = 16  # pixels; the coarse level has the grid of the feature map closest to it
_DILATIONS = (1, 2, 4, 8)
_FINE_BLOCK_COUNT = 2
_STEM_CHANNELS = 16
_STEM_STRIDE = 4
_PIXEL_MEAN = 115
_PIXEL_STD = 64
_CHANNEL_DROPOUT = 0.1
_VARIANCE_FLOOR = 0.1  # relative to the median channel's variance


@dataclass(frozen=True)
class PyramidLayout:
    """What the network needs to know of a backbone's proposal maps."""

    feature_dims: list[int]
    strides: list[int]

    @classmethod
    def from_example(cls, image: ProposalInputs) -> Self:
        return cls(
            [feature_map.shape[-1] for feature_map in image.proposal_maps],
            [round(len(image.pixels) / len(feature_map)) for feature_map in image.proposal_maps],
        )

    @property
    def coarse_stride(self) -> int:
        return min(self.strides, key=lambda stride: abs(math.log(stride / _COARSE_STRIDE)))


class FeatureStandardizer(nn.Module):
    """Gives each channel of a feature map [..., D] zero mean and about unit variance."""

    mean: Tensor
    std: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_dim))
        self.register_buffer("std", torch.ones(feature_dim))

    def fit_statistics(self, feature_maps: Sequence[Tensor]) -> None:
        features = torch.cat([feature_map.flatten(0, -2) for feature_map in feature_maps]).float()
        variance, mean = torch.var_mean(features, dim=0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_((variance + _VARIANCE_FLOOR * variance.median()).sqrt().clamp(min=1e-3))

    def forward(self, feature_maps: Tensor) -> Tensor:
        return feature_maps.to(self.mean.dtype, copy=True).sub_(self.mean).div_(self.std)


class FeaturePyramid(nn.Module):
    """A coarse level with a wide receptive field, and a fine level at twice its resolution.

    Feature maps at the coarse stride or above (a ViT's layers; C4 and C5) enter the coarse level.
    Finer ones (C3) enter the fine level. Without any, it unfolds each token into 2 x 2 locations.
    """

    def __init__(self, layout: PyramidLayout, channels: int) -> None:
        super().__init__()
        self.fine_channels = fine_channels = channels // 2
        self.coarse_index = layout.strides.index(layout.coarse_stride)
        self.is_fine_input = [stride < layout.coarse_stride for stride in layout.strides]
        self.unfolds_tokens = not any(self.is_fine_input)
        self.channels = channels
        coarse_width = channels + 4 * fine_channels if self.unfolds_tokens else channels
        self.projections = nn.ModuleList(
            nn.Linear(feature_dim, fine_channels if is_fine else coarse_width)
            for feature_dim, is_fine in zip(layout.feature_dims, self.is_fine_input, strict=True)
        )
        self.similarity_projection = nn.Linear(NEIGHBOR_COUNT * len(layout.strides), channels)
        self.coarse_blocks = nn.Sequential(*(_ResidualBlock(channels, d) for d in _DILATIONS))
        self.top_down = nn.Linear(channels, 4 * fine_channels)
        self.stem = nn.Sequential(
            nn.Conv2d(3, _STEM_CHANNELS, 3, stride=2, padding=1),
            nn.GELU(),
            nn.Conv2d(_STEM_CHANNELS, fine_channels, 3, stride=2, padding=1),
        )
        self.fine_blocks = nn.Sequential(
            *(_ResidualBlock(fine_channels, 1) for _ in range(_FINE_BLOCK_COUNT))
        )

    def forward(
        self, feature_maps: Sequence[Tensor], unit_maps: Sequence[Tensor], pixels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the coarse level [B, H, W, C] and the fine level [B, 2H, 2W, C / 2].

        `unit_maps` are `feature_maps` after `convert_to_unit_vectors`.
        """
        height, width = feature_maps[self.coarse_index].shape[1:3]
        fine_shape = (2 * height, 2 * width)
        coarse_inputs = []
        fine_inputs = [self._apply_stem(pixels, fine_shape)]
        for feature_map, project, is_fine in zip(
            feature_maps, self.projections, self.is_fine_input, strict=True
        ):
            projected = project(self._drop_channels(feature_map))
            if is_fine:
                fine_inputs.append(resize_feature_maps(projected, fine_shape))
            else:
                coarse_inputs.append(resize_feature_maps(projected, (height, width)))
        combined = sum(coarse_inputs[1:], coarse_inputs[0])
        similarities = [
            resize_feature_maps(compute_neighbor_similarities(unit_map), (height, width))
            for unit_map in unit_maps
        ]
        boundaries = self.similarity_projection(torch.cat(similarities, dim=-1))
        coarse = normalize_features(self.coarse_blocks(combined[..., : self.channels] + boundaries))
        folded = self.top_down(coarse)
        if self.unfolds_tokens:
            folded = folded + combined[..., self.channels :]
        unfolded = functional.pixel_shuffle(folded.movedim(3, 1), 2).movedim(1, 3)
        return coarse, normalize_features(self.fine_blocks(sum(fine_inputs, unfolded)))

    def _apply_stem(self, pixels: Tensor, fine_shape: tuple[int, int]) -> Tensor:
        normalized = (pixels.float() - _PIXEL_MEAN) / _PIXEL_STD
        resized = resize_feature_maps(normalized, [_STEM_STRIDE * size for size in fine_shape])
        features: Tensor = self.stem(resized.movedim(3, 1))
        return features.movedim(1, 3)

    def _drop_channels(self, feature_maps: Tensor) -> Tensor:
        """Drop whole channels in training, so that no box depends on one class's features."""
        dropped = functional.dropout2d(feature_maps.movedim(3, 1), _CHANNEL_DROPOUT, self.training)
        return dropped.movedim(1, 3)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        residual = self.conv(normalize_features(features).movedim(3, 1))
        return features + functional.gelu(residual).movedim(1, 3)
