"""Selecting a fixed number of boxes for each image of a batch. Results are padded with score 0."""

import torch
from torch import Tensor
from torch.nn import functional

from zsd.layers.torchvision_ops import apply_nms
from zsd.models.box_ops import clip_boxes, compute_pairwise_iou, gather_boxes

_PRE_NMS_FACTOR = 5  # of the boxes that enter NMS to those that may leave it


def select_by_nms(
    boxes: Tensor, scores: Tensor, count: int, iou_threshold: float
) -> tuple[Tensor, Tensor]:
    """Return the best `count` of `boxes` [B, M, 4] after NMS, clipped, and their scores."""
    scores, indices = scores.topk(min(_PRE_NMS_FACTOR * count, scores.shape[1]))
    boxes = clip_boxes(gather_boxes(boxes, indices))
    is_kept = torch.zeros_like(scores)
    for index in range(len(boxes)):
        is_kept[index, apply_nms(boxes[index], scores[index], iou_threshold)] = 1
    scores, indices = (scores * is_kept).topk(min(count, scores.shape[1]))
    padding = count - scores.shape[1]
    return (
        functional.pad(gather_boxes(boxes, indices), (0, 0, 0, padding)),
        functional.pad(scores, (0, padding)),
    )


def select_by_soft_nms(
    boxes: Tensor, scores: Tensor, count: int, sigma: float
) -> tuple[Tensor, Tensor]:
    """Return `count` of `boxes` [B, M, 4] in the order of Gaussian Soft-NMS, and their `scores`.

    Each selected box multiplies the priority of every other by exp(-IoU^2 / `sigma`).
    """
    decays = torch.exp(-compute_pairwise_iou(boxes).square() / sigma)
    decays.diagonal(dim1=1, dim2=2).zero_()
    priorities = scores.clone()
    image_indices = torch.arange(len(boxes), device=boxes.device)
    selections = []
    for _ in range(count):
        priority, index = priorities.max(dim=1)
        selections.append((priority, index))
        priorities *= decays[image_indices, index]
    selected_priorities, indices = (
        torch.stack(column, 1) for column in zip(*selections, strict=True)
    )
    return gather_boxes(boxes, indices), scores.gather(1, indices) * (selected_priorities > 0)
