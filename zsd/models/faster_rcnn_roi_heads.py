"""The RoI heads of the Faster R-CNN without a classifier: pooling, box head and box regression."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import TwoMLPHead

from zsd.methods.shared.box_iou import compute_box_iou
from zsd.methods.shared.layers import zero_linear
from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FasterRCNNConfig
from zsd.models.faster_rcnn_boxes import BoxCoder
from zsd.models.faster_rcnn_roi_align import BatchedRoIAlign

_FPN_HIDDEN_DIM = 1024
_C5_HIDDEN_DIM = 256


@dataclass(frozen=True)
class RoIOutputs:
    """The outputs of the cascade's stages for R boxes in each of B images."""

    features: Tensor  # [B, R, D] every stage's feature, concatenated
    stage_boxes: Tensor  # [B, R, stages + 1, 4] each stage's input, then the last one's output
    box_deltas: Tensor  # [B, R, stages, 4]


class MLPHead(TwoMLPHead):  # type: ignore[misc]
    stored_names: ClassVar[dict[str, str]] = {"fc6": "1", "fc7": "3"}


class CascadeRoIHeads(nn.Module):
    """Has a box head and a class-agnostic regressor for each stage. Most methods have one stage."""

    def __init__(
        self, config: FasterRCNNConfig, resnet: Any, in_channels: int, compute_device: ComputeDevice
    ) -> None:
        super().__init__()
        preset = config.preset
        self.compute_device = compute_device
        self.pooling = preset.pooling
        self.iou_thresholds = config.requirements.cascade_iou_thresholds
        self.roi_size = preset.roi_size or (3 if preset.pooling == "c5" else 7)
        self.box_roi_pool = BatchedRoIAlign(preset.strides, self.roi_size, preset.canonical_scale)
        self.box_coder = BoxCoder(center_weight=10, size_weight=5)
        head_dims = {"pyramid": _FPN_HIDDEN_DIM, "c4": resnet.fc.in_features, "c5": _C5_HIDDEN_DIM}
        self.head_dim: int = head_dims[preset.pooling]
        stage_feature_dim = in_channels if preset.pooling == "c5" else self.head_dim
        self.feature_dim = stage_feature_dim * len(self.iou_thresholds)
        self.box_head = nn.ModuleList()
        self.bbox_pred = nn.ModuleList()
        for _ in self.iou_thresholds:
            if preset.pooling == "c4":
                head = nn.Sequential(deepcopy(resnet.layer4), resnet.avgpool, nn.Flatten())
            else:
                head = MLPHead(in_channels * self.roi_size**2, self.head_dim)
            self.box_head.append(head)
            self.bbox_pred.append(zero_linear(self.head_dim, 4))

    def forward(
        self,
        feature_maps: list[Tensor],
        boxes: Tensor,
        max_coordinates: Tensor,
        global_features: Tensor | None,
    ) -> RoIOutputs:
        """Pool and regress `boxes` [B, R, 4], once for each stage.

        `global_features` [B, C, S, S] is added to each pooled RoI, as in MLC's equation 4.
        """
        batch_shape = boxes.shape[:2]
        stage_boxes = [boxes]
        stage_features = []
        stage_deltas = []
        for box_head, bbox_pred in zip(self.box_head, self.bbox_pred, strict=True):
            pooled = self.box_roi_pool(feature_maps, stage_boxes[-1])
            if global_features is not None:
                pooled = pooled + global_features[:, None].to(pooled.dtype)
            pooled = pooled.flatten(0, 1)
            if self.pooling == "c4":
                pooled = pooled.contiguous(memory_format=self.compute_device.training_memory_format)
            with self.compute_device.autocast():
                head_features = box_head(pooled)
            head_features = head_features.float()
            features = pooled.float().mean(dim=(2, 3)) if self.pooling == "c5" else head_features
            deltas = bbox_pred(head_features).unflatten(0, batch_shape)
            stage_features.append(features.unflatten(0, batch_shape))
            stage_deltas.append(deltas)
            stage_boxes.append(
                self.box_coder.decode(deltas.detach(), stage_boxes[-1], max_coordinates)
            )
        return RoIOutputs(
            features=torch.cat(stage_features, dim=2),
            stage_boxes=torch.stack(stage_boxes, dim=2),
            box_deltas=torch.stack(stage_deltas, dim=2),
        )

    def compute_box_loss(self, outputs: RoIOutputs, matched_boxes: Tensor) -> Tensor:
        """Sum the stages' smooth L1 losses, each with half the weight of the one before."""
        losses = []
        for stage_index, threshold in enumerate(self.iou_thresholds):
            boxes = outputs.stage_boxes[:, :, stage_index]
            deltas = outputs.box_deltas[:, :, stage_index]
            is_positive = compute_box_iou(boxes, matched_boxes) > threshold
            loss = self.box_coder.compute_loss(deltas, boxes, matched_boxes, is_positive, beta=1)
            losses.append(loss / 2**stage_index)
        return torch.stack(losses).sum()
