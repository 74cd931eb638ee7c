"""Large arrays on disk: written in batches, resumable, and read memory-mapped."""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from zsd.utils.errors import InputError
from zsd.utils.files import Array, annotate_disk_full_error, write_json

logger = logging.getLogger(__name__)

# Name: (dtype, shape). The shape `(None,)` is a flat array whose length is not known in advance.
ArrayLayout = Mapping[str, tuple[str, tuple[int | None, ...]]]
_CHECKPOINT_SECONDS = 5.0


def write_arrays(
    directory: Path,
    resume_key: str,
    layout: ArrayLayout,
    batch_count: int,
    generate_batches: Callable[[int], Iterator[Mapping[str, Array]]],
) -> None:
    """Write `NAME.npy` for each array of `layout`, from `generate_batches(first_batch_index)`.

    `resume_key` must cover every input of the arrays. An interrupted call resumes only under the
    same key.
    """
    directory.mkdir(parents=True, exist_ok=True)
    progress_path = directory / "progress.json"
    with annotate_disk_full_error(directory), FileLock(directory / "lock"), ExitStack() as stack:
        completed_count, file_sizes = _load_progress(progress_path, resume_key)
        files = {}
        for name, (dtype, shape) in layout.items():
            files[name] = stack.enter_context((directory / f"{name}.npy").open("ab"))
            files[name].truncate(file_sizes.get(name, 0))
            if completed_count == 0:
                _write_header(files[name], dtype, tuple(size or 0 for size in shape))
        if 0 < completed_count < batch_count:
            logger.info("%s: resuming at batch %d of %d", directory, completed_count, batch_count)
        _save_progress(progress_path, resume_key, completed_count, files)
        last_save_time = time.monotonic()
        batches = generate_batches(completed_count)
        progress = tqdm(batches, directory.name, batch_count, initial=completed_count, disable=None)
        for batch in progress:
            for name, (dtype, _) in layout.items():
                files[name].write(np.asarray(batch[name], dtype).tobytes())
            completed_count += 1
            is_save_due = time.monotonic() - last_save_time > _CHECKPOINT_SECONDS
            if is_save_due or completed_count == batch_count:
                _save_progress(progress_path, resume_key, completed_count, files)
                last_save_time = time.monotonic()
        for name, (dtype, shape) in layout.items():
            if shape == (None,):
                _write_final_length(directory / f"{name}.npy", dtype)


def finalize_cache(work_directory: Path, output_directory: Path) -> None:
    """Move the arrays that `write_arrays` completed in `work_directory` to `output_directory`."""
    for path in list(work_directory.iterdir()):
        if path.suffix != ".npy":  # the progress, the lock, or a killed run's temporary file
            path.unlink()
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(work_directory, output_directory)


def open_array(path: Path) -> Array:
    """Memory-map the `.npy` file at `path`, read-only."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: corrupt or truncated ({error}); run `dvc repro -f`") from None


def _write_header(file: BinaryIO, dtype: str, shape: tuple[int, ...]) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _write_final_length(path: Path, dtype: str) -> None:
    """Rewrite the header of a flat array. NumPy pads it so that the first axis can grow."""
    with path.open("r+b") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        length = (path.stat().st_size - file.tell()) // np.dtype(dtype).itemsize
        file.seek(0)
        _write_header(file, dtype, (length,))


def _load_progress(progress_path: Path, resume_key: str) -> tuple[int, dict[str, int]]:
    """Return the number of completed batches, and each file's size at that point."""
    if not progress_path.exists():
        return 0, {}
    progress = json.loads(progress_path.read_bytes())
    sizes = {progress_path.with_name(f"{name}.npy"): n for name, n in progress["sizes"].items()}
    is_intact = all(path.exists() and path.stat().st_size >= size for path, size in sizes.items())
    if progress["key"] == resume_key and progress["done"] > 0 and is_intact:
        return progress["done"], progress["sizes"]
    progress_path.unlink()
    return 0, {}


def _save_progress(
    progress_path: Path, resume_key: str, completed_count: int, files: Mapping[str, BinaryIO]
) -> None:
    for file in files.values():
        file.flush()
        os.fsync(file.fileno())
    file_sizes = {name: os.fstat(file.fileno()).st_size for name, file in files.items()}
    write_json(progress_path, {"key": resume_key, "done": completed_count, "sizes": file_sizes})
