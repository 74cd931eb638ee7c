"""A zero-shot split, and the folds of its training set. `zsd.data` builds both."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from zsd.structures.annotations import Annotations
from zsd.utils.files import Array, load_arrays, read_record, save_arrays, write_record
from zsd.utils.hashing import compute_hash


@dataclass(frozen=True)
class Split:
    """Labels number the seen classes first. `train` has no other class, not even by name."""

    train: Annotations
    test: Annotations
    extra: Annotations  # boxes of classes that are neither seen nor unseen; often empty
    protocol: Literal["voc", "coco", "full"]

    @property
    def seen(self) -> list[str]:
        return self.train.classes

    @property
    def unseen(self) -> list[str]:
        return self.test.classes[len(self.seen) :]

    @property
    def subsets(self) -> dict[str, Annotations]:
        return {"train": self.train, "extra": self.extra, "test": self.test}

    def compute_content_hash(self) -> str:
        hashes = {name: subset.compute_content_hash() for name, subset in self.subsets.items()}
        return compute_hash(hashes, self.protocol)

    def save(self, directory: Path) -> None:
        for name, subset in self.subsets.items():
            subset.save(directory / f"{name}.safetensors")
        write_record(directory / "split.json", {"protocol": self.protocol})

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(
            train=Annotations.load(directory / "train.safetensors"),
            test=Annotations.load(directory / "test.safetensors"),
            extra=Annotations.load(directory / "extra.safetensors"),
            protocol=read_record(directory / "split.json")["protocol"],
        )


@dataclass(frozen=True)
class Fold:
    """A cross-validation fold of the training set, in which `held_out` classes act as unseen."""

    seen: list[str]
    held_out: list[str]
    train_indices: Array  # into the training set; none of these images has a held-out object
    validation: Annotations  # other training images; labels number `seen`, then `held_out`

    def find_unused_images(self, train: Annotations) -> Array:
        """Return the indices of the images of `train` that neither train nor validate."""
        is_unused = ~np.isin(train.image_files, self.validation.image_files)
        is_unused[self.train_indices] = False
        return np.flatnonzero(is_unused)

    def save(self, directory: Path) -> None:
        self.validation.save(directory / "validation.safetensors")
        arrays = {"train_indices": self.train_indices}
        record = {"seen": self.seen, "held_out": self.held_out}
        save_arrays(directory / "fold.safetensors", arrays, record)

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays, record = load_arrays(directory / "fold.safetensors")
        validation = Annotations.load(directory / "validation.safetensors")
        return cls(record["seen"], record["held_out"], arrays["train_indices"], validation)
