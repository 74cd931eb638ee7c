"""Selecting a split's unlabeled images. They are stored as annotations with no class and no box."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zsd.config.dataset import UnlabeledConfig
from zsd.data.images import is_supported_image_file, list_files
from zsd.data.manifest import Manifest
from zsd.structures.annotations import Annotations
from zsd.structures.split import Split
from zsd.utils.errors import InputError


def list_directory_images(config: UnlabeledConfig, data_directory: Path) -> list[str]:
    """Return up to `max_images` files of `config.directory`, relative to `data_directory`."""
    if config.directory is None or config.max_images == 0:
        return []
    prefix = Path(config.directory).expanduser()
    directory = data_directory / prefix
    files = [
        (prefix / path.relative_to(directory)).as_posix()
        for path in list_files(directory)
        if is_supported_image_file(path)
    ]
    if not files:
        raise InputError(f"unlabeled.directory: {directory}: not a directory with images")
    return _sample_files(files, config.max_images)


def build_unlabeled_set(
    files: Sequence[str],
    split: Split,
    manifest: Manifest,
    test_copies: Mapping[str, str],
    max_image_count: int,
) -> Annotations:
    """Return a sample of `files` without the labeled images, the test images and their copies."""
    used_hashes = _collect_hashes([split.train, split.test], manifest)
    files_by_hash = {manifest.images[file][0]: file for file in files if file not in test_copies}
    unused_files = [file for sha256, file in files_by_hash.items() if sha256 not in used_hashes]
    kept_files = _sample_files(unused_files, max_image_count)
    sizes = [manifest.images[file][1:] for file in kept_files]
    return Annotations(
        classes=[],
        class_ids=[],
        image_ids=kept_files,
        image_files=kept_files,
        image_sizes=np.array(sizes, dtype=np.int64).reshape(-1, 2),
        image_indices=np.zeros(0, np.int64),
        labels=np.zeros(0, np.int64),
        boxes_xywh=np.zeros((0, 4)),
        is_difficult=np.zeros(0, bool),
        is_crowd=np.zeros(0, bool),
    )


def audit_unlabeled_set(path: Path, split: Split, manifest: Manifest) -> dict[str, int]:
    """Count what the file at `path` holds, and raise `InputError` if it has labels or test images.

    Later stages know the unlabeled images from this file alone.
    """
    unlabeled = Annotations.load(path)
    test_hashes = _collect_hashes([split.test], manifest)
    leak_counts = {
        "classes": len(unlabeled.classes),
        "boxes": unlabeled.box_count,
        "test_images": len(_collect_hashes([unlabeled], manifest) & test_hashes),
    }
    if any(leak_counts.values()):
        raise InputError(f"{path}: the unlabeled images leak: {leak_counts}")
    return {"images": unlabeled.image_count, **leak_counts}


def _collect_hashes(subsets: Sequence[Annotations], manifest: Manifest) -> set[str]:
    return {sha256 for subset in subsets for sha256 in manifest.get_image_hashes(subset)}


def _sample_files(files: list[str], max_count: int) -> list[str]:
    indices = np.random.default_rng(0).permutation(len(files))[:max_count]
    return [files[index] for index in np.sort(indices)]
