"""Lowering the score of a box that is part of a better one, or surrounds it. NMS keeps these."""

import torch
from torch import Tensor

from zsd.models.box_ops import compute_pairwise_iou

_DECAY_POWER = 3


def decay_duplicates(boxes: Tensor, scores: Tensor) -> Tensor:
    """Multiply each of `scores` [K, C] by (1 - m)^3, for xyxy `boxes` [K, 4].

    m is the highest score times overlap among the better boxes of the class. The overlap is the
    squared fraction of the smaller box that is inside the other, times the square root of the IoU.
    """
    coverage = compute_coverage(boxes, boxes)
    overlaps = coverage.maximum(coverage.T).square() * compute_pairwise_iou(boxes).sqrt()
    box_indices, labels = scores.nonzero(as_tuple=True)
    own_scores = scores[box_indices, labels]
    class_scores = scores.T[labels]
    better_scores = class_scores * (class_scores > own_scores[:, None])
    factors = (1 - (better_scores * overlaps[box_indices]).amax(dim=1)) ** _DECAY_POWER
    return torch.zeros_like(scores).index_put((box_indices, labels), own_scores * factors)


def compute_coverage(boxes: Tensor, other_boxes: Tensor) -> Tensor:
    """Return [K, G] the fraction of each of `boxes` that is inside each of `other_boxes`."""
    top_left = boxes[:, None, :2].maximum(other_boxes[:, :2])
    bottom_right = boxes[:, None, 2:].minimum(other_boxes[:, 2:])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(dim=1, keepdim=True).clamp(min=1e-12)
    return (bottom_right - top_left).clamp(min=0).prod(dim=2) / areas
