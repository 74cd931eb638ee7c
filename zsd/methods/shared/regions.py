"""The input of a method: a batch of region features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Regions:
    """R regions of B images. Boxes are normalized xyxy."""

    features: Tensor  # [R, D]
    boxes: Tensor  # [R, 4]
    objectness: Tensor  # [R] the proposal's score; 1 for a ground-truth box
    image: Tensor  # [R] each region's index into `context` and `dense_predictions`
    context: Tensor  # [B, G, G, D] the feature map, average-pooled to a coarse grid
    dense_predictions: Tensor  # [B, H, H, 5] the box and score proposed at each spatial location
    targets: Tensor  # [R, 4] in training, each region's matched ground-truth box; else `boxes`
    stage_boxes: Tensor | None = None  # [R, stages, 4] in end-to-end training, each stage's input
    # In end-to-end training: [B, C] GMP + GAP of the context map, if the method fuses context,
    image_features: Tensor | None = None
    # and [B, S] whether each seen class is annotated in the image.
    image_labels: Tensor | None = None

    def __len__(self) -> int:
        return len(self.features)

    def to(self, device: torch.device) -> Self:
        """Move to `device`, and convert the floating-point tensors to fp32."""
        tensors = {name: tensor.to(device) for name, tensor in self._get_tensors().items()}
        float_tensors = {name: t.float() for name, t in tensors.items() if t.is_floating_point()}
        return type(self)(**(tensors | float_tensors))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        shifted_batches = []
        image_offset = 0
        for batch in batches:
            shifted_batches.append(replace(batch, image=batch.image + image_offset))
            image_offset += len(batch.context)
        tensors = {
            name: torch.cat([getattr(batch, name) for batch in shifted_batches])
            for name in batches[0]._get_tensors()
        }
        return cls(**tensors)

    def _get_tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}
