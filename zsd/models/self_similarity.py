"""Cosines between the locations of a feature map, which show an object's extent for any class."""

import torch
from torch import Tensor
from torch.nn import functional

from zsd.models.box_ops import scale_boxes
from zsd.models.roi_pooling import compute_align_weights

# For each row offset, the column offsets: the eight directions at distances 1 and 3.
_NEIGHBOR_OFFSETS = {
    -3: (-3, 0, 3),
    -1: (-1, 0, 1),
    0: (-3, -1, 1, 3),
    1: (-1, 0, 1),
    3: (-3, 0, 3),
}
_MAX_OFFSET = max(_NEIGHBOR_OFFSETS)
NEIGHBOR_COUNT = sum(map(len, _NEIGHBOR_OFFSETS.values()))
_CENTER_FRACTION = 0.5
_BOX_CONTEXT = 1.75  # the size of the compared area, relative to the box's
# These bring the cosines near the scale of the network's other inputs.
_NEIGHBOR_SCALE = 2
_BOX_SCALE = 6


def convert_to_unit_vectors(feature_maps: Tensor) -> Tensor:
    """Center each of `feature_maps` [B, H, W, D] on its mean, and L2-normalize each location."""
    centered = feature_maps - feature_maps.mean((1, 2), keepdim=True)
    return functional.normalize(centered, dim=-1, out=centered)


def compute_neighbor_similarities(unit_maps: Tensor) -> Tensor:
    """Return [B, H, W, NEIGHBOR_COUNT] each location's cosines, which are 0 outside the map."""
    height = unit_maps.shape[1]
    # The rows of all images, with zero rows between images, so that a row offset is a view.
    rows = functional.pad(unit_maps, (0, 0, 0, 0, 0, _MAX_OFFSET)).flatten(0, 1)
    row_products = {}  # [rows, W, W] by row offset
    for distance in {abs(row_offset) for row_offset in _NEIGHBOR_OFFSETS}:
        products = rows[: len(rows) - distance] @ rows[distance:].mT
        row_products[-distance] = functional.pad(products.mT, (0, 0, 0, 0, distance, 0))
        row_products[distance] = functional.pad(products, (0, 0, 0, 0, 0, distance))
    similarities = []
    for row_offset, column_offsets in _NEIGHBOR_OFFSETS.items():
        products = functional.pad(row_products[row_offset], (_MAX_OFFSET, _MAX_OFFSET))
        similarities += [products.diagonal(_MAX_OFFSET + offset, 1, 2) for offset in column_offsets]
    stacked = torch.stack(similarities, dim=-1).unflatten(0, (len(unit_maps), -1))
    return _NEIGHBOR_SCALE * stacked[:, :height]


def compute_box_similarities(unit_maps: Tensor, boxes: Tensor, bin_count: int) -> Tensor:
    """Return [B, R, bins * bins] the cosine between each box's center and the bins around it."""
    grid_shape = unit_maps.shape[1:3]
    tokens = unit_maps.flatten(1, 2)
    centers = scale_boxes(boxes, _CENTER_FRACTION)
    y_weights, x_weights = compute_align_weights(centers, 1, grid_shape)
    center_features = functional.normalize((y_weights.mT * x_weights).flatten(2) @ tokens, dim=-1)
    similarities = (center_features @ tokens.mT).unflatten(2, grid_shape)
    surroundings = scale_boxes(boxes, _BOX_CONTEXT)
    y_weights, x_weights = compute_align_weights(surroundings, bin_count, grid_shape)
    return _BOX_SCALE * (y_weights @ similarities @ x_weights.mT).flatten(2)
