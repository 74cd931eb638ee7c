"""torchvision's region proposal network, with its per-image loops replaced by batch operations."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import (
    RegionProposalNetwork,
    RPNHead,
    concat_box_prediction_layers,
)

from zsd.config.end_to_end import PresetConfig
from zsd.methods.shared.box_iou import compute_box_iou
from zsd.models.box_ops import gather_boxes
from zsd.models.faster_rcnn_boxes import (
    BoxCoder,
    compute_nms_mask,
    sample_balanced_indices,
)
from zsd.models.faster_rcnn_inputs import TrainingBatch
from zsd.models.roi_sampling import find_ignored_proposals

_ANCHOR_ASPECT_RATIOS = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class AnchorPredictions:
    anchors: Tensor  # [A, 4], the same for every image
    level_anchor_counts: list[int]
    logits: Tensor  # [B, A]
    deltas: Tensor  # [B, A, 4]


class BatchedRPN(RegionProposalNetwork):  # type: ignore[misc]
    def __init__(self, preset: PresetConfig, in_channels: int) -> None:
        sizes = preset.level_anchor_sizes
        anchor_generator = AnchorGenerator(sizes, (_ANCHOR_ASPECT_RATIOS,) * len(sizes))
        post_nms_top_n = {
            "training": preset.rpn_post_nms_top_n_train,
            "testing": preset.rpn_post_nms_top_n_test,
        }
        pre_nms_factor = 1 if preset.pooling == "pyramid" else 6  # the limit is for each level
        super().__init__(
            anchor_generator,
            RPNHead(in_channels, anchor_generator.num_anchors_per_location()[0]),
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={mode: count * pre_nms_factor for mode, count in post_nms_top_n.items()},
            post_nms_top_n=post_nms_top_n,
            nms_thresh=0.7,
        )
        self.box_coder = BoxCoder()

    def forward(
        self, images: ImageList, feature_maps: list[Tensor], objectness_kernel: Tensor
    ) -> AnchorPredictions:
        """Run the head, with `objectness_kernel` as the weight of its `cls_logits`."""
        level_logits = []
        level_deltas = []
        for feature_map in feature_maps:
            hidden = self.head.conv(feature_map)
            logits = functional.conv2d(hidden, objectness_kernel, self.head.cls_logits.bias)
            level_logits.append(logits.float())
            level_deltas.append(self.head.bbox_pred(hidden).float())
        first_image = ImageList(images.tensors[:1], images.image_sizes[:1])
        (anchors,) = self.anchor_generator(first_image, level_logits)
        logits, deltas = concat_box_prediction_layers(level_logits, level_deltas)
        return AnchorPredictions(
            anchors=anchors,
            level_anchor_counts=[level.shape[1:].numel() for level in level_logits],
            logits=logits.view(-1, len(anchors)),
            deltas=deltas.view(-1, len(anchors), 4),
        )

    @torch.no_grad()
    def select_proposals(
        self, predictions: AnchorPredictions, max_coordinates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return boxes [B, K, 4] and descending scores [B, K]. Padding has the score 0.

        The proposals are those of `filter_proposals`. `max_coordinates` is [B, 1, 4].
        """
        logits, indices = self._select_top_anchors(predictions)
        level_size = logits.shape[2]
        logits = logits.flatten(1)
        indices = indices.flatten(1)
        deltas = gather_boxes(predictions.deltas, indices)
        boxes = self.box_coder.decode(deltas, predictions.anchors[indices], max_coordinates)
        is_kept = compute_nms_mask(boxes.view(-1, level_size, 4), self.nms_thresh, self.training)
        is_large_enough = (boxes[..., 2:] - boxes[..., :2]).amin(dim=2) >= self.min_size
        logits = logits.masked_fill(~(is_kept.view_as(logits) & is_large_enough), -torch.inf)
        logits, order = logits.sort(dim=1, descending=True, stable=True)
        count = self.post_nms_top_n()
        return gather_boxes(boxes, order[:, :count]), logits[:, :count].sigmoid()

    def label_anchors(self, anchors: Tensor, batch: TrainingBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return masks of the foreground and the background anchors, and each one's object index.

        All are [B, A]. An anchor whose best match is an ignored box is not background.
        """
        iou = compute_box_iou(batch.boxes[:, :, None], anchors)  # [B, G, A]
        overall_max_iou = iou.amax(dim=1)
        iou.masked_fill_(batch.labels[..., None] < 0, -1)
        max_iou, matched_indices = iou.max(dim=1)
        best_iou = iou.amax(dim=2, keepdim=True)
        is_best_anchor = (iou == best_iou.where(best_iou > 0, torch.inf)).any(dim=1)
        is_foreground = is_best_anchor | (max_iou >= self.proposal_matcher.high_threshold)
        is_ignored = find_ignored_proposals(overall_max_iou, overall_max_iou > max_iou)
        has_low_iou = max_iou < self.proposal_matcher.low_threshold
        return is_foreground, has_low_iou & ~is_foreground & ~is_ignored, matched_indices

    def compute_losses(
        self, predictions: AnchorPredictions, batch: TrainingBatch
    ) -> dict[str, Tensor]:
        anchors = predictions.anchors
        is_foreground, is_background, matched_indices = self.label_anchors(anchors, batch)
        indices = sample_balanced_indices(
            is_foreground,
            is_background,
            batch.draw_sampling_keys(len(anchors)),
            self.fg_bg_sampler.batch_size_per_image,
            self.fg_bg_sampler.positive_fraction,
        )
        is_foreground = is_foreground.gather(1, indices)
        objectness_loss = functional.binary_cross_entropy_with_logits(
            predictions.logits.gather(1, indices), is_foreground.float()
        )
        matched_boxes = gather_boxes(batch.boxes, matched_indices.gather(1, indices))
        box_regression_loss = self.box_coder.compute_loss(
            gather_boxes(predictions.deltas, indices),
            anchors[indices],
            matched_boxes,
            is_foreground,
            beta=1 / 9,
        )
        return {"loss_objectness": objectness_loss, "loss_rpn_box_reg": box_regression_loss}

    def _select_top_anchors(self, predictions: AnchorPredictions) -> tuple[Tensor, Tensor]:
        """Return the logits and indices [B, levels, K] of each level's best anchors, in order."""
        count = min(self.pre_nms_top_n(), max(predictions.level_anchor_counts))
        level_logits = []
        level_indices = []
        offset = 0
        for logits in predictions.logits.split_with_sizes(predictions.level_anchor_counts, dim=1):
            top_logits, indices = logits.topk(min(count, logits.shape[1]))
            padding = (0, count - indices.shape[1])
            level_logits.append(functional.pad(top_logits, padding, value=-torch.inf))
            level_indices.append(functional.pad(indices + offset, padding))
            offset += logits.shape[1]
        return torch.stack(level_logits, dim=1), torch.stack(level_indices, dim=1)
