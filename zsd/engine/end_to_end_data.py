"""The data of end-to-end training. The seed and the step determine it, so resuming is exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import Dataset

from zsd.config.end_to_end import PresetConfig
from zsd.data.image_dataset import ImageDataset
from zsd.models.box_ops import flip_boxes
from zsd.models.faster_rcnn_inputs import TrainingBatch, TrainingExample, resize_image
from zsd.utils.files import Array

ExampleKey = tuple[int, int]  # an image index, and the seed of its augmentation and sampling

# Images in one bin share batches, which then need little padding.
_ASPECT_RATIO_BINS = (0.7, 0.9, 1.1, 1.4)


class DetectionDataset(Dataset[TrainingExample]):
    """Resizes each image, and flips it if its seed is odd."""

    def __init__(self, images: ImageDataset, preset: PresetConfig) -> None:
        self.images = images
        self.preset = preset
        annotations = images.annotations
        self.boxes = annotations.normalize_boxes().astype(np.float32)
        self.is_ignored = annotations.is_ignored
        self.box_offsets = annotations.compute_box_offsets()

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, key: ExampleKey) -> TrainingExample:
        image_index, seed = key
        image = resize_image(self.images.load_image(image_index), self.preset)
        box_range = slice(self.box_offsets[image_index], self.box_offsets[image_index + 1])
        boxes = torch.tensor(self.boxes[box_range])
        if seed % 2 == 1:
            image = image.flip(1)
            boxes = flip_boxes(boxes)
        height, width, _ = image.shape
        boxes = boxes * torch.tensor([width, height, width, height])
        labels = torch.tensor(self.images.annotations.labels[box_range])
        is_ignored = torch.tensor(self.is_ignored[box_range])
        return TrainingExample(
            image=image,
            boxes=boxes[~is_ignored],
            labels=labels[~is_ignored],
            ignored_boxes=boxes[is_ignored],
            seed=seed,
        )


def collate_micro_batches(
    examples: Sequence[TrainingExample], micro_batch_size: int
) -> list[TrainingBatch]:
    """Split one step's `examples` into the batches whose gradients are accumulated."""
    return [
        TrainingBatch.collate(examples[start : start + micro_batch_size])
        for start in range(0, len(examples), micro_batch_size)
    ]


@dataclass(frozen=True)
class GroupedBatchSampler:
    """Yields this process's shard of each batch, from `first_step` to the end of training."""

    image_sizes: Array
    preset: PresetConfig
    seed: int
    first_step: int = 0
    rank: int = 0
    world_size: int = 1

    def __len__(self) -> int:
        return self.preset.count_steps(len(self.image_sizes)) - self.first_step

    def __iter__(self) -> Iterator[list[ExampleKey]]:
        steps_per_epoch = self.preset.count_steps_per_epoch(len(self.image_sizes))
        for step in range(self.first_step, self.first_step + len(self)):
            epoch, step_in_epoch = divmod(step, steps_per_epoch)
            if step == self.first_step or step_in_epoch == 0:
                batches = self._sample_epoch(epoch, steps_per_epoch)
            shard = batches[step_in_epoch, self.rank :: self.world_size]
            yield [(image_index, seed) for image_index, seed in shard.tolist()]

    def _sample_epoch(self, epoch: int, step_count: int) -> Array:
        """Return [steps, batch, 2] image indices and seeds. The last batch repeats some images."""
        generator = np.random.default_rng([self.seed, epoch])
        permutation = generator.permutation(len(self.image_sizes))
        indices = np.resize(permutation, step_count * self.preset.batch)
        aspect_ratios = self.image_sizes[indices, 0] / self.image_sizes[indices, 1]
        indices = indices[np.digitize(aspect_ratios, _ASPECT_RATIO_BINS).argsort(kind="stable")]
        keys = np.column_stack([indices, generator.integers(2**62, size=len(indices))])
        return generator.permutation(keys.reshape(step_count, -1, 2))
