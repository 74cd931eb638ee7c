"""A Faster R-CNN with a method as its classifier, and its training losses."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zsd.methods.shared.box_iou import compute_box_iou
from zsd.methods.shared.regions import Regions
from zsd.models.box_ops import gather_boxes
from zsd.models.faster_rcnn import FasterRCNN, RPNOutputs
from zsd.models.faster_rcnn_boxes import sample_balanced_indices
from zsd.models.faster_rcnn_inputs import TrainingBatch
from zsd.models.faster_rcnn_roi_heads import RoIOutputs
from zsd.models.predictor import ZeroShotPredictor
from zsd.models.roi_sampling import label_proposals

LOSS_NAMES = ("loss_objectness", "loss_rpn_box_reg", "loss_box_reg", "loss_classifier")


@dataclass(frozen=True)
class SampledProposals:
    boxes: Tensor  # [B, R, 4]
    matched_boxes: Tensor  # [B, R, 4] ground truth
    labels: Tensor  # [B, R]


class ZeroShotRCNN(nn.Module):
    """Each image has its own seed and as many RoIs as any other, however a batch is sharded."""

    def __init__(self, network: FasterRCNN, predictor: ZeroShotPredictor) -> None:
        super().__init__()
        self.network = network
        self.predictor = predictor

    def forward(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Return each loss of `LOSS_NAMES`, averaged over the images."""
        network = self.network
        batch = batch.to(network.compute_device.device)
        rpn_outputs = network(batch.images, self.get_background_vector())
        losses = network.rpn.compute_losses(rpn_outputs.predictions, batch)
        proposals, scores = network.select_proposals(rpn_outputs)
        sample = self.sample_proposals(proposals, scores > 0, batch)
        roi_outputs = network.run_roi_heads(rpn_outputs, sample.boxes)
        regions = self._build_regions(rpn_outputs, roi_outputs, sample, batch)
        return losses | {
            "loss_box_reg": network.roi_heads.compute_box_loss(roi_outputs, sample.matched_boxes),
            "loss_classifier": self.predictor.method.loss(
                self.predictor.normalize_regions(regions), sample.labels.flatten()
            ),
        }

    def get_background_vector(self) -> Tensor | None:
        """Return the method's vector without centering, with which it would start at zero."""
        centered_vector = self.predictor.method.background_vector()
        return None if centered_vector is None else centered_vector + self.predictor.vector_mean

    def sample_proposals(
        self, proposals: Tensor, is_valid: Tensor, batch: TrainingBatch
    ) -> SampledProposals:
        """Sample RoIs from the objects' boxes, and from `proposals` [B, K, 4] where `is_valid`."""
        config = self.network.config
        method = self.predictor.method
        boxes = torch.cat([proposals, batch.boxes], dim=1)
        is_valid = torch.cat([is_valid, batch.labels >= 0], dim=1)
        iou = compute_box_iou(boxes[:, :, None], batch.boxes[:, None])
        max_iou, matched_indices = iou.max(dim=2)
        matched_labels = batch.labels.gather(1, matched_indices)
        is_foreground, is_background = label_proposals(
            max_iou,
            matched_labels < 0,
            config.requirements.cascade_iou_thresholds[0],
            method.background_iou_range,
        )
        indices = sample_balanced_indices(
            is_foreground & is_valid,
            is_background & is_valid,
            batch.draw_sampling_keys(boxes.shape[1]),
            config.preset.box_batch_size_per_image,
            config.preset.box_positive_fraction,
        )
        return SampledProposals(
            boxes=gather_boxes(boxes, indices),
            matched_boxes=gather_boxes(batch.boxes, matched_indices.gather(1, indices)),
            labels=matched_labels.masked_fill(~is_foreground, method.background).gather(1, indices),
        )

    def _build_regions(
        self,
        rpn_outputs: RPNOutputs,
        roi_outputs: RoIOutputs,
        sample: SampledProposals,
        batch: TrainingBatch,
    ) -> Regions:
        scale = rpn_outputs.max_coordinates
        features = roi_outputs.features.flatten(0, 1)
        stage_boxes = (roi_outputs.stage_boxes[:, :, :-1] / scale[:, None]).flatten(0, 1)
        image_indices = torch.arange(len(batch), device=features.device)
        seen_labels = torch.arange(self.predictor.method.background, device=features.device)
        return Regions(
            features=features,
            boxes=stage_boxes[:, 0],
            objectness=features.new_ones(len(features)),
            image=image_indices[:, None].expand_as(sample.labels).flatten(),
            context=rpn_outputs.context,
            dense_predictions=features.new_zeros(len(batch), 1, 1, 5),
            targets=(sample.matched_boxes / scale).flatten(0, 1),
            stage_boxes=stage_boxes,
            image_features=rpn_outputs.image_features,
            image_labels=(batch.labels[..., None] == seen_labels).any(dim=1),
        )
