"""Input size limits. Larger inputs are rejected before any work starts."""

import os
from pathlib import Path

from zsd.utils.errors import InputError

MAX_IMAGE_PIXELS = 250_000_000  # the largest phone cameras have 200 million
MAX_FILE_BYTES = 4 << 30  # for files that are read into memory; word vectors are streamed
MAX_CLASS_COUNT = 25_000  # ImageNet-21k has 21,841


def require_file_size(path: Path | str) -> None:
    """Raise `InputError` if the file at `path` is larger than `MAX_FILE_BYTES`."""
    size = os.stat(path).st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: {size:,} bytes, over the limit of {MAX_FILE_BYTES >> 30} GiB")


def require_class_count(class_count: int, error_context: object) -> None:
    """Raise `InputError` if `class_count` is larger than `MAX_CLASS_COUNT`."""
    if class_count > MAX_CLASS_COUNT:
        raise InputError(
            f"{error_context}: {class_count:,} classes, over the limit of {MAX_CLASS_COUNT:,}"
        )
