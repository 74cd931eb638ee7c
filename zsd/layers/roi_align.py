"""RoIAlign as one weighted sum of feature vectors for each bin."""

import torch
from torch import Tensor
from torch.nn import functional

SAMPLING_RATIO = 2


def build_image_indices(boxes: Tensor) -> Tensor:
    """Return [B * R] the image of each of `boxes` [B, R, 4]."""
    return torch.arange(len(boxes), device=boxes.device)[:, None].expand(boxes.shape[:2]).flatten()


def pool_bins(
    vectors: Tensor, first_indices: Tensor, map_sizes: Tensor, boxes: Tensor, bin_count: int
) -> Tensor:
    """Return [R, bins, bins, D] the RoIAlign of `boxes` [R, 4], which are in spatial locations.

    `vectors` [V, D] holds row-major feature maps. The map of each box starts at `first_indices` [R]
    and has the width and height `map_sizes` [R, 2].
    """
    positions, weights = _interpolate_axes(boxes, map_sizes[..., None], bin_count)
    x_positions, y_positions = positions.unbind(1)
    x_weights, y_weights = weights.unbind(1)
    row_indices = first_indices[:, None, None] + y_positions * map_sizes[:, :1, None]
    indices = row_indices[:, :, None, :, None] + x_positions[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    pooled = functional.embedding_bag(
        indices.flatten(3).flatten(0, 2),
        vectors,
        per_sample_weights=weights.flatten(3).flatten(0, 2).to(vectors.dtype),
        mode="sum",
    )
    return pooled.view(len(boxes), bin_count, bin_count, vectors.shape[1])


def _interpolate_axes(boxes: Tensor, map_sizes: Tensor, bin_count: int) -> tuple[Tensor, Tensor]:
    """Return [R, 2, bins, 4] the columns (x) and rows (y) that each bin reads, and the weights."""
    sample_count = bin_count * SAMPLING_RATIO
    fractions = (torch.arange(sample_count, device=boxes.device) + 0.5) / sample_count
    coordinates = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * fractions
    sample_weights = ((coordinates >= -1) & (coordinates <= map_sizes)) / SAMPLING_RATIO
    last_positions = map_sizes - 1
    coordinates = coordinates.clamp(min=0).minimum(last_positions)
    lower = coordinates.long()
    upper_weights = (coordinates - lower) * sample_weights
    positions = torch.stack([lower, (lower + 1).minimum(last_positions)], dim=3)
    weights = torch.stack([sample_weights - upper_weights, upper_weights], dim=3)
    shape = (len(boxes), 2, bin_count, 2 * SAMPLING_RATIO)
    return positions.view(shape), weights.view(shape)
