"""Finding the class names, subsets, images and label files of a YOLO dataset.

Ultralytics, Roboflow and CVAT write a data.yaml, and FiftyOne a dataset.yaml. The Darknet formats
of CVAT, FiftyOne and Roboflow have an obj.data or a names file, and Label Studio a classes.txt.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from zsd.data.file_lookup import (
    is_absolute_path,
    list_filenames,
    list_relative_files,
    list_subdirectories,
    remove_suffix,
)
from zsd.data.images import is_image_file, list_files
from zsd.data.subsets import select_subsets, standardize_subset_name
from zsd.data.voc_layout import read_image_list
from zsd.utils.errors import InputError
from zsd.utils.files import read_text

_YAML_NULLS = ("", "null", "~")
_NON_SUBSET_KEYS = ("path", "names", "nc", "classes", "backup", "download", "results")
_IMAGE_DIRECTORY_NAMES = ("images", "Images", "JPEGImages")
_LABEL_DIRECTORY_NAMES = ("labels", "Labels")
_NON_LABEL_PREFIXES = ("classes.", "readme", "license", "labels.", "images.", "requirements.")


@dataclass(frozen=True)
class YoloLayout:
    """The configuration of one YOLO dataset."""

    path: Path  # the data.yaml, obj.data or names file
    names_path: Path  # the file that has the class names
    root: Path
    base_directories: list[Path]  # where a relative path may start, in order of preference
    names_by_id: dict[str, str]
    entries_by_subset: dict[str, list[str]]  # directories and image lists, as written
    has_keypoints: bool

    def resolve_entries(self, subset: str | None) -> tuple[list[Path], list[str]]:
        """Return the directories and image lists of `subset`, and a message for each missing one.

        `subset` None selects all subsets. Otherwise a missing entry raises `InputError`.
        """
        entry_paths = []
        missing_entries = []
        names = select_subsets(self.entries_by_subset, subset, self.path)
        for name in names or self.entries_by_subset:
            for entry in self.entries_by_subset[name]:
                entry_path = _resolve_path(entry, self.base_directories)
                if entry_path is None:
                    missing_entries.append(
                        f"{name}: {entry!r} is neither a directory nor an image list"
                    )
                else:
                    entry_paths.append(entry_path)
        if missing_entries and (subset or not entry_paths):
            raise InputError(f"{self.path}: {missing_entries[0]}")
        return entry_paths, missing_entries

    def list_images(self, entry_paths: Iterable[Path]) -> list[Path]:
        """Return the images in the directories and image lists at `entry_paths`, once each."""
        image_paths: list[Path] = []
        for entry_path in entry_paths:
            if entry_path.is_dir():
                image_paths += filter(is_image_file, list_files(entry_path))
                continue
            base_directories = [entry_path.parent, *self.base_directories]
            for line in read_image_list(entry_path):
                image_path = _resolve_path(line, base_directories)
                image_paths.append(image_path or entry_path.parent / line.replace("\\", "/"))
        return list(dict.fromkeys(image_paths))


def read_yolo_layout(path: Path, directory: Path | None = None) -> YoloLayout:
    """Read the data.yaml, obj.data or names file at `path`.

    `directory` is the dataset directory in which `path` was found, if one was given.
    """
    root = path.parent
    names_path = path
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        config = _read_yaml_config(path)
    elif suffix == ".data":
        config = _read_darknet_config(path)
        names_entry = config.get("names", "obj.names")
        names_path = _resolve_path(names_entry, [root]) or root / names_entry
        if not names_path.is_file():
            raise InputError(f"{path}: names: {names_entry!r} is missing")
        config["names"] = _read_names_file(names_path)
    else:
        root = _find_root_of_names_file(path, directory)
        config = {"names": _read_names_file(path), **_find_subset_entries(root)}

    base_directories = [root]
    if "path" in config:  # often valid only on the machine that wrote it
        base_directories.insert(0, root / str(config["path"]).replace("\\", "/"))
    entries_by_subset = _parse_subset_entries(config, base_directories)
    if not entries_by_subset:
        raise InputError(f"{path}: names no images: expected a `train`, `val` or `test` key")
    return YoloLayout(
        path=path,
        names_path=names_path,
        root=root,
        base_directories=base_directories,
        names_by_id=_parse_class_names(config["names"], names_path),
        entries_by_subset=entries_by_subset,
        has_keypoints="kpt_shape" in config,
    )


def find_label_paths(image_paths: list[Path]) -> list[Path]:
    """Return each image's label path: under the `labels` sibling of `images`, or else beside it."""
    label_directories = {
        directory: _find_label_directory(directory)
        for directory in {path.parent for path in image_paths}
    }
    label_paths = []
    for image_path in image_paths:
        filenames = (f"{image_path.stem}.txt", f"{image_path.stem}.TXT")
        directories = (label_directories[image_path.parent], image_path.parent)
        candidates = (directory / name for directory in directories for name in filenames)
        label_paths.append(next(filter(Path.is_file, candidates), directories[0] / filenames[0]))
    return label_paths


