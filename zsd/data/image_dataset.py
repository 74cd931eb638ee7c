"""Annotations together with access to their images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from PIL import Image

from zsd.data.manifest import Manifest
from zsd.structures.annotations import Annotations
from zsd.utils.hashing import compute_hash


@dataclass(frozen=True)
class LazyImage:
    """An image that is decoded only if no stored result exists for its `content_hash`."""

    load: Callable[[], Image.Image]
    content_hash: str = ""

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        return cls(lambda: image)


@dataclass(frozen=True)
class ImageDataset:
    annotations: Annotations
    image_hashes: list[str]
    load_image: Callable[[int], Image.Image]  # by image index

    @classmethod
    def from_manifest(
        cls, annotations: Annotations, manifest: Manifest, data_directory: Path
    ) -> Self:
        load_image = partial(manifest.load_image, annotations, data_directory=data_directory)
        return cls(annotations, manifest.get_image_hashes(annotations), load_image)

    def __len__(self) -> int:
        return self.annotations.image_count

    def get_images(self, indices: Iterable[int]) -> list[LazyImage]:
        return [LazyImage(partial(self.load_image, i), self.image_hashes[i]) for i in indices]

    def compute_content_hash(self) -> str:
        return compute_hash(self.image_hashes, self.annotations.compute_content_hash())
