"""The inputs of the Faster R-CNN: resized images, and their ground truth padded into a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from zsd.config.end_to_end import PresetConfig
from zsd.models.encoders import IMAGENET_MEAN, IMAGENET_STD


@dataclass(frozen=True)
class TrainingExample:
    """One image and its ground truth. Boxes are xyxy in the resized image's pixels."""

    image: Tensor  # [H, W, 3] uint8
    boxes: Tensor  # [G, 4], G > 0
    labels: Tensor  # [G]
    ignored_boxes: Tensor  # [I, 4] crowd and difficult boxes
    seed: int  # of the anchor and RoI sampling


@dataclass(frozen=True)
class TrainingBatch:
    """B examples. Each row of `boxes` holds the objects, the ignored boxes, and then zeros."""

    images: list[Tensor]
    boxes: Tensor  # [B, G, 4]
    labels: Tensor  # [B, G]; -1 for an ignored box and for padding
    seeds: list[int]

    @classmethod
    def collate(cls, examples: Sequence[TrainingExample]) -> Self:
        all_boxes = [torch.cat([example.boxes, example.ignored_boxes]) for example in examples]
        boxes = pad_sequence(all_boxes, batch_first=True)
        labels = torch.full(boxes.shape[:2], -1)
        for row, example in zip(labels, examples, strict=True):
            row[: len(example.labels)] = example.labels
        images = [example.image for example in examples]
        return cls(images, boxes, labels, [example.seed for example in examples])

    def __len__(self) -> int:
        return len(self.images)

    def pin_memory(self) -> Self:
        """`DataLoader` calls this, so that `to` does not block."""
        return self._map_tensors(Tensor.pin_memory)

    def to(self, device: torch.device) -> Self:
        return self._map_tensors(lambda tensor: tensor.to(device, non_blocking=True))

    def draw_sampling_keys(self, count: int) -> Tensor:
        """Return [B, count] uniform random values. Each row depends only on its image's seed."""
        keys = self.boxes.new_empty(len(self), count)
        generator = torch.Generator(keys.device)
        for row, seed in zip(keys, self.seeds, strict=True):
            row.uniform_(generator=generator.manual_seed(seed))
        return keys

    def _map_tensors(self, function: Callable[[Tensor], Tensor]) -> Self:
        return replace(
            self,
            images=list(map(function, self.images)),
            boxes=function(self.boxes),
            labels=function(self.labels),
        )


class ResizedImageTransform(GeneralizedRCNNTransform):  # type: ignore[misc]
    """Normalizes and pads uint8 images [3, H, W] that `resize_image` has already resized."""

    def __init__(self, preset: PresetConfig) -> None:
        super().__init__(preset.min_size, preset.max_size, IMAGENET_MEAN, IMAGENET_STD)
        # Buffers, since the base class copies both to the device for every image.
        self.pixel_mean = nn.Buffer(255 * torch.tensor(IMAGENET_MEAN), persistent=False)
        self.pixel_std = nn.Buffer(255 * torch.tensor(IMAGENET_STD), persistent=False)

    def normalize(self, image: Tensor) -> Tensor:
        return (image - self.pixel_mean[:, None, None]) / self.pixel_std[:, None, None]

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


def resize_image(image: Image.Image, preset: PresetConfig) -> Tensor:
    """Return uint8 [H, W, 3], as large as `min_size` and `max_size` allow."""
    scale = min(preset.min_size / min(image.size), preset.max_size / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BILINEAR)))
