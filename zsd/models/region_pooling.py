"""Pooling the features that methods classify from the region maps. Boxes are normalized xyxy."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from zsd.models.encoders import normalize_features
from zsd.models.roi_pooling import average_pool_boxes, compute_bin_weights

_SURROUND_MARGIN = 0.25  # on each side, relative to the box's size; at least one spatial location


def pool_regions(
    region_maps: Sequence[Tensor], boxes: Tensor, central_fraction: float, surround_weight: float
) -> Tensor:
    """Return [R, D] each box's mean feature, less `surround_weight` times that of its surround.

    `region_maps` are [H, W, D_i] on one grid, and D is the sum of their widths.
    """
    features = [average_pool_boxes(item, boxes, central_fraction) for item in region_maps]
    if surround_weight > 0:
        weights = surround_weight * compute_surround_weights(boxes, region_maps[0].shape[:2])
        features = [
            inside - weights @ region_map.flatten(0, 1)
            for inside, region_map in zip(features, region_maps, strict=True)
        ]
    return _concatenate_layers(features)


def pool_context(region_maps: Sequence[Tensor], grid_size: int) -> Tensor:
    """Return [grid_size, grid_size, D] the mean features of a coarse grid."""
    return _concatenate_layers(
        [
            functional.adaptive_avg_pool2d(region_map.movedim(2, 0), grid_size).movedim(0, 2)
            for region_map in region_maps
        ]
    )


def compute_surround_weights(boxes: Tensor, grid_shape: Sequence[int]) -> Tensor:
    """Return [R, H * W] the fraction of the margin around each box that each location covers.

    A row sums to less than 1 if the margin extends past the image.
    """
    location_size = 1 / boxes.new_tensor([grid_shape[1], grid_shape[0]])
    margins = ((boxes[:, 2:] - boxes[:, :2]) * _SURROUND_MARGIN).maximum(location_size)
    both_boxes = torch.stack([boxes + torch.cat([-margins, margins], dim=1), boxes])
    areas = (both_boxes[..., 2:] - both_boxes[..., :2]).prod(dim=-1, keepdim=True)
    y_weights, x_weights = compute_bin_weights(both_boxes, (0, 1), grid_shape)
    outer_overlaps, inner_overlaps = (y_weights.mT * x_weights).flatten(2) * areas
    return (outer_overlaps - inner_overlaps).clamp(min=0) / (areas[0] - areas[1])


def _concatenate_layers(features: Sequence[Tensor]) -> Tensor:
    """Several layers are normalized first, since their scales can differ tenfold."""
    if len(features) == 1:
        return features[0]
    return torch.cat(list(map(normalize_features, features)), dim=-1)
