"""The proposal network of the models that zsd 0.4 and earlier stored. It can only run inference.

It reads one square feature map. Boxes are normalized xyxy.
"""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.layers.torchvision_ops import apply_nms
from zsd.models.backbone import ProposalInputs
from zsd.models.box_ops import compute_pairwise_iou
from zsd.models.proposals import ProposalGenerator, Proposals, compute_location_centers
from zsd.models.single_scale_refiner import BoxRefiner

_DILATIONS = (1, 2, 4, 8)
_CENTER_FRACTION = 0.6
_DISTANCE_LOGIT_OFFSET = 1.5


class SingleScaleNetwork(ProposalGenerator):
    """Each spatial location predicts one box, and that box's IoU with an object."""

    stored_names: ClassVar[dict[str, str]] = {"input_projection": "reduce", "predictor": "predict"}

    def __init__(self, record: dict[str, Any]) -> None:
        super().__init__(record)
        feature_dim = record["width"]
        channels = record["config"]["channels"]
        self.nms_threshold = record["config"]["nms"]
        self.input_projection = nn.Sequential(
            nn.LayerNorm(feature_dim), nn.Linear(feature_dim, channels)
        )
        self.blocks = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
            for dilation in _DILATIONS
        )
        self.predictor = nn.Linear(channels, 5)
        self.refiner = BoxRefiner()

    def generate_proposals(self, batch: ProposalInputs) -> Proposals:
        feature_maps = batch.proposal_maps[-1].float()
        hidden = self.input_projection(feature_maps)
        for block in self.blocks:
            normalized = functional.layer_norm(hidden, hidden.shape[-1:]).permute(0, 3, 1, 2)
            hidden = hidden + functional.gelu(block(normalized)).permute(0, 2, 3, 1)
        with torch.autocast(feature_maps.device.type, enabled=False):  # boxes need fp32
            outputs = self.predictor(hidden.flatten(1, 2).float()) / math.sqrt(len(self.blocks) + 1)
            grid_size = feature_maps.shape[1]
            centers = compute_location_centers(grid_size, grid_size, feature_maps.device)
            distances = (outputs[..., :4] - _DISTANCE_LOGIT_OFFSET).sigmoid()
            corners = [centers - distances[..., :2], centers + distances[..., 2:]]
            dense_boxes = torch.cat(corners, dim=-1).clamp(0, 1)
            dense_scores = outputs[..., 4].sigmoid()
            results = [
                self.refiner.refine_proposals(feature_map, *self._select_boxes(boxes, scores))
                for feature_map, boxes, scores in zip(
                    feature_maps, dense_boxes, dense_scores, strict=True
                )
            ]
        boxes, objectness = map(torch.stack, zip(*results, strict=True))
        dense_predictions = torch.cat([dense_boxes, dense_scores[..., None]], dim=-1)
        return Proposals(boxes, objectness, dense_predictions.unflatten(1, (grid_size, grid_size)))

    def _select_boxes(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return one image's top boxes [K, 4] after NMS and their scores [K], padded with zeros.

        A box's score is scaled by its mean IoU with the boxes predicted inside it, and a box is
        replaced by the weighted mean of the boxes that it suppresses.
        """
        pairwise_iou = compute_pairwise_iou(boxes)
        is_central = _find_central_locations(boxes, math.isqrt(len(boxes)))
        agreement = (pairwise_iou * is_central).sum(0) / is_central.sum(0).clamp(min=1)
        scores = scores * agreement.sqrt()
        kept_indices = apply_nms(boxes, scores, self.nms_threshold)[: self.proposal_count]
        weights = (pairwise_iou[kept_indices] >= self.nms_threshold) * scores**2
        padding = self.proposal_count - len(kept_indices)
        return (
            functional.pad(functional.normalize(weights, p=1) @ boxes, (0, 0, 0, padding)),
            functional.pad(scores[kept_indices], (0, padding)),
        )


def _find_central_locations(boxes: Tensor, grid_size: int) -> Tensor:
    """Return [H * H, G] whether each location is in the center of each of `boxes` [G, 4]."""
    top_left = boxes[:, :2].T
    bottom_right = boxes[:, 2:].T
    radius = ((bottom_right - top_left) * _CENTER_FRACTION / 2).clamp(min=0.5 / grid_size)
    coordinates = (torch.arange(grid_size, device=boxes.device)[:, None] + 0.5) / grid_size
    distance = (coordinates - (top_left + bottom_right)[:, None] / 2).abs()  # [2, H, G]
    is_central_x, is_central_y = distance <= radius[:, None]
    return (is_central_y[:, None] & is_central_x[None]).flatten(0, 1)
