"""A Faster R-CNN without its classifier. Boxes are xyxy pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FasterRCNNConfig
from zsd.models.faster_rcnn_context import ContextGrid, GlobalContext
from zsd.models.faster_rcnn_inputs import ResizedImageTransform
from zsd.models.faster_rcnn_roi_heads import CascadeRoIHeads, RoIOutputs
from zsd.models.faster_rcnn_rpn import AnchorPredictions, BatchedRPN
from zsd.models.resnet_backbone import build_backbone, load_frozen_batch_norm_resnet


@dataclass(frozen=True)
class RPNOutputs:
    """The outputs of the backbone and the RPN for B images."""

    feature_maps: list[Tensor]  # those from which RoIs are pooled, finest first
    max_coordinates: Tensor  # [B, 1, 4] each image's width, height, width and height
    predictions: AnchorPredictions
    context: Tensor  # [B, G, G, D]
    image_features: Tensor | None  # [B, C], if the method fuses context
    global_features: Tensor | None  # [B, C, S, S], likewise


class FasterRCNN(nn.Module):
    """Has the four parts of torchvision's `GeneralizedRCNN`, under the same names."""

    stored_names: ClassVar[dict[str, str]] = {
        "backbone.body.conv1": "trunk.stem.0",
        **{f"backbone.body.layer{index + 1}": f"trunk.layers.{index}" for index in range(4)},
        "backbone.fpn": "trunk.pyramid",
        "roi_heads.box_head": "trunk.heads",
        "roi_heads.bbox_pred": "move",
        "context_grid": "context",
        "background_projection": "t",
        "background_vector": "v_b",
    }

    def __init__(
        self, config: FasterRCNNConfig, weights_path: Path | None, compute_device: ComputeDevice
    ) -> None:
        """`weights_path` is the pretrained ResNet, or None if a stored state will be loaded."""
        super().__init__()
        self.config = config
        self.compute_device = compute_device
        preset = config.preset
        requirements = config.requirements
        memory_format = compute_device.training_memory_format

        resnet = load_frozen_batch_norm_resnet(preset.architecture, weights_path)
        self.transform = ResizedImageTransform(preset)
        self.backbone = build_backbone(resnet, preset, memory_format)
        map_channels = preset.map_channels
        self.rpn = BatchedRPN(preset, map_channels)
        self.roi_heads = CascadeRoIHeads(config, resnet, map_channels, compute_device)
        self.feature_dim = self.roi_heads.feature_dim

        last_channels = preset.stage_channels[-1]
        self.context_grid_size = 1
        if requirements.uses_context:
            self.context_grid = ContextGrid(last_channels, self.feature_dim)
            self.context_grid_size = self.context_grid.grid_size
        if requirements.fuses_context:
            self.global_context = GlobalContext(
                last_channels, map_channels, self.roi_heads.roi_size, preset.strides[-1]
            )
        vector_dim = requirements.background_vector_dim
        if vector_dim:  # objectness is -x T v_b, so -T v_b replaces the RPN's objectness kernel
            kernel = self.rpn.head.cls_logits.weight.requires_grad_(False)
            projection = 0.01 * torch.randn(*kernel.shape[:2], vector_dim)
            self.background_projection = nn.Parameter(projection)
            self.background_vector = nn.Buffer(torch.zeros(vector_dim))
        self.to(compute_device.device).to(memory_format=memory_format)

    def forward(
        self, images: Sequence[Tensor], background_vector: Tensor | None = None
    ) -> RPNOutputs:
        """Run the backbone and the RPN on uint8 `images` [H, W, 3].

        In training, `background_vector` is the method's own, so that it gets a gradient.
        """
        device = self.compute_device.device
        requirements = self.config.requirements
        strides = self.config.preset.strides
        image_list, _ = self.transform([image.to(device).permute(2, 0, 1) for image in images])
        image_sizes = image_list.image_sizes
        pixels = image_list.tensors.contiguous(memory_format=torch.channels_last)
        kernel = self._compute_objectness_kernel(background_vector)
        context = pixels.new_zeros(len(images), 1, 1, self.feature_dim)
        image_features = None
        global_features = None
        with self.compute_device.autocast():
            feature_maps, last_stage_output = self.backbone(pixels)
            predictions = self.rpn(image_list, feature_maps, kernel)
            if requirements.uses_context:
                context = self.context_grid.compute_grid(
                    last_stage_output, image_sizes, strides[-1]
                )
            if requirements.fuses_context:
                image_features, global_features = self.global_context(
                    last_stage_output, image_sizes
                )
        max_coordinates = torch.tensor([[[width, height] * 2] for height, width in image_sizes])
        return RPNOutputs(
            feature_maps=feature_maps[: len(strides)],  # the FPN's last level serves only the RPN
            max_coordinates=max_coordinates.float().to(device, non_blocking=True),
            predictions=predictions,
            context=context,
            image_features=image_features,
            global_features=global_features,
        )

    def select_proposals(self, rpn_outputs: RPNOutputs) -> tuple[Tensor, Tensor]:
        """Return boxes [B, K, 4] and descending scores [B, K]. Padding has the score 0."""
        return self.rpn.select_proposals(rpn_outputs.predictions, rpn_outputs.max_coordinates)

    def run_roi_heads(self, rpn_outputs: RPNOutputs, boxes: Tensor) -> RoIOutputs:
        """Pool and regress `boxes` [B, R, 4]."""
        return self.roi_heads(
            rpn_outputs.feature_maps,
            boxes,
            rpn_outputs.max_coordinates,
            rpn_outputs.global_features,
        )

    def get_pretrained_parameters(self) -> list[nn.Parameter]:
        parameters = list(self.backbone.body.parameters())
        if self.config.preset.pooling == "c4":
            parameters += self.roi_heads.box_head.parameters()
        return parameters

    def _compute_objectness_kernel(self, background_vector: Tensor | None) -> Tensor:
        if not self.config.requirements.background_vector_dim:
            return self.rpn.head.cls_logits.weight
        if background_vector is None:
            background_vector = self.background_vector
        return -(self.background_projection @ background_vector)[..., None, None]
