"""The peer of the `step` job: torchvision's Faster R-CNN, configured like that of zsd."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn
from torchvision.models import get_model
from torchvision.models.detection import FasterRCNN as TorchvisionFasterRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from zsd.config.end_to_end import PresetConfig
from zsd.models.faster_rcnn import FasterRCNN
from zsd.models.faster_rcnn_inputs import TrainingBatch
from zsd.models.resnet_backbone import list_pyramid_inputs
from zsd.models.zero_shot_rcnn import ZeroShotRCNN
from zsd.utils.hub import WEIGHTS_FILENAME, resolve_model_directory

_LEARNING_RATE = 1e-6


class TorchvisionTrainer:
    """Takes the steps of `train_one_epoch` in torchvision's detection reference.

    Its detector has the weights, trained stages, image size, anchors, RoI counts and box head of
    `model`. `use_amp` is the reference's `--amp`: fp16 with a gradient scaler.
    """

    def __init__(self, model: ZeroShotRCNN, use_amp: bool) -> None:
        network = model.network
        self.device = network.compute_device.device
        self.model = _build_model(network, len(model.predictor.seen_classes))
        self.model.to(self.device).train()
        self.optimizer = _create_optimizer(self.model, network.config.preset)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=use_amp)

    def train_step(self, batches: Sequence[TrainingBatch]) -> float:
        """Take one optimizer step on `batches`, and return the last one's loss."""
        for batch in batches:
            images = [image.to(self.device).permute(2, 0, 1) / 255 for image in batch.images]
            targets = []
            for boxes, labels in zip(batch.boxes, batch.labels.numpy(), strict=True):
                object_labels = torch.from_numpy(labels[labels >= 0] + 1)  # 0 is the background
                target = {"boxes": boxes[: len(object_labels)], "labels": object_labels}
                targets.append({name: tensor.to(self.device) for name, tensor in target.items()})
            with torch.autocast(self.device.type, enabled=self.scaler.is_enabled()):
                loss = torch.stack(list(self.model(images, targets).values())).sum()
            self.scaler.scale(loss).backward()
        loss_value = loss.item()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss_value


def _build_model(network: FasterRCNN, class_count: int) -> nn.Module:
    preset = network.config.preset
    resnet = _load_resnet(preset)
    roi_size = network.roi_heads.roi_size
    representation_size = network.roi_heads.head_dim
    if preset.pooling == "c4":
        box_head = nn.Sequential(resnet.layer4, resnet.avgpool, nn.Flatten())
    else:
        box_head = TwoMLPHead(preset.map_channels * roi_size**2, representation_size)
    return TorchvisionFasterRCNN(
        _build_backbone(resnet, preset),
        min_size=preset.min_size,
        max_size=preset.max_size,
        rpn_anchor_generator=deepcopy(network.rpn.anchor_generator),
        rpn_pre_nms_top_n_train=network.rpn.pre_nms_top_n(),
        rpn_post_nms_top_n_train=preset.rpn_post_nms_top_n_train,
        box_roi_pool=MultiScaleRoIAlign(["0", "1", "2", "3"], roi_size, sampling_ratio=2),
        box_head=box_head,
        box_predictor=FastRCNNPredictor(representation_size, class_count + 1),
        box_batch_size_per_image=preset.box_batch_size_per_image,
    )


def _load_resnet(preset: PresetConfig) -> Any:
    """Load the ResNet of `preset`, frozen up to `preset.first_trained_stage`."""
    resnet = get_model(preset.architecture, norm_layer=FrozenBatchNorm2d)
    resnet.load_state_dict(load_file(resolve_model_directory(preset.weights) / WEIGHTS_FILENAME))
    resnet.conv1.requires_grad_(False)
    for stage_number in range(1, preset.first_trained_stage):
        resnet.get_submodule(f"layer{stage_number}").requires_grad_(False)
    return resnet


def _build_backbone(resnet: Any, preset: PresetConfig) -> nn.Module:
    if preset.pooling == "pyramid":
        return BackboneWithFPN(resnet, *list_pyramid_inputs(preset), preset.map_channels)
    stem = [resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool]
    stages = [resnet.layer1, resnet.layer2, resnet.layer3]
    if preset.pooling == "c5":
        stages.append(resnet.layer4)
    backbone: Any = nn.Sequential(*stem, *stages)
    backbone.out_channels = preset.map_channels
    return backbone


def _create_optimizer(model: nn.Module, preset: PresetConfig) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if preset.optimizer == "sgd":
        return torch.optim.SGD(parameters, lr=_LEARNING_RATE, momentum=preset.momentum)
    return torch.optim.AdamW(parameters, lr=_LEARNING_RATE)