def find_unused_label_files(
    entry_paths: list[Path], image_paths: list[Path], label_paths: list[Path], is_subset: bool
) -> dict[str, list[str]]:
    """Return by problem type the label files near `entry_paths` that are not in `label_paths`.

    If `is_subset`, a label file whose image exists belongs to another subset and is not reported.
    """
    directories = {path for path in entry_paths if path.is_dir()}
    directories |= {path.parent for path in image_paths if directories.isdisjoint(path.parents)}
    if not is_subset:
        directories = {_find_image_root(directory) or directory for directory in directories}
    used_files = {_normalize_path(path) for path in [*label_paths, *entry_paths]}
    without_image = set()
    outside_subsets = set()
    for directory in directories:
        label_directory = _find_label_directory(directory)
        unused_files = [
            file
            for file in filter(_is_label_file, list_relative_files(label_directory))
            if _normalize_path(f"{label_directory}/{file}") not in used_files
        ]
        if not unused_files:
            continue
        files = [file for file in list_relative_files(directory) if not _is_label_file(file)]
        files_by_stem = {remove_suffix(file): file for file in sorted(files, key=is_image_file)}
        for file in unused_files:
            other_file = files_by_stem.get(remove_suffix(file))
            if other_file is None:
                without_image.add(str(label_directory / file))
            elif not is_image_file(other_file):
                without_image.add(f"{label_directory / file} ({other_file}: unsupported format)")
            elif not is_subset:
                outside_subsets.add(str(label_directory / file))
    return {
        "label_files_without_image": sorted(without_image),
        "label_files_outside_every_subset": sorted(outside_subsets),
    }


def _read_yaml_config(path: Path) -> dict[str, Any]:
    """Return the non-null entries of the data.yaml at `path`."""
    try:
        # BaseLoader reads every scalar as a string, so the classes `no` and `007` keep their names.
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("names"), list | dict):
        raise InputError(f"{path}: not a YOLO data.yaml: it lists no `names`")
    return {key: value for key, value in config.items() if value not in _YAML_NULLS}


def _read_darknet_config(path: Path) -> dict[str, Any]:
    """Return the `key = value` entries of the obj.data at `path`, except its metric, `eval`."""
    items = [line.partition("#")[0].partition("=") for line in read_text(path).splitlines()]
    config = {key.strip(): value.strip() for key, _, value in items if value.strip()}
    config.pop("eval", None)
    return config


def _read_names_file(path: Path) -> list[str]:
    return read_text(path).rstrip().splitlines()


def _find_root_of_names_file(path: Path, directory: Path | None) -> Path:
    if directory is not None:
        return directory
    if path.absolute().parent.name in _LABEL_DIRECTORY_NAMES:
        return Path(os.path.normpath(path.parent / ".."))
    return path.parent


def _find_subset_entries(root: Path) -> dict[str, str]:
    """Return the entries of a dataset without a configuration file, from its directory names."""
    paths = [root / name for name in list_filenames(root) if name.lower().endswith(".txt")]
    paths = [*list_subdirectories(root / "images"), *list_subdirectories(root), *paths]
    entries = {
        path.stem: path.relative_to(root).as_posix()
        for path in paths
        if standardize_subset_name(path.stem)
    }
    if entries:
        return entries
    names = ("images.txt", *_IMAGE_DIRECTORY_NAMES)
    return {"default": next((name for name in names if (root / name).exists()), ".")}


