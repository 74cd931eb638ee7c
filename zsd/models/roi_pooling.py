"""Resizing feature maps, and pooling boxes by matrix products. Boxes are normalized xyxy."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_MIN_BOX_SIZE = 0.02  # in spatial locations


def resize_feature_maps(
    feature_maps: Tensor, grid_shape: Sequence[int], mode: str = "bilinear"
) -> Tensor:
    """Resize `feature_maps` [B, H, W, D] to `grid_shape`."""
    if feature_maps.shape[1:3] == tuple(grid_shape):
        return feature_maps
    resized = functional.interpolate(feature_maps.movedim(3, 1), tuple(grid_shape), mode=mode)
    return resized.movedim(1, 3)


def average_pool_boxes(feature_map: Tensor, boxes: Tensor, central_fraction: float) -> Tensor:
    """Return [R, D] the mean of `feature_map` [H, W, D] over the center of each of `boxes`."""
    bin_edges = (0.5 - central_fraction / 2, 0.5 + central_fraction / 2)
    y_weights, x_weights = compute_bin_weights(boxes, bin_edges, feature_map.shape[:2])
    weights = (y_weights.mT * x_weights).flatten(1)
    return weights / weights.sum(1, keepdim=True) @ feature_map.flatten(0, 1)


def compute_bin_weights(
    boxes: Tensor, bin_edges: Sequence[float], grid_shape: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return the fraction of each bin in each row [..., bins, H] and column [..., bins, W].

    `bin_edges` are relative to the box, whose own edges are 0 and 1.
    """
    relative_edges = boxes.new_tensor(bin_edges) - 0.5

    def compute_axis_weights(start: Tensor, end: Tensor, location_count: int) -> Tensor:
        center = (start + end)[..., None] * location_count / 2
        size = ((end - start)[..., None] * location_count).clamp(min=_MIN_BOX_SIZE)
        edges = (center + size * relative_edges)[..., None]
        bin_starts = edges[..., :-1, :]
        bin_ends = edges[..., 1:, :]
        locations = torch.arange(location_count, device=boxes.device)
        overlap = bin_ends.minimum(locations + 1) - bin_starts.maximum(locations)
        return overlap.clamp(min=0) / (bin_ends - bin_starts)

    x1, y1, x2, y2 = boxes.unbind(-1)
    return compute_axis_weights(y1, y2, grid_shape[0]), compute_axis_weights(x1, x2, grid_shape[1])


def compute_align_weights(
    boxes: Tensor, bin_count: int, grid_shape: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return RoIAlign's weight of each row [..., bins, H] and column [..., bins, W] in each bin.

    They integrate the bilinear interpolation over the bin, as infinitely many samples would.
    """
    relative_edges = torch.linspace(0, 1, bin_count + 1, device=boxes.device)

    def compute_axis_weights(start: Tensor, end: Tensor, location_count: int) -> Tensor:
        size = ((end - start) * location_count).clamp(min=_MIN_BOX_SIZE)[..., None]
        edges = start[..., None] * location_count + size * relative_edges
        centers = torch.arange(location_count, device=boxes.device) + 0.5
        offsets = (edges[..., None] - centers).clamp(-1, 1)
        integrals = offsets - offsets * offsets.abs() / 2  # of the triangle kernel
        return integrals.diff(dim=-2) * bin_count / size[..., None]

    x1, y1, x2, y2 = boxes.unbind(-1)
    return compute_axis_weights(y1, y2, grid_shape[0]), compute_axis_weights(x1, x2, grid_shape[1])
