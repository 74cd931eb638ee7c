"""RoIAlign on a feature pyramid, for the same number of boxes in every image."""

import math

import torch
from torch import Tensor
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import LevelMapper

from zsd.layers.roi_align import SAMPLING_RATIO, build_image_indices, pool_bins


class BatchedRoIAlign(MultiScaleRoIAlign):  # type: ignore[misc]
    """Computes the base class's result as one weighted sum of feature vectors for each bin.

    The base class waits for the device at every level, and copies each feature map to fp32 in
    another memory format.
    """

    def __init__(self, strides: list[int], output_size: int, canonical_scale: int) -> None:
        super().__init__(list(map(str, range(len(strides)))), output_size, SAMPLING_RATIO)
        # The base class would guess these from the first image, which may be heavily padded.
        self.scales = [1 / stride for stride in strides]
        self.map_levels = LevelMapper(
            int(math.log2(strides[0])), int(math.log2(strides[-1])), canonical_scale
        )

    def forward(self, feature_maps: list[Tensor], boxes: Tensor) -> Tensor:
        """Return [B, R, C, S, S] for `boxes` [B, R, 4] in xyxy pixels."""
        if boxes.device.type == "mps":  # torchvision has a kernel for it
            named_maps = dict(zip(self.featmap_names, feature_maps, strict=True))
            return super().forward(named_maps, list(boxes), []).unflatten(0, boxes.shape[:2])
        vectors = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in feature_maps])
        if not vectors.is_cuda:  # a CPU would accumulate the gradient in 16 bits
            vectors = vectors.float()
        image_indices = build_image_indices(boxes)
        flat_boxes = boxes.flatten(0, 1)
        levels = self._describe_levels(feature_maps)[self.map_levels([flat_boxes])]
        widths, heights, offsets, strides = levels.unbind(1)
        top_left, bottom_right = (flat_boxes / strides[:, None]).chunk(2, dim=1)
        scaled_boxes = torch.cat([top_left, bottom_right.maximum(top_left + 1)], dim=1)
        first_indices = offsets + image_indices * widths * heights
        pooled = pool_bins(vectors, first_indices, levels[:, :2], scaled_boxes, self.output_size[0])
        return pooled.unflatten(0, boxes.shape[:2]).movedim(4, 2)

    def _describe_levels(self, feature_maps: list[Tensor]) -> Tensor:
        """Return [levels, 4] each level's width, height, first vector index and stride."""
        level_rows = []
        offset = 0
        for feature_map, scale in zip(feature_maps, self.scales, strict=True):
            image_count, _, height, width = feature_map.shape
            level_rows.append([width, height, offset, round(1 / scale)])
            offset += image_count * height * width
        return torch.tensor(level_rows).to(feature_maps[0].device, non_blocking=True)