def _parse_subset_entries(
    config: dict[str, Any], base_directories: list[Path]
) -> dict[str, list[str]]:
    """Return the keys that have a subset's name, or that name an image list or a directory."""
    entries_by_subset = {}
    for key, value in config.items():
        if key in _NON_SUBSET_KEYS or isinstance(value, dict):
            continue
        entries = list(map(str, value)) if isinstance(value, list) else [str(value)]
        if standardize_subset_name(key) or any(
            _is_subset_entry(entry, base_directories) for entry in entries
        ):
            entries_by_subset[key] = entries
    # The order of the subsets in the file does not change the order of the images.
    ranks = {"train": 0, "val": 1, "test": 2}
    keys = sorted(
        entries_by_subset, key=lambda key: ranks.get(standardize_subset_name(key) or "", 3)
    )
    return {key: entries_by_subset[key] for key in keys}


def _is_subset_entry(entry: str, base_directories: list[Path]) -> bool:
    path = _resolve_path(entry, base_directories)
    if path is None:
        return False
    if path.is_dir():
        return any(map(is_image_file, list_relative_files(path)))
    return path.suffix.lower() == ".txt" and any(map(is_image_file, read_image_list(path)))


def _parse_class_names(names: list[Any] | dict[Any, Any], path: Path) -> dict[str, str]:
    """Return the class names by class id. `names` is a list or a mapping."""
    items = names.items() if isinstance(names, dict) else enumerate(names)
    names_by_id = {str(class_id): str(name).strip() for class_id, name in items}
    for class_id in names_by_id:
        if not class_id.isdecimal():
            raise InputError(f"{path}: names: {class_id!r} is not a class index; write `0: name`")
    for class_id, name in names_by_id.items():
        if not name:
            raise InputError(f"{path}: names: class {class_id} has no name")
    for name, count in Counter(names_by_id.values()).items():
        if count > 1:
            raise InputError(f"{path}: names: {name!r} is given more than once")
    return names_by_id


def _resolve_path(entry: str, base_directories: list[Path]) -> Path | None:
    """Return the existing file or directory that `entry` names, or None."""
    candidates = _iterate_candidates(entry.replace("\\", "/"), base_directories)
    return next(filter(os.path.exists, candidates), None)


def _iterate_candidates(entry: str, base_directories: list[Path]) -> Iterator[Path]:
    """Yield the paths that `entry` may mean, in order of preference.

    Roboflow starts an entry with an extra `../`, and CVAT with `data/`. An absolute path may be
    from another machine, in which case its trailing components are under a base directory.
    """
    for directory in base_directories[:-1]:
        yield directory / entry
    yield base_directories[-1] / entry.removeprefix("../")
    yield base_directories[-1] / entry
    parts = entry.removeprefix("./").rstrip("/").split("/")
    for start in range(1, len(parts)):
        is_last = start == len(parts) - 1
        # The last component alone may be another subset's directory or image.
        if is_last and parts[start] in _IMAGE_DIRECTORY_NAMES:
            return
        if is_last and parts[:-1] != ["data"] and not is_absolute_path(entry):
            return
        for directory in base_directories:
            yield directory.joinpath(*parts[start:])


def _find_image_root(directory: Path) -> Path | None:
    """Return the nearest of `directory` and its parents that is `images` beside a `labels`."""
    for parent in (directory, *directory.parents):
        if parent.name in _IMAGE_DIRECTORY_NAMES and _find_label_root(parent):
            return parent
    return None


def _find_label_root(image_root: Path) -> Path | None:
    return next(filter(Path.is_dir, map(image_root.with_name, _LABEL_DIRECTORY_NAMES)), None)


def _find_label_directory(image_directory: Path) -> Path:
    image_root = _find_image_root(image_directory)
    if image_root is None:
        return image_directory
    label_root = _find_label_root(image_root) or image_root
    return label_root / image_directory.relative_to(image_root)


def _normalize_path(path: Path | str) -> str:
    return os.path.normpath(path).lower()


def _is_label_file(file: str) -> bool:
    filename = file.rpartition("/")[2].lower()
    if not filename.endswith(".txt") or filename.startswith(_NON_LABEL_PREFIXES):
        return False
    return remove_suffix(filename) not in ("train", "val", "valid", "test")  # image lists
