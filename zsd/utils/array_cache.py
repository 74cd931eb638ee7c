"""A disk cache of arrays with a size budget, which threads and processes can share."""

import logging
import os
import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from zsd.utils.files import Array, write_atomically

logger = logging.getLogger(__name__)

_MIN_FREE_BYTES = 5 * 10**9  # left on the disk for the pipeline's outputs
_RESCAN_COUNT = 100  # per budget's worth of writes, to see what other processes have written


class ArrayCache:
    """Stores `directory/NAMESPACE/KEY.npy`.

    To make room, it deletes the least recently opened namespaces that are not in `namespaces`.
    When none is left, it stores nothing more: evicting single arrays would make every read of a
    sequential pass a miss.
    """

    def __init__(self, directory: Path, max_bytes: int, namespaces: Collection[str]) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.namespaces = namespaces
        self._lock = threading.Lock()
        self._unscanned_allowance = 0  # the bytes that may be written before the next scan
        self._is_full = False
        for namespace in namespaces:
            with suppress(OSError):
                os.utime(directory / namespace)

    def load(self, namespace: str, key: str) -> Array | None:
        """Return None if the array is missing or corrupt."""
        try:
            return np.load(self.directory / namespace / f"{key}.npy")
        except (OSError, ValueError, EOFError):
            return None

    def save(self, namespace: str, key: str, array: Array) -> None:
        """Store `array` if it fits. A failed write is logged, since the cache is optional."""
        with self._lock:  # also keeps two threads from sharing a temporary file
            try:
                if self._reserve(array.nbytes):
                    path = self.directory / namespace / f"{key}.npy"
                    with (
                        write_atomically(path) as temporary_path,
                        temporary_path.open("wb") as file,
                    ):
                        np.save(file, array)
            except OSError as error:
                logger.warning("%s: cannot write to this cache (%s)", self.directory, error)
                self._is_full = True

    def _reserve(self, byte_count: int) -> bool:
        if self._is_full:
            return False
        if byte_count > self._unscanned_allowance:
            room = self._make_room(byte_count)
            self._unscanned_allowance = min(room, max(byte_count, self.max_bytes // _RESCAN_COUNT))
        if byte_count > self._unscanned_allowance:
            logger.info("%s is full; what it lacks will be computed each time", self.directory)
            self._is_full = True
            return False
        self._unscanned_allowance -= byte_count
        return True

    def _make_room(self, byte_count: int) -> int:
        """Evict until `byte_count` more bytes fit, if possible. Return how many do."""
        self.directory.mkdir(parents=True, exist_ok=True)
        directories = sorted(self.directory.glob("*/"), key=lambda path: path.stat().st_mtime)
        sizes = {path: _sum_file_sizes(path) for path in directories}
        free_bytes = shutil.disk_usage(self.directory).free - _MIN_FREE_BYTES
        room = min(self.max_bytes - sum(sizes.values()), free_bytes)
        for path, size in sizes.items():
            if room < byte_count and path.name not in self.namespaces:
                shutil.rmtree(path, ignore_errors=True)
                room += size
        return room


def _sum_file_sizes(directory: Path) -> int:
    total = 0
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):  # another process has renamed its temporary file
            total += entry.stat().st_size
    return total
