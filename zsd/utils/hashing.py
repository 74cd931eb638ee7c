"""SHA-256 hashes of files and of values."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    """Return one hash of the contents of `paths`, in order."""
    return compute_hash([hash_file(path) for path in paths])


def hash_source_code(*modules: ModuleType) -> str:
    """Return one hash of the source of `modules`. A package stands for the modules in it."""
    paths = []
    for module in modules:
        path = Path(str(module.__file__))
        paths += sorted(path.parent.glob("*.py")) if path.name == "__init__.py" else [path]
    return hash_files(paths)


def compute_hash(*values: object) -> str:
    """Return a hash of the content of `values`: JSON types, arrays and dataclasses of those.

    The order of a mapping's keys and an array's memory layout do not affect it.
    """
    text = json.dumps(values, sort_keys=True, default=_convert_to_json)
    return hashlib.sha256(text.encode()).hexdigest()


def _convert_to_json(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"cannot hash a value of type {type(value).__name__}")
