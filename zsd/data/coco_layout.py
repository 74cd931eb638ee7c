"""Finding the annotation files and the images of a COCO export.

CVAT: annotations/instances_SUBSET.json and images/SUBSET/. FiftyOne: labels.json and data/.
Label Studio: result.json and images/. Roboflow: SUBSET/_annotations.coco.json, beside the images.
"""

import codecs
import os
import re
from collections import Counter
from pathlib import Path

from zsd.data.file_lookup import (
    PathIndex,
    check_files_exist,
    is_absolute_path,
    list_filenames,
    list_relative_files,
    list_subdirectories,
)
from zsd.data.subsets import select_subsets, standardize_subset_name
from zsd.utils.errors import InputError

_IMAGE_DIRECTORY_NAMES = ("images", "data")
_METADATA_FILENAMES = ("notes.json", "metadata.json", "dataset_meta.json")
_SNIFFED_BYTE_COUNT = 64
_MAX_LISTED_FILES = 12


def find_coco_files(directory: Path) -> list[Path]:
    """Return the annotation files in `directory`, and in its `annotations` or subsets."""
    directories = [directory]
    for subdirectory in list_subdirectories(directory):
        if subdirectory.name.lower() == "annotations" or standardize_subset_name(subdirectory.name):
            directories.append(subdirectory)
    paths = [
        parent / filename
        for parent in directories
        for filename in list_filenames(parent)
        if filename.lower().endswith(".json") and filename not in _METADATA_FILENAMES
    ]
    # The official archive and CVAT add captions and keypoints for the same images.
    instance_paths = [path for path in paths if path.name.startswith("instances_")]
    return [path for path in instance_paths or paths if not _is_json_array(path)]


def select_coco_files(path: Path, subset: str | None) -> list[Path]:
    """Return the file at `path`, or the files of `subset` (by default all) in that directory."""
    if path.is_file():
        return [path]
    paths = find_coco_files(path)
    if len(paths) == 1:
        return paths
    paths_by_subset = {_get_subset_name(file, path): file for file in paths}
    if len(paths_by_subset) == len(paths) and all(map(standardize_subset_name, paths_by_subset)):
        names = select_subsets(paths_by_subset, subset, path)
        if subset is None or len(names) == 1:
            return [paths_by_subset[name] for name in names or paths_by_subset]
    listed_paths = ", ".join(map(str, paths[:_MAX_LISTED_FILES]))
    raise InputError(
        f"{path}: contains {len(paths)} JSON files; name one COCO annotation file: {listed_paths}"
    )


def locate_images(file_names: list[str], path: Path, image_directory: Path | None) -> list[str]:
    """Return the path of each of `file_names`, the images of the annotation file at `path`.

    Relative names are resolved in the first candidate directory that has one of them. Names that
    are absolute, or all names if no directory has one, are matched by their unique base name.
    """
    file_names = [name.replace("\\", "/") for name in file_names]
    directories = [image_directory] if image_directory else _list_image_directories(path)
    for directory in directories:
        files = _join_paths(directory, file_names)
        file_exists = check_files_exist(files)
        if any(file_exists):
            unresolved_indices = [
                index
                for index, exists in enumerate(file_exists)
                if not exists and is_absolute_path(file_names[index])
            ]
            break
    else:
        files = _join_paths(directories[0], file_names)
        unresolved_indices = list(range(len(files)))
    if not unresolved_indices:
        return files

    index_files = _list_candidate_files(directories, is_explicit=image_directory is not None)
    if not index_files and not any(map(is_absolute_path, file_names)):
        return files
    path_index = PathIndex(index_files)
    matched_files = {}
    for index in unresolved_indices:
        file_name = file_names[index]
        matches = path_index.find_matches(file_name)
        if len(matches) == 1:
            matched_files[index] = index_files[matches[0]]
        elif is_absolute_path(file_name) and check_files_exist([file_name])[0]:
            matched_files[index] = file_name
    # A file that two entries would share is the image of at most one, so neither is matched.
    use_counts = Counter([*files, *matched_files.values()])
    for index, file in matched_files.items():
        if use_counts[file] == 1:
            files[index] = file
    return files


def _join_paths(directory: Path, file_names: list[str]) -> list[str]:
    prefix = f"{directory}/"
    return [prefix + name for name in file_names]


def _list_image_directories(path: Path) -> list[Path]:
    """Return the directory of `path`, then the existing directories where tools put images."""
    root = path.parent
    if root.absolute().name.lower() == "annotations":
        root = Path(os.path.normpath(root / ".."))
    subset = path.stem.removeprefix("instances_").removeprefix("image_info_")
    subset_directories = [root / "images" / subset, root / subset]
    directories = [directory for directory in subset_directories if directory.is_dir()]
    if not directories:  # otherwise `images` also has other subsets, whose names may be the same
        directories = [root / name for name in _IMAGE_DIRECTORY_NAMES if (root / name).is_dir()]
    return [path.parent, *directories]


def _list_candidate_files(directories: list[Path], is_explicit: bool) -> list[str]:
    """Return the files under `directories`. The annotation file's own is not searched in depth."""
    files = []
    for index, directory in enumerate(directories):
        if is_explicit or index > 0:
            files += _join_paths(directory, list_relative_files(directory))
        else:
            filenames = [name for name in list_filenames(directory) if not name.endswith(".json")]
            files += _join_paths(directory, filenames)
    return files


def _get_subset_name(path: Path, root: Path) -> str:
    """Return the subset in the directory name or filename of `path`, or else its stem."""
    words = [*path.parent.relative_to(root).parts, *re.split(r"[._-]", path.stem)]
    return next((word for word in words if standardize_subset_name(word)), path.stem)


def _is_json_array(path: Path) -> bool:
    with path.open("rb") as file:
        content = file.read(_SNIFFED_BYTE_COUNT)
    return content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
