"""The region extractor of the end-to-end regime: a trained Faster R-CNN."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from zsd.data.image_dataset import LazyImage
from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FasterRCNNConfig
from zsd.models.faster_rcnn import FasterRCNN
from zsd.models.faster_rcnn_inputs import resize_image
from zsd.models.region_extractor import ImageRegions, RegionExtractor, RegionShapes
from zsd.models.state_dict import export_state, import_state
from zsd.utils.files import load_arrays
from zsd.utils.hashing import compute_hash


class FasterRCNNExtractor(RegionExtractor):
    def __init__(self, network: FasterRCNN) -> None:
        self.network = network.eval()
        self.compute_device = network.compute_device
        self.shapes = RegionShapes(
            proposal_count=network.config.preset.rpn_post_nms_top_n_test,
            feature_dim=network.feature_dim,
            context_grid_size=network.context_grid_size,
            dense_grid_size=1,  # an RPN has no dense predictions for a method to read
        )

    @classmethod
    def load(
        cls, config: FasterRCNNConfig, network_path: Path, compute_device: ComputeDevice
    ) -> Self:
        network = FasterRCNN(config, None, compute_device)
        arrays, _ = load_arrays(network_path)
        import_state(network, arrays, network_path)
        return cls(network)

    def extract_regions(
        self, images: Sequence[LazyImage], ground_truth: Sequence[Tensor]
    ) -> list[ImageRegions]:
        """Run each image alone, so that no other image's size changes its padding."""
        return list(map(self._extract_from_image, images, ground_truth))

    def compute_hash(self) -> str:
        precision = self.compute_device.description
        return compute_hash(export_state(self.network), self.network.config, precision)

    def _extract_from_image(self, image: LazyImage, ground_truth: Tensor) -> ImageRegions:
        rpn_outputs = self.network([resize_image(image.load(), self.network.config.preset)])
        (proposals,), (scores,) = self.network.select_proposals(rpn_outputs)
        count = int((scores > 0).sum())
        scale = rpn_outputs.max_coordinates[0]
        all_boxes = torch.cat([proposals[:count], ground_truth.to(scale.device) * scale])
        roi_outputs = self.network.run_roi_heads(rpn_outputs, all_boxes[None])
        features = roi_outputs.features[0]
        boxes = roi_outputs.stage_boxes[0, :count, -1] / scale
        padding = self.shapes.proposal_count - count
        return ImageRegions(
            boxes=functional.pad(boxes, (0, 0, 0, padding)),
            objectness=functional.pad(scores[:count], (0, padding)),
            features=functional.pad(features[:count], (0, 0, 0, padding)),
            context=rpn_outputs.context[0],
            dense_predictions=scale.new_zeros(1, 1, 5),
            ground_truth_features=features[count:],
        )
