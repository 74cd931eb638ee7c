"""Reading files, and writing them atomically."""

import errno
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from zsd.utils.errors import InputError
from zsd.utils.limits import require_file_size

Array = NDArray[Any]

FORMAT_VERSION = 1
"""Stored as "format" in every model, cache and result record."""

_METADATA_KEY = "zsd"


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    require_file_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def read_bytes(path: str) -> bytes:
    """Read a file. `path` is a string because `Path` dominates the cost for small files."""
    require_file_size(path)
    with open(path, "rb", buffering=0) as file:
        return file.read()


@contextmanager
def annotate_disk_full_error(path: Path) -> Iterator[None]:
    """Add `path` to a disk-full `OSError`, which names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = error.filename or str(path)
        raise


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with annotate_disk_full_error(path):
            yield temporary_path
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write `record` as JSON, with the format version."""
    write_json(path, {"format": FORMAT_VERSION, **record})


def read_record(path: Path) -> dict[str, Any]:
    """Read a file from `write_record`, and check its format version."""
    return _parse_record(read_text(path), path)


def save_arrays(path: Path, arrays: Mapping[str, Array], record: Mapping[str, Any]) -> None:
    """Write `arrays` and a JSON `record` to one safetensors file, deterministically."""
    contiguous_arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {_METADATA_KEY: json.dumps({"format": FORMAT_VERSION, **record})}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(contiguous_arrays, metadata))


def load_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the record of a file from `save_arrays`."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            record = _parse_record(metadata.get(_METADATA_KEY, "{}"), path)
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, record
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: corrupt or truncated ({error})") from None


def _parse_record(text: str, path: Path) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: corrupt or truncated ({error})") from None
    if not isinstance(record, dict) or "format" not in record:
        raise InputError(f'{path}: not a file that zsd wrote: it has no "format" key')
    version = record.pop("format")
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: format {version} needs a newer zsd")
    return record
