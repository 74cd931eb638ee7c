"""The hashes and sizes of a dataset's raw files. `zsd.data.sources` builds this record.

The backbone stages depend on this module, so it must not import an annotation reader: any edit to
that reader would rerun them.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from PIL import Image

from zsd.data.images import load_image
from zsd.structures.annotations import Annotations
from zsd.utils.errors import InputError
from zsd.utils.files import read_record, write_record
from zsd.utils.hashing import hash_file

ImageRecord = tuple[str, int, int]  # SHA-256, width, height


@dataclass(frozen=True)
class Manifest:
    """Paths are relative to the data directory, so the record is equal on every machine."""

    annotation_hashes: dict[str, str]  # `AnnotationSource.annotations`: one hash of all its files
    images: dict[str, ImageRecord]  # by image file
    # By image file: a hash for each of its orientations, separated by spaces.
    perceptual_hashes: dict[str, str] = field(default_factory=dict)

    def get_image_hashes(self, annotations: Annotations) -> list[str]:
        """Return the SHA-256 of each image of `annotations`."""
        return [self.images[file][0] for file in annotations.image_files]

    def get_perceptual_hashes(self, file: str) -> list[str]:
        """Return the perceptual hash of each thumbnail that `load_thumbnails` gives for `file`."""
        if file not in self.perceptual_hashes:
            raise InputError(f"{file}: has no perceptual hash in the manifest; run `dvc repro`")
        return self.perceptual_hashes[file].split()

    def load_image(
        self, annotations: Annotations, image_index: int, data_directory: Path
    ) -> Image.Image:
        """Load the image at `image_index` of `annotations`, after checking its hash."""
        file = annotations.image_files[image_index]
        path = data_directory / file
        expected_hash, _, _ = self.images[file]
        require_unchanged(path, hash_file(path), expected_hash)
        return load_image(path, annotations.image_sizes[image_index].tolist())

    def save(self, path: Path) -> None:
        record = {
            "annotations": self.annotation_hashes,
            "images": self.images,
            "perceptual_hashes": self.perceptual_hashes,
        }
        write_record(path, record)

    @classmethod
    def load(cls, path: Path) -> Self:
        record = read_record(path)
        images = {file: tuple(values) for file, values in record["images"].items()}
        return cls(record["annotations"], images, record.get("perceptual_hashes", {}))


def require_unchanged(path: Path, actual_hash: str, expected_hash: str | None) -> None:
    """Raise `InputError` for `path` unless `actual_hash` equals the manifest's `expected_hash`."""
    if actual_hash != expected_hash:
        raise InputError(f"{path}: changed since the download stage; run `dvc repro` again")
