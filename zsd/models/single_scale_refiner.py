"""The second stage of `SingleScaleNetwork`, which regresses and rescores each proposal."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.models.box_ops import clip_boxes
from zsd.models.roi_pooling import average_pool_boxes, compute_bin_weights

_BIN_EDGES = (-0.5, -0.2, 0.0, 0.2, 0.5, 0.8, 1.0, 1.2, 1.5)  # an 8x8 grid twice the box's size
_BIN_COUNT = len(_BIN_EDGES) - 1
_DESCRIPTOR_DIM = _BIN_COUNT * _BIN_COUNT + 2 * _BIN_COUNT + 3
_HIDDEN_DIM = 128
_DELTA_SCALE = 0.2  # the fraction of the box's size by which one unit of output moves an edge


class BoxRefiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(_DESCRIPTOR_DIM, _HIDDEN_DIM),
            nn.GELU(),
            nn.Linear(_HIDDEN_DIM, _HIDDEN_DIM),
            nn.GELU(),
            nn.Linear(_HIDDEN_DIM, 5),
        )

    def forward(self, descriptors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the regressed boxes [R, 4], and logits [R] of their IoU with an object."""
        outputs = self.layers(descriptors)
        sizes = boxes[:, 2:] - boxes[:, :2]
        return boxes + _DELTA_SCALE * outputs[:, :4] * sizes.repeat(1, 2), outputs[:, 4]

    def refine_proposals(
        self, feature_map: Tensor, boxes: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the regressed, clipped boxes and the geometric mean of both stages' scores."""
        descriptors = compute_box_descriptors(feature_map, boxes, scores)
        refined_boxes, iou_logits = self.forward(descriptors, boxes)
        return clip_boxes(refined_boxes), (scores * iou_logits.sigmoid()).sqrt()


def compute_box_descriptors(feature_map: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
    """Return the refiner's input for each box, with every component scaled to about 1.

    It holds the cosine between the box's center and each bin of a grid around the box, the
    fraction of each bin that is inside the image, the box's log size, and its score.
    """
    grid_size = len(feature_map)
    tokens = functional.normalize(feature_map - feature_map.mean((0, 1)), dim=-1)
    center_features = functional.normalize(average_pool_boxes(tokens, boxes, 0.5))
    similarity = (center_features @ tokens.flatten(0, 1).T).unflatten(1, (grid_size, grid_size))
    y_weights, x_weights = compute_bin_weights(boxes, _BIN_EDGES, (grid_size, grid_size))
    binned_similarity = y_weights @ similarity @ x_weights.mT
    visible_fraction = torch.stack([x_weights, y_weights], dim=1).sum(-1)
    log_sizes = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.01).log()
    components = [
        2 * binned_similarity.flatten(1),
        2 * visible_fraction.flatten(1),
        log_sizes,
        3 * scores[:, None],
    ]
    return torch.cat(components, dim=1)
