"""The interface from images to regions, which both regimes implement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from zsd.data.image_dataset import LazyImage
from zsd.methods.shared.regions import Regions
from zsd.models.device import ComputeDevice


@dataclass(frozen=True)
class RegionShapes:
    proposal_count: int  # K
    feature_dim: int  # D
    context_grid_size: int  # G
    dense_grid_size: int  # H


@dataclass(frozen=True)
class ImageRegions:
    """One image's K proposals, padded with objectness 0. Boxes are normalized xyxy."""

    boxes: Tensor  # [K, 4]
    objectness: Tensor  # [K]
    features: Tensor  # [K, D]
    context: Tensor  # [G, G, D]
    dense_predictions: Tensor  # [H, H, 5]
    ground_truth_features: Tensor  # [number of ground-truth boxes, D]


class RegionExtractor(ABC):
    compute_device: ComputeDevice
    shapes: RegionShapes

    @abstractmethod
    def extract_regions(
        self, images: Sequence[LazyImage], ground_truth: Sequence[Tensor]
    ) -> list[ImageRegions]:
        """Propose and pool regions. Also pool `ground_truth`: normalized boxes for each image."""

    @abstractmethod
    def compute_hash(self) -> str:
        """Return a hash of the weights and settings that determine the regions."""

    def extract_proposals(self, images: Sequence[LazyImage]) -> Regions:
        """Return the proposals of `images` as one batch, in the precision of the region cache."""
        results = self.extract_regions(images, [torch.zeros(0, 4)] * len(images))
        boxes = torch.cat([result.boxes for result in results])
        return Regions(
            features=torch.cat([result.features for result in results]).half(),
            boxes=boxes,
            objectness=torch.cat([result.objectness for result in results]),
            image=torch.arange(len(images)).repeat_interleave(len(results[0].boxes)),
            context=torch.stack([result.context for result in results]).half(),
            dense_predictions=torch.stack([result.dense_predictions for result in results]).half(),
            targets=boxes,
        )
