"""Reading the region cache that `write_region_cache` writes."""

from pathlib import Path

import numpy as np
import torch

from zsd.methods.shared.regions import Regions
from zsd.structures.annotations import Annotations
from zsd.utils.array_store import open_array
from zsd.utils.files import Array


class RegionCache:
    """The K proposals of each of the N images of `annotations`, memory-mapped."""

    def __init__(self, directory: Path, annotations: Annotations) -> None:
        self.annotations = annotations
        self.arrays = {path.stem: open_array(path) for path in directory.glob("*.npy")}
        self.ground_truth_boxes = annotations.normalize_boxes().astype(np.float32)
        self.box_offsets = annotations.compute_box_offsets()
        _, self.proposal_count, self.feature_dim = self.arrays["features"].shape

    def get_proposals(self, image_indices: Array) -> Regions:
        """Return all K proposals of each image, in order. Padding has objectness 0."""
        boxes = self.arrays["boxes"][image_indices].reshape(-1, 4)
        return self._build_regions(
            image_indices,
            batch_indices=np.repeat(np.arange(len(image_indices)), self.proposal_count),
            features=self.arrays["features"][image_indices].reshape(-1, self.feature_dim),
            boxes=boxes,
            objectness=self.arrays["objectness"][image_indices].reshape(-1),
            targets=boxes,
        )

    def select_proposals(self, image_indices: Array, proposal_indices: Array) -> Regions:
        """Return one proposal for each pair of `image_indices` and `proposal_indices`."""
        unique_image_indices, batch_indices = np.unique(image_indices, return_inverse=True)
        boxes = self.arrays["boxes"][image_indices, proposal_indices]
        return self._build_regions(
            unique_image_indices,
            batch_indices=batch_indices,
            features=self.arrays["features"][image_indices, proposal_indices],
            boxes=boxes,
            objectness=self.arrays["objectness"][image_indices, proposal_indices],
            targets=boxes,
        )

    def get_training_regions(
        self, image_indices: Array, box_mask: Array, proposal_mask: Array
    ) -> tuple[Regions, Array]:
        """Return the images' ground-truth boxes in `box_mask`, then proposals in `proposal_mask`.

        `box_mask` covers all annotated boxes, and `proposal_mask` is [B, K]. Also return the index
        in the annotations of each region's matched box.
        """
        first_box_indices = self.box_offsets[image_indices]
        box_counts = self.box_offsets[image_indices + 1] - first_box_indices
        box_batch_indices = np.repeat(np.arange(len(image_indices)), box_counts)
        shifts = first_box_indices - (np.cumsum(box_counts) - box_counts)
        box_indices = np.arange(len(box_batch_indices)) + shifts[box_batch_indices]
        box_batch_indices = box_batch_indices[box_mask[box_indices]]
        box_indices = box_indices[box_mask[box_indices]]

        proposal_batch_indices, proposal_indices = np.nonzero(proposal_mask)
        proposals = (image_indices[proposal_batch_indices], proposal_indices)
        proposal_matches = (
            first_box_indices[proposal_batch_indices] + self.arrays["matched_indices"][proposals]
        )
        matched_box_indices = np.concatenate([box_indices, proposal_matches])
        box_features = self.arrays["ground_truth_features"][box_indices]
        box_objectness = np.ones(len(box_indices), np.float32)
        boxes = self.ground_truth_boxes[box_indices]
        regions = self._build_regions(
            image_indices,
            batch_indices=np.concatenate([box_batch_indices, proposal_batch_indices]),
            features=np.concatenate([box_features, self.arrays["features"][proposals]]),
            boxes=np.concatenate([boxes, self.arrays["boxes"][proposals]]),
            objectness=np.concatenate([box_objectness, self.arrays["objectness"][proposals]]),
            targets=self.ground_truth_boxes[matched_box_indices],
        )
        return regions, matched_box_indices

    def _build_regions(
        self,
        image_indices: Array,
        batch_indices: Array,
        features: Array,
        boxes: Array,
        objectness: Array,
        targets: Array,
    ) -> Regions:
        return Regions(
            features=torch.from_numpy(features),
            boxes=torch.from_numpy(boxes),
            objectness=torch.from_numpy(objectness),
            image=torch.from_numpy(batch_indices),
            context=torch.from_numpy(self.arrays["context"][image_indices]),
            dense_predictions=torch.from_numpy(self.arrays["dense_predictions"][image_indices]),
            targets=torch.from_numpy(targets),
        )
