"""Box operations on a whole batch, which never wait for the device. Boxes are xyxy pixels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from zsd.models.box_ops import compute_pairwise_iou

_MAX_LOG_SCALE = math.log(1000 / 16)
_MAX_PARALLEL_NMS_BOXES = 2048  # per group; the memory grows with its square
_PARALLEL_NMS_ITERATIONS = 32


@dataclass(frozen=True)
class BoxCoder:
    """torchvision's `BoxCoder`, for any leading dimensions and without its blocking copies."""

    center_weight: float = 1.0
    size_weight: float = 1.0

    def encode(self, target_boxes: Tensor, boxes: Tensor) -> Tensor:
        """Return the deltas [..., 4] that move `boxes` to `target_boxes`."""
        centers, sizes = _split_centers_and_sizes(boxes)
        target_centers, target_sizes = _split_centers_and_sizes(target_boxes)
        center_deltas = self.center_weight * (target_centers - centers) / sizes
        size_deltas = self.size_weight * (target_sizes / sizes).log()
        return torch.cat([center_deltas, size_deltas], dim=-1)

    def decode(self, deltas: Tensor, boxes: Tensor, max_coordinates: Tensor) -> Tensor:
        """Apply `deltas` to `boxes`, and clip to `max_coordinates`. NaN becomes 0."""
        centers, sizes = _split_centers_and_sizes(boxes)
        centers = centers + deltas[..., :2] / self.center_weight * sizes
        scales = (deltas[..., 2:] / self.size_weight).clamp(max=_MAX_LOG_SCALE).exp()
        half_sizes = scales * sizes / 2
        decoded = torch.cat([centers - half_sizes, centers + half_sizes], dim=-1)
        return decoded.nan_to_num().clamp(min=0).minimum(max_coordinates)

    def compute_loss(
        self, deltas: Tensor, boxes: Tensor, target_boxes: Tensor, is_positive: Tensor, beta: float
    ) -> Tensor:
        """Return the smooth L1 loss of the positive `boxes`, averaged over all of them."""
        errors = (deltas - self.encode(target_boxes, boxes)).where(is_positive[..., None], 0)
        loss = functional.smooth_l1_loss(
            errors, torch.zeros_like(errors), reduction="sum", beta=beta
        )
        return loss / is_positive.numel()


def compute_nms_mask(boxes: Tensor, iou_threshold: float, may_approximate: bool) -> Tensor:
    """Return [N, K] which boxes NMS keeps in each group of `boxes` [N, K, 4], best box first."""
    if may_approximate and boxes.is_cuda and boxes.shape[1] <= _MAX_PARALLEL_NMS_BOXES:
        return compute_parallel_nms_mask(boxes, iou_threshold)
    scores = torch.arange(boxes.shape[1], 0, -1, dtype=boxes.dtype, device=boxes.device)
    is_kept = torch.zeros_like(boxes[..., 0], dtype=torch.bool)
    for row, group in zip(is_kept, boxes, strict=True):
        row.index_fill_(0, nms(group, scores, iou_threshold), True)
    return is_kept


def compute_parallel_nms_mask(boxes: Tensor, iou_threshold: float) -> Tensor:
    """Iterate "a box is kept unless a better kept box overlaps it" on all groups at once.

    The fixed point is greedy NMS. The iteration count is constant, because a convergence test would
    wait for the device. Only a box at the end of a longer chain of suppressions can differ.
    """
    dtype = torch.float16 if boxes.is_cuda else torch.float32
    suppresses = (compute_pairwise_iou(boxes) > iou_threshold).triu_(1).to(dtype)
    ones = suppresses.new_ones(len(boxes), 1, boxes.shape[1])
    is_kept = ones
    for _ in range(_PARALLEL_NMS_ITERATIONS):
        is_kept = torch.baddbmm(ones, is_kept, suppresses, alpha=-1).relu_()
    return is_kept[:, 0] > 0


def sample_balanced_indices(
    is_positive: Tensor, is_negative: Tensor, keys: Tensor, count: int, positive_fraction: float
) -> Tensor:
    """Return [B, count] indices of positives, up to `positive_fraction`, and then of negatives.

    The masks are [B, N], and the highest of the random `keys` in [0, 1) are taken. A row with too
    few candidates repeats its sample, so that the shape does not depend on the data.
    """
    candidate_count = keys.shape[1]
    positive_count = min(max(1, round(count * positive_fraction)), candidate_count)
    positive_keys, positive_indices = torch.where(is_positive, keys + 1, -1).topk(positive_count)
    priorities = torch.where(is_negative, keys, -1)
    priorities.scatter_(
        1, positive_indices, positive_keys.maximum(priorities.gather(1, positive_indices))
    )
    priorities, indices = priorities.topk(min(count, candidate_count))
    sampled_counts = (priorities >= 0).sum(dim=1, keepdim=True).clamp(min=1)
    return indices.gather(1, torch.arange(count, device=keys.device) % sampled_counts)


def _split_centers_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    sizes = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2].add(sizes, alpha=0.5), sizes
