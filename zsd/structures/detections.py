"""Detections as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from zsd.utils.files import Array, load_arrays, save_arrays

# Stored key: field name.
_STORED_ARRAYS = {
    "image": "image_indices",
    "label": "labels",
    "boxes": "boxes_xywh",
    "score": "scores",
}


@dataclass(frozen=True)
class Detections:
    """D detections, indexed by the images and classes of one `Annotations`."""

    image_indices: Array  # [D]
    labels: Array  # [D]
    boxes_xywh: Array  # [D, 4] in pixels
    scores: Array  # [D]

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, indices: Array) -> Self:
        """Return the detections at `indices`, which may also be a mask [D]."""
        return type(self)(**{name: column[indices] for name, column in vars(self).items()})

    def select_images(self, image_mask: Array) -> Self:
        """Keep and renumber the images in `image_mask`, as `Annotations.select_images` does."""
        selected = self.select(image_mask[self.image_indices])
        return replace(selected, image_indices=(np.cumsum(image_mask) - 1)[selected.image_indices])

    def sort_by_score(self) -> Self:
        """Sort by descending score. Ties keep their order."""
        return self.select(np.argsort(-self.scores, kind="stable"))

    def iterate_rows(self) -> Iterator[tuple[int, int, list[float], float]]:
        """Yield each image index, label, box and score. Boxes are rounded to 0.01 pixels."""
        columns = (self.image_indices, self.labels, self.boxes_xywh.round(2), self.scores)
        return zip(*(column.tolist() for column in columns), strict=True)

    def save(self, path: Path) -> None:
        save_arrays(path, {key: getattr(self, name) for key, name in _STORED_ARRAYS.items()}, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, _ = load_arrays(path)
        return cls(**{name: arrays[key] for key, name in _STORED_ARRAYS.items()})

    @classmethod
    def create_empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 4)), np.zeros(0))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls.create_empty()
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in _STORED_ARRAYS.values()
        }
        return cls(**columns)
