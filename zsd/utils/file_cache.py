"""A cache of results computed from files, valid until the file changes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zsd.utils.errors import InputError
from zsd.utils.files import read_record, write_record

# A newer file is not cached: a timestamp as coarse as FAT's would hide a second change.
_MIN_FILE_AGE_SECONDS = 2.0


@dataclass(frozen=True)
class FileResultCache:
    entries: dict[str, list[Any]] = field(default_factory=dict)  # path: [signature, result]

    def get_or_compute(self, path: Path, compute: Callable[[], Any], *arguments: object) -> Any:
        """Return the result of `compute`: JSON that depends only on `path` and `arguments`."""
        try:
            stat = path.stat()
        except OSError:
            return compute()  # raises the error that names the cause
        key = str(path.absolute())
        file_state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        signature = repr((*file_state, *arguments))
        cached_signature, cached_result = self.entries.get(key, (None, None))
        if cached_signature == signature:
            return cached_result
        is_cacheable = time.time() - stat.st_ctime > _MIN_FILE_AGE_SECONDS
        result = compute()
        if is_cacheable:
            self.entries[key] = [signature, result]
        return result


@contextmanager
def open_file_result_cache(path: Path) -> Iterator[FileResultCache]:
    """Yield the cache stored at `path`. New entries are saved even if the block fails."""
    stored_entries = {}
    with suppress(FileNotFoundError, InputError):
        stored_entries = read_record(path)["files"]
    cache = FileResultCache(dict(stored_entries))
    try:
        yield cache
    finally:
        if cache.entries != stored_entries:
            write_record(path, {"files": cache.entries})
