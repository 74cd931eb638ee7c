"""The losses of the proposal network's two stages. Boxes are normalized xyxy.

`ground_truth` is [B, G, 4], and `object_weights` [B, G] is 0 for its padding.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from zsd.methods.shared.box_iou import compute_box_iou
from zsd.models.box_ops import clip_boxes, gather_boxes
from zsd.models.proposal_network import DenseOutputs, ProposalNetwork

_LOCATIONS_PER_OBJECT = 12
_CENTER_PRIOR_SIGMA = 0.3  # relative to the object's size
_IOU_FLOOR = 1e-3  # so that the center prior alone orders the boxes that miss the object
_BOX_LOSS_WEIGHT = 2
_HEAD_LOSS_WEIGHT = 2
_SAMPLED_CANDIDATE_COUNT = 32  # per image, from the best `_CANDIDATE_POOL_SIZE`
_CANDIDATE_POOL_SIZE = 128
_SAMPLED_ASSIGNED_COUNT = 10
_HEAD_FOREGROUND_IOU = 0.3
_HEAD_BACKGROUND_WEIGHT = 0.3


def compute_proposal_losses(
    network: ProposalNetwork, outputs: DenseOutputs, ground_truth: Tensor, object_weights: Tensor
) -> dict[str, Tensor]:
    """Return the weighted loss terms of both stages."""
    with torch.no_grad():
        ious = compute_box_iou(outputs.boxes[:, None], ground_truth[:, :, None])  # [B, G, M]
        matched_indices, weights = assign_locations(outputs, ious, ground_truth, object_weights)
        is_assigned = weights > 0
        matched_ious = ious.gather(1, matched_indices[:, None])[:, 0]
        target_ious = torch.where(is_assigned, matched_ious, ious.amax(1))
        head_boxes, is_valid = _sample_head_boxes(network, outputs, weights)
    weights = weights / weights.sum().clamp(min=1)
    background_weights = ~is_assigned * network.config.background_weight / is_assigned.numel()
    giou_loss = generalized_box_iou_loss(outputs.boxes, gather_boxes(ground_truth, matched_indices))
    iou_loss = functional.binary_cross_entropy_with_logits(
        outputs.iou_logits, target_ious, weights + background_weights, reduction="sum"
    )
    return {
        "dense_box_regression": _BOX_LOSS_WEIGHT * (giou_loss * weights).sum(),
        "dense_iou": iou_loss,
        **_compute_head_losses(
            network, outputs, head_boxes, is_valid, ground_truth, object_weights
        ),
    }


def assign_locations(
    outputs: DenseOutputs, ious: Tensor, ground_truth: Tensor, object_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Give each object the locations inside it with the best `ious` [B, G, M] times a center prior.

    Return each location's object index [B, M], and weights [B, M] that sum to the object's weight.
    """
    top_left, bottom_right = ground_truth[:, :, None].chunk(2, dim=-1)
    sizes = (bottom_right - top_left).maximum(outputs.strides)  # every object holds a location
    x_offsets, y_offsets = ((outputs.centers - (top_left + bottom_right) / 2) / sizes).unbind(-1)
    is_inside = (x_offsets.abs().maximum(y_offsets.abs()) <= 0.5) & (object_weights > 0)[..., None]
    center_prior = torch.exp(-(x_offsets**2 + y_offsets**2) / (2 * _CENTER_PRIOR_SIGMA**2))
    quality = (ious + _IOU_FLOOR) * center_prior * is_inside
    top_quality, _ = quality.topk(min(_LOCATIONS_PER_OBJECT, quality.shape[-1]))
    is_candidate = (quality >= top_quality[..., -1:]) & is_inside
    best_ious, matched_indices = (is_candidate * (ious + _IOU_FLOOR)).max(dim=1)
    is_assigned = (best_ious > 0).float()
    location_counts = torch.zeros_like(object_weights).scatter_add(1, matched_indices, is_assigned)
    location_weights = object_weights / location_counts.clamp(min=1)
    return matched_indices, is_assigned * location_weights.gather(1, matched_indices)


def _sample_head_boxes(
    network: ProposalNetwork, outputs: DenseOutputs, location_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Sample boxes [B, R, 4] from the best candidates and from the assigned locations.

    Also return [B, R] whether each is not padding.
    """
    boxes, scores = network.select_candidates(outputs.boxes, outputs.iou_logits.sigmoid())
    is_pooled = (scores[:, :_CANDIDATE_POOL_SIZE] > 0).float()
    candidate_keys, candidate_indices = _sample_indices(is_pooled, _SAMPLED_CANDIDATE_COUNT)
    assigned_keys, assigned_indices = _sample_indices(location_weights, _SAMPLED_ASSIGNED_COUNT)
    sampled_boxes = [
        gather_boxes(boxes, candidate_indices),
        clip_boxes(gather_boxes(outputs.boxes, assigned_indices)),
    ]
    return torch.cat(sampled_boxes, dim=1), torch.cat([candidate_keys, assigned_keys], dim=1) > 0


def _sample_indices(weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sample each row without replacement. Return keys, which are 0 for weight 0, and indices."""
    keys = weights / torch.empty_like(weights).exponential_().clamp(min=1e-9)
    return keys.topk(min(count, keys.shape[1]))


def _compute_head_losses(
    network: ProposalNetwork,
    outputs: DenseOutputs,
    boxes: Tensor,
    is_valid: Tensor,
    ground_truth: Tensor,
    object_weights: Tensor,
) -> dict[str, Tensor]:
    max_ious, matched_indices = compute_box_iou(boxes[:, :, None], ground_truth[:, None]).max(-1)
    regression_targets = gather_boxes(ground_truth, matched_indices)
    is_foreground = max_ious > _HEAD_FOREGROUND_IOU
    box_weights = object_weights.gather(1, matched_indices) * is_foreground * is_valid
    iou_weights = torch.where(is_foreground, box_weights, _HEAD_BACKGROUND_WEIGHT * is_valid)

    refined_boxes, iou_logits = network.refine_boxes(outputs, boxes)
    giou_loss = generalized_box_iou_loss(refined_boxes, regression_targets)
    target_ious = compute_box_iou(refined_boxes.detach(), regression_targets)
    iou_loss = functional.binary_cross_entropy_with_logits(
        iou_logits, target_ious, reduction="none"
    )
    return {
        "head_box_regression": _HEAD_LOSS_WEIGHT * _compute_weighted_mean(giou_loss, box_weights),
        "head_iou": _HEAD_LOSS_WEIGHT * _compute_weighted_mean(iou_loss, iou_weights),
    }


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
