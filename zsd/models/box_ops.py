"""Operations on tensors of xyxy boxes."""

import torch
from torch import Tensor

from zsd.methods.shared.box_iou import compute_box_iou
from zsd.structures.annotations import Annotations


def split_boxes_by_image(annotations: Annotations) -> tuple[Tensor, ...]:
    """Return each image's ground-truth boxes [G, 4], normalized."""
    boxes = torch.from_numpy(annotations.normalize_boxes()).float()
    return boxes.tensor_split(annotations.compute_box_offsets()[1:-1].tolist())


def flip_boxes(boxes: Tensor) -> Tensor:
    """Flip normalized `boxes` [..., 4] horizontally."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2], dim=-1)


def match_boxes(boxes: Tensor, ground_truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return each box's highest IoU with `ground_truth` [G, 4], G > 0, and that box's index."""
    max_iou, matched_indices = compute_box_iou(boxes[:, None], ground_truth).max(dim=1)
    return max_iou, matched_indices


def compute_pairwise_iou(boxes: Tensor) -> Tensor:
    """Return the IoU [..., K, K] of every pair of `boxes` [..., K, 4]."""
    return compute_box_iou(boxes[..., None, :], boxes[..., None, :, :])


def scale_boxes(boxes: Tensor, factor: float) -> Tensor:
    """Scale `boxes` [..., 4] about their centers."""
    margins = (boxes[..., 2:] - boxes[..., :2]) * (factor - 1) / 2
    return boxes + torch.cat([-margins, margins], dim=-1)


def clip_boxes(boxes: Tensor) -> Tensor:
    """Clip normalized `boxes` [..., 4] to the image. An inverted box gets no area."""
    top_left, bottom_right = boxes.clamp(0, 1).chunk(2, dim=-1)
    return torch.cat([top_left, bottom_right.maximum(top_left)], dim=-1)


def gather_boxes(boxes: Tensor, indices: Tensor) -> Tensor:
    """Return [B, K, 4] those of `boxes` [B, M, 4] that are at `indices` [B, K]."""
    return boxes.gather(1, indices[..., None].expand(-1, -1, 4))
