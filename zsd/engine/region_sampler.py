"""Sampling batches of labeled regions from the training cache."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from zsd.config.training import TrainConfig
from zsd.engine.region_cache import RegionCache
from zsd.methods.shared.regions import Regions
from zsd.models.postprocessing import split_into_batches
from zsd.models.roi_sampling import label_proposals
from zsd.utils.files import Array

LabeledBatch = tuple[Regions, Tensor]
_FOREGROUND_IOU_THRESHOLD = 0.5
_GROUND_TRUTH_BATCH_SIZE = 256  # images


class RegionSampler:
    """Samples from `image_indices`. Labels index `class_names`, and other classes are ignored."""

    def __init__(
        self, cache: RegionCache, image_indices: Array, class_names: Sequence[str]
    ) -> None:
        self.cache = cache
        self.image_indices = image_indices
        self.background_label = len(class_names)
        annotations = cache.annotations
        label_map = np.full(len(annotations.classes), -1)
        label_map[annotations.get_labels(class_names)] = range(len(class_names))
        self.box_labels = label_map[annotations.labels]
        self.is_trainable_box = ~annotations.is_ignored & (self.box_labels >= 0)

    def iterate_ground_truth(self) -> Iterator[LabeledBatch]:
        """Yield every trainable ground-truth box, in order."""
        for indices in split_into_batches(self.image_indices, _GROUND_TRUTH_BATCH_SIZE):
            no_proposals = np.zeros((len(indices), self.cache.proposal_count), dtype=bool)
            regions, box_indices = self.cache.get_training_regions(
                indices, self.is_trainable_box, no_proposals
            )
            yield regions, torch.from_numpy(self.box_labels[box_indices])

    def sample_batches(
        self,
        config: TrainConfig,
        background_iou_range: tuple[float, float],
        generator: np.random.Generator,
    ) -> Iterator[LabeledBatch]:
        """Yield batches forever: images' ground-truth boxes, and samples of their proposals."""
        cumulative_weights = np.cumsum(self._compute_image_weights(config.balance))
        while True:
            quantiles = generator.random(config.images) * cumulative_weights[-1]
            indices = self.image_indices[np.searchsorted(cumulative_weights, quantiles)]
            is_foreground, is_background = self._label_proposals(indices, background_iou_range)
            foreground_mask = _sample_per_row(is_foreground, config.foreground, generator)
            background_mask = _sample_per_row(is_background, config.background, generator)
            proposal_mask = foreground_mask | background_mask
            regions, box_indices = self.cache.get_training_regions(
                indices, self.is_trainable_box, proposal_mask
            )
            labels = self.box_labels[box_indices]
            proposal_labels = labels[len(labels) - proposal_mask.sum() :]  # a view
            proposal_labels[~foreground_mask[proposal_mask]] = self.background_label
            yield regions, torch.from_numpy(labels)

    def _label_proposals(
        self, image_indices: Array, background_iou_range: tuple[float, float]
    ) -> tuple[Array, Array]:
        arrays = self.cache.arrays
        box_offsets = self.cache.box_offsets[image_indices, None]
        matched_box_indices = box_offsets + arrays["matched_indices"][image_indices]
        is_foreground, is_background = label_proposals(
            arrays["max_iou"][image_indices],
            ~self.is_trainable_box[matched_box_indices],
            _FOREGROUND_IOU_THRESHOLD,
            background_iou_range,
        )
        is_padding = arrays["objectness"][image_indices] <= 0
        return is_foreground & ~is_padding, is_background & ~is_padding

    def _compute_image_weights(self, balance: float) -> Array:
        """Weight each image by the box count of its rarest class, to the power -`balance`."""
        annotations = self.cache.annotations
        box_mask = np.isin(annotations.image_indices, self.image_indices) & self.is_trainable_box
        labels = self.box_labels[box_mask]
        box_weights = np.bincount(labels)[labels] ** -float(balance)
        image_weights = np.zeros(annotations.image_count)
        np.maximum.at(image_weights, annotations.image_indices[box_mask], box_weights)
        return image_weights[self.image_indices]


def _sample_per_row(mask: Array, max_count: int, generator: np.random.Generator) -> Array:
    """Keep at most `max_count` random true entries in each row of `mask`."""
    sort_keys = np.where(mask, generator.random(mask.shape), np.inf)
    ranks = sort_keys.argsort(axis=1).argsort(axis=1)
    return mask & (ranks < max_count)
