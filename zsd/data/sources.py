"""Reading the annotation sources of a dataset, and building the manifest of their files."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import zsd.data.image_hashing
import zsd.data.images
from zsd.config.dataset import AnnotationSource
from zsd.data.image_hashing import THUMBNAIL_SIZE, compute_perceptual_hash
from zsd.data.images import load_thumbnails, map_images
from zsd.data.manifest import ImageRecord, Manifest, require_unchanged
from zsd.data.readers import list_annotation_files, read_annotations
from zsd.data.voc import read_voc
from zsd.structures.annotations import Annotations, concatenate_annotations
from zsd.structures.class_names import match_classes
from zsd.utils.file_cache import FileResultCache
from zsd.utils.hashing import compute_hash, hash_file


def build_manifest(
    sources: Sequence[AnnotationSource],
    data_directory: Path,
    cache: FileResultCache | None = None,
    unlabeled_files: Sequence[str] = (),
) -> Manifest:
    """Verify and hash `unlabeled_files` and every image of `sources`, and hash their annotations.

    A file with a valid entry in `cache` is neither decoded nor hashed again.
    """
    if cache is None:
        cache = FileResultCache()
    annotated_sizes = {file: [0, 0] for file in unlabeled_files}
    for source in sources:
        annotations = _read_source(source, data_directory)
        sizes = annotations.image_sizes.tolist()
        annotated_sizes.update(zip(annotations.image_files, sizes, strict=True))
    images, perceptual_hashes = _build_image_records(annotated_sizes, data_directory, cache)
    annotation_hashes = {
        name: _hash_annotation_files(data_directory / name, cache)
        for name in dict.fromkeys(source.annotations for source in sources)
    }
    return Manifest(annotation_hashes, images, perceptual_hashes)


def read_sources(
    sources: Sequence[AnnotationSource], data_directory: Path, manifest: Manifest
) -> Annotations:
    """Read and concatenate `sources`, with the image sizes that `manifest` measured."""
    parts = [_read_source(source, data_directory) for source in sources]
    annotations = concatenate_annotations(parts)
    for source in sources:
        path = data_directory / source.annotations
        expected_hash = manifest.annotation_hashes.get(source.annotations)
        require_unchanged(path, _hash_annotation_files(path), expected_hash)
    sizes = [manifest.images[file][1:] for file in annotations.image_files]
    return replace(annotations, image_sizes=np.array(sizes, dtype=np.int64).reshape(-1, 2))


def _read_source(source: AnnotationSource, data_directory: Path) -> Annotations:
    """Read the images that `source` selects, with their paths relative to `data_directory`."""
    data_directory = data_directory.absolute()
    path = data_directory / source.annotations
    image_directory = data_directory / source.images if source.images else None
    if source.body_parts:
        annotations = read_voc(path, image_directory, body_parts=True)
    else:
        annotations = read_annotations(path, image_directory, source.subset)
    annotations = _filter_images(annotations, source, str(path))
    prefix = data_directory.as_posix() + "/"
    image_files = [Path(file).as_posix().removeprefix(prefix) for file in annotations.image_files]
    return replace(annotations, image_files=image_files)


def _filter_images(
    annotations: Annotations, source: AnnotationSource, error_context: str
) -> Annotations:
    """Apply the `holding`, `without` and `id_divisor` filters of `source`."""
    if source.holding:
        required = match_classes([source.holding], annotations.classes, f"{error_context}: holding")
        annotations = annotations.select_images(annotations.find_images_with(required))
    if source.without:
        excluded = match_classes(source.without, annotations.classes, f"{error_context}: without")
        annotations = annotations.select_images(~annotations.find_images_with(excluded))
    if source.id_divisor > 1:
        remainders = [
            _convert_id_to_integer(image_id) % source.id_divisor
            for image_id in annotations.image_ids
        ]
        annotations = annotations.select_images(np.isin(remainders, source.id_remainders))
    return annotations


def _convert_id_to_integer(image_id: str) -> int:
    return int(image_id) if image_id.isdecimal() else zlib.crc32(image_id.encode())


def _build_image_records(
    annotated_sizes: dict[str, list[int]], data_directory: Path, cache: FileResultCache
) -> tuple[dict[str, ImageRecord], dict[str, str]]:
    """Return the record and the perceptual hashes of each image file in `annotated_sizes`."""
    # An edit to one of these modules invalidates the cached results.
    module_files = (zsd.data.images.__file__, zsd.data.image_hashing.__file__)
    code_hash = compute_hash([hash_file(Path(file)) for file in module_files])

    def get_measurements(file: str) -> tuple[str, int, int, str]:
        path = data_directory / file
        annotated_size = annotated_sizes[file]
        measure = partial(_measure_image, path, annotated_size)
        return cache.get_or_compute(path, measure, annotated_size, code_hash)

    files = list(annotated_sizes)
    records = {}
    perceptual_hashes = {}
    for file, measurements in zip(files, map_images(get_measurements, files), strict=True):
        sha256, width, height, perceptual_hashes[file] = measurements
        records[file] = (sha256, width, height)
    return records, perceptual_hashes


def _measure_image(path: Path, annotated_size: list[int]) -> tuple[str, int, int, str]:
    """Decode the image at `path`, and return its SHA-256, width, height and perceptual hashes."""
    thumbnails, (width, height) = load_thumbnails(path, THUMBNAIL_SIZE, annotated_size)
    return hash_file(path), width, height, " ".join(map(compute_perceptual_hash, thumbnails))


def _hash_annotation_files(path: Path, cache: FileResultCache | None = None) -> str:
    """Return one hash of all annotation files of the dataset at `path`."""
    files = list_annotation_files(path)
    if cache is None:
        file_hashes = [hash_file(file) for file in files]
    else:
        file_hashes = [cache.get_or_compute(file, partial(hash_file, file)) for file in files]
    return hashlib.sha256("\n".join(file_hashes).encode()).hexdigest()
