"""Listing and matching files. Paths are strings, because `Path` dominates the cost of a reader."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")  # also a Windows drive or a URL
_ARCHIVE_METADATA_DIRECTORY = "__MACOSX"


class PathIndex:
    """Finds among `paths` the one that another spelling of its path refers to."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._entries_by_name: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for index, path in enumerate(paths):
            parts = _split_path(path)
            self._entries_by_name[parts[-1]].append((index, parts))

    def find_matches(self, path: str) -> list[int]:
        """Return the indices of the paths that share the most trailing components with `path`."""
        parts = _split_path(path)
        lengths = {
            index: _count_common_trailing_parts(parts, entry_parts)
            for index, entry_parts in self._entries_by_name.get(parts[-1], [])
        }
        max_length = max(lengths.values(), default=0)
        return [index for index, length in lengths.items() if length == max_length]

    def find_paths_ending_with(self, path: str) -> list[int]:
        """Return the indices of the paths that end with every component of `path`."""
        parts = _split_path(path)
        entries = self._entries_by_name.get(parts[-1], [])
        return [index for index, entry_parts in entries if entry_parts[-len(parts) :] == parts]


def is_absolute_path(path: str) -> bool:
    """Return whether `path`, with forward slashes, is absolute on any operating system."""
    return _ABSOLUTE_PATH.match(path) is not None


def remove_suffix(path: str) -> str:
    """Return `path` without the last dot of its filename and what follows that dot."""
    stem, dot, suffix = path.rpartition(".")
    return stem if dot and "/" not in suffix else path


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the directories in `directory`, sorted, except hidden ones."""
    _, names, _ = next(os.walk(directory), ("", [], []))
    return [directory / name for name in sorted(names) if _is_visible(name)]


def list_filenames(directory: Path) -> list[str]:
    """Return the names of the files in `directory`, sorted, except hidden ones."""
    _, _, names = next(os.walk(directory), ("", [], []))
    return sorted(name for name in names if _is_visible(name))


def list_relative_files(directory: Path) -> list[str]:
    """Return the files under `directory` at any depth, as sorted, relative POSIX paths."""
    files: list[str] = []
    visited_directories = set()
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited_directories:  # a symbolic link to a directory that was listed
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
        files.extend(prefix + name for name in filenames if not name.startswith("."))
    return sorted(files)


def check_files_exist(files: Sequence[str]) -> list[bool]:
    """Return whether each of `files` exists, with one directory listing per parent directory."""
    parents = {file[: file.rfind("/") + 1] for file in files}
    existing_files = {parent + name for parent in parents for name in _list_names(parent or ".")}
    lowercase_files = set(map(str.lower, existing_files))
    # Whether a name in another case exists depends on the file system.
    return [
        file in existing_files or (file.lower() in lowercase_files and Path(file).exists())
        for file in files
    ]


def _list_names(directory: str) -> set[str]:
    try:
        return set(os.listdir(directory))
    except (OSError, ValueError):  # a path from an annotation file may be any string
        return set()


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != _ARCHIVE_METADATA_DIRECTORY


def _split_path(path: str) -> list[str]:
    return unicodedata.normalize("NFC", path).replace("\\", "/").split("/")


def _count_common_trailing_parts(parts1: list[str], parts2: list[str]) -> int:
    part_count = 0
    for part1, part2 in zip(reversed(parts1), reversed(parts2), strict=False):
        if part1 != part2:
            break
        part_count += 1
    return part_count
