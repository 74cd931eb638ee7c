"""The in-memory form of a detection dataset's ground truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from zsd.structures.boxes import convert_xywh_to_xyxy
from zsd.utils.files import Array, load_arrays, save_arrays
from zsd.utils.hashing import compute_hash

_BOX_COLUMNS = ("image_indices", "labels", "boxes_xywh", "is_difficult", "is_crowd")

# Stored key: field name.
_STORED_LISTS = {
    "classes": "classes",
    "class_ids": "class_ids",
    "image_ids": "image_ids",
    "files": "image_files",
}
_STORED_ARRAYS = {
    "sizes": "image_sizes",
    "image": "image_indices",
    "label": "labels",
    "boxes": "boxes_xywh",
    "difficult": "is_difficult",
    "crowd": "is_crowd",
}


@dataclass(frozen=True)
class Annotations:
    """C classes, N images and B ground-truth boxes, as columns. Boxes are sorted by image."""

    classes: list[str]  # [C]
    class_ids: list[str]  # [C] category ids, as results files give them
    image_ids: list[str]  # [N]
    image_files: list[str]  # [N]
    image_sizes: Array  # [N, 2] width and height; 0 where the annotations give none
    image_indices: Array  # [B]
    labels: Array  # [B] indices into `classes`
    boxes_xywh: Array  # [B, 4] in pixels, zero-based
    is_difficult: Array  # [B]
    is_crowd: Array  # [B]

    @property
    def image_count(self) -> int:
        return len(self.image_ids)

    @property
    def box_count(self) -> int:
        return len(self.labels)

    @property
    def is_ignored(self) -> Array:
        """[B] difficult and crowd boxes, which count neither as misses nor as false positives."""
        return self.is_difficult | self.is_crowd

    def compute_box_offsets(self) -> Array:
        """Return [N + 1] offsets: image i has the boxes `offsets[i]:offsets[i + 1]`."""
        return np.searchsorted(self.image_indices, np.arange(self.image_count + 1))

    def normalize_boxes(self) -> Array:
        """Return [B, 4] the boxes as xyxy, divided by their image's size."""
        scale = np.tile(self.image_sizes[self.image_indices], 2)
        return np.asarray(convert_xywh_to_xyxy(self.boxes_xywh) / scale)

    def get_labels(self, class_names: Iterable[str]) -> list[int]:
        labels_by_name = {name: label for label, name in enumerate(self.classes)}
        return [labels_by_name[name] for name in class_names]

    def find_images_with(self, class_names: Iterable[str]) -> Array:
        """Return [N] a mask of the images with a box of `class_names`, even an ignored one."""
        image_mask = np.zeros(self.image_count, dtype=bool)
        image_mask[self.image_indices[np.isin(self.labels, self.get_labels(class_names))]] = True
        return image_mask

    def count_boxes_per_class(self) -> dict[str, int]:
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def select_boxes(self, box_mask: Array) -> Self:
        return replace(self, **{name: getattr(self, name)[box_mask] for name in _BOX_COLUMNS})

    def drop_ignored_boxes(self) -> Self:
        return self.select_boxes(~self.is_ignored)

    def select_images(self, image_mask: Array) -> Self:
        """Keep the images in `image_mask` [N] and their boxes, and renumber the images."""
        selected = self.select_boxes(image_mask[self.image_indices])
        kept_indices = np.flatnonzero(image_mask)
        return replace(
            selected,
            image_ids=[self.image_ids[index] for index in kept_indices],
            image_files=[self.image_files[index] for index in kept_indices],
            image_sizes=self.image_sizes[kept_indices],
            image_indices=(np.cumsum(image_mask) - 1)[selected.image_indices],
        )

    def select_classes(self, class_names: Sequence[str]) -> Self:
        """Renumber the labels in the order of `class_names`, and drop boxes of other classes."""
        labels_by_name = {name: label for label, name in enumerate(class_names)}
        label_map = np.array([labels_by_name.get(name, -1) for name in self.classes], np.int64)
        ids_by_name = dict(zip(self.classes, self.class_ids, strict=True))
        renumbered = replace(
            self,
            classes=list(class_names),
            class_ids=[ids_by_name.get(name, name) for name in class_names],
            labels=label_map[self.labels],
        )
        return renumbered.select_boxes(renumbered.labels >= 0)

    def compute_content_hash(self) -> str:
        """Return a hash of every column, independent of field names and of the file format."""
        stored_keys = _STORED_LISTS | _STORED_ARRAYS
        return compute_hash({key: getattr(self, name) for key, name in stored_keys.items()})

    def save(self, path: Path) -> None:
        arrays = {key: getattr(self, name) for key, name in _STORED_ARRAYS.items()}
        record = {key: getattr(self, name) for key, name in _STORED_LISTS.items()}
        save_arrays(path, arrays, record)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, record = load_arrays(path)
        stored: dict[str, Any] = record | arrays
        return cls(**{name: stored[key] for key, name in (_STORED_LISTS | _STORED_ARRAYS).items()})


def concatenate_annotations(parts: Sequence[Annotations]) -> Annotations:
    """Concatenate the images of `parts`. Classes are matched by name."""
    classes = list(dict.fromkeys(name for part in parts for name in part.classes))
    aligned_parts = []
    image_offset = 0
    for part in parts:
        aligned = part.select_classes(classes)
        aligned_parts.append(replace(aligned, image_indices=aligned.image_indices + image_offset))
        image_offset += part.image_count
    arrays = {
        name: np.concatenate([getattr(part, name) for part in aligned_parts])
        for name in _STORED_ARRAYS.values()
    }
    return Annotations(
        classes=classes,
        class_ids=aligned_parts[0].class_ids,
        image_ids=[image_id for part in parts for image_id in part.image_ids],
        image_files=[file for part in parts for file in part.image_files],
        **arrays,
    )
