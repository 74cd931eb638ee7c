"""Finding the XML files, images and subsets of a VOC dataset.

The devkit and CVAT: Annotations/, JPEGImages/ and ImageSets/Main/. Label Studio: Annotations/ and
images/. FiftyOne: labels/ and data/. Roboflow: SUBSET/, with XML files beside the images.
"""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from zsd.data.file_lookup import (
    PathIndex,
    list_filenames,
    list_relative_files,
    list_subdirectories,
    remove_suffix,
)
from zsd.data.subsets import standardize_subset_name
from zsd.utils.errors import InputError
from zsd.utils.files import read_text

_XML_DIRECTORY_NAMES = ("Annotations", "annotations", "labels")
_IMAGE_DIRECTORY_NAMES = ("JPEGImages", "images", "Images", "data")
_LAYOUT_DIRECTORY_NAMES = frozenset(_XML_DIRECTORY_NAMES + _IMAGE_DIRECTORY_NAMES)
_FLAGGED_LINE = re.compile(r"(.*\S)\s+(?:-1|0|1)")  # a line of a per-class list
_PER_CLASS_LIST_NAME = re.compile(r".+_(?:train|val|trainval|test)")


@dataclass(frozen=True)
class VocLayout:
    """The files of one VOC dataset. An image's id is the path of its XML in `xml_directory`."""

    root: Path
    xml_directory: Path
    xml_files: dict[str, str]  # by image id

    def read_image_ids(self, list_path: Path) -> list[str]:
        """Return the ids in the image list at `list_path`. Each must have an XML file."""
        image_ids = self._parse_image_list(list_path)
        if not image_ids:
            raise InputError(f"{list_path}: lists no images")
        for image_id in image_ids:
            if image_id not in self.xml_files:
                raise InputError(
                    f"{list_path}: lists {image_id!r}, but {self.xml_directory / image_id}.xml "
                    "is missing"
                )
        return image_ids

    def find_image_lists(self) -> dict[str, Path]:
        """Return the image lists by subset name, except the devkit's per-class lists."""
        directory = self.root / "ImageSets" / "Main"
        if not directory.is_dir():
            directory = directory.parent
        return {
            path.stem: path
            for path in map(directory.joinpath, list_filenames(directory))
            if path.suffix.lower() == ".txt" and not _is_per_class_list(path)
        }

    def read_subsets(self) -> dict[str, list[str]]:
        """Return the image ids by subset, from image lists or else from directory names."""
        image_lists = self.find_image_lists()
        if image_lists:
            subsets = {name: self._parse_image_list(path) for name, path in image_lists.items()}
            return {name: image_ids for name, image_ids in subsets.items() if image_ids}
        ids_by_directory = defaultdict(list)
        for image_id in self.xml_files:
            if "/" in image_id:
                ids_by_directory[image_id.partition("/")[0]].append(image_id)
        return {
            name: image_ids
            for name, image_ids in ids_by_directory.items()
            if standardize_subset_name(name)
        }

    def find_image_directory(self) -> Path:
        """Return the first conventional image directory that exists, or else the XML directory."""
        if self.xml_directory == self.root:
            return self.root
        for name in _IMAGE_DIRECTORY_NAMES:
            if (self.root / name).is_dir():
                return self.root / name
        return self.root

    def _parse_image_list(self, list_path: Path) -> list[str]:
        """Return the id of each line, which may have a flag, or be the path of an image."""
        lines = read_image_list(list_path)
        if all(line in self.xml_files for line in lines):
            return lines
        known_ids = list(self.xml_files)
        path_index = PathIndex(known_ids)
        image_ids = [self._parse_list_line(line, known_ids, path_index) for line in lines]
        return list(dict.fromkeys(image_ids))

    def _parse_list_line(self, line: str, known_ids: list[str], path_index: PathIndex) -> str:
        if line in self.xml_files:
            return line
        flag_match = _FLAGGED_LINE.fullmatch(line)
        name = (flag_match[1] if flag_match else line).strip('"')
        for candidate in (name, remove_suffix(name)):
            if candidate in self.xml_files:
                return candidate
            matches = path_index.find_paths_ending_with(candidate)
            if not matches and candidate != name:  # the path of an image file
                matches = path_index.find_matches(candidate)
            if len(matches) == 1:
                return known_ids[matches[0]]
        return name


def find_voc_layout(path: Path) -> VocLayout:
    """Return the dataset at `path`: its directory, an image list, or a parent of only it."""
    root = _find_root(path)
    xml_directory = _find_xml_directory(root) or root
    prefix = f"{xml_directory}{os.sep}"
    xml_files = {
        file[:-4]: prefix + file for file in list_relative_files(xml_directory) if _is_xml(file)
    }
    if not xml_files:
        raise InputError(
            f"{path}: no annotations found: expected a COCO .json file, VOC .xml files, or a YOLO "
            "data.yaml, obj.data or classes.txt"
        )
    return VocLayout(root, xml_directory, xml_files)


def is_voc_directory(directory: Path) -> bool:
    """Return whether `directory` has XML files in itself or in a conventional subdirectory."""
    return _find_xml_directory(directory) is not None or _has_xml_file(directory)


def match_images(
    image_ids: list[str], declared_filenames: list[str], image_files: list[str]
) -> list[str | None]:
    """Return for each of `image_ids` its file among `image_files`, or None if it has none.

    The file has the XML file's relative path, or else its unique stem, or else the name in
    `declared_filenames`, the content of each <filename>.
    """
    files_by_stem = {file.rpartition(".")[0]: file for file in image_files}
    if len(files_by_stem) == len(image_files) and all(map(files_by_stem.__contains__, image_ids)):
        return [files_by_stem[image_id] for image_id in image_ids]

    stem_index = PathIndex(_remove_layout_directories(remove_suffix(file)) for file in image_files)
    filename_index = PathIndex(image_files)
    matched_files: list[str | None] = []
    for image_id, filename in zip(image_ids, declared_filenames, strict=True):
        key = _remove_layout_directories(image_id)
        matches = stem_index.find_paths_ending_with(key) or stem_index.find_matches(key)
        exact_matches = [
            index for index in matches if remove_suffix(image_files[index]) == image_id
        ]
        matches = exact_matches or matches
        if len(matches) != 1:
            declared_matches = filename_index.find_matches(filename)
            common_matches = [index for index in declared_matches if index in matches]
            matches = common_matches or exact_matches[-1:] or declared_matches
        matched_files.append(image_files[matches[0]] if len(matches) == 1 else None)

    # A file that several ids match belongs only to the one with its path.
    use_counts = Counter(matched_files)
    for index, (image_id, file) in enumerate(zip(image_ids, matched_files, strict=True)):
        if file is not None and use_counts[file] > 1:
            stem = _remove_layout_directories(remove_suffix(file))
            if stem != _remove_layout_directories(image_id):
                matched_files[index] = None
    return matched_files


def read_image_list(path: Path) -> list[str]:
    """Return the non-empty lines of the file at `path`, stripped and without duplicates."""
    return list(dict.fromkeys(filter(None, map(str.strip, read_text(path).splitlines()))))


def _find_root(path: Path) -> Path:
    if path.is_file():
        for parent in path.absolute().parents[:3]:
            if _find_xml_directory(parent):
                return parent
        raise InputError(
            f"{path}: an image list must be in ImageSets/Main of a VOC directory; "
            "for a YOLO dataset, name its directory or data.yaml"
        )
    if _find_xml_directory(path):
        return path
    parent = Path(os.path.normpath(path / ".."))
    if path.absolute().name in _XML_DIRECTORY_NAMES and _is_xml_directory_of(parent, path):
        return parent
    xml_directories = [*path.glob("*/Annotations"), *path.glob("VOCdevkit/*/Annotations")]
    roots = sorted(directory.parent for directory in xml_directories)
    if len(roots) > 1 and not all(standardize_subset_name(root.name) for root in roots):
        listed_roots = ", ".join(map(str, roots))
        raise InputError(f"{path}: contains several datasets; name one: {listed_roots}")
    return roots[0] if len(roots) == 1 else path


def _is_xml_directory_of(root: Path, xml_directory: Path) -> bool:
    """Return whether `xml_directory` is the XML directory of `root`, and has no images itself."""
    found_directory = _find_xml_directory(root)
    if found_directory is None or not found_directory.samefile(xml_directory):
        return False
    return all(map(_is_xml, list_relative_files(xml_directory)))


def _find_xml_directory(root: Path) -> Path | None:
    directories = [root / name for name in _XML_DIRECTORY_NAMES]
    return next(filter(_has_xml_file_at_any_depth, directories), None)


def _has_xml_file_at_any_depth(directory: Path) -> bool:
    if _has_xml_file(directory):
        return True
    return bool(list_subdirectories(directory)) and any(
        map(_is_xml, list_relative_files(directory))
    )


def _has_xml_file(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    with os.scandir(directory) as entries:
        return any(_is_xml(entry.name) and not entry.name.startswith(".") for entry in entries)


def _is_xml(filename: str) -> bool:
    return filename.lower().endswith(".xml")


def _is_per_class_list(path: Path) -> bool:
    if not _PER_CLASS_LIST_NAME.fullmatch(path.stem.lower()):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _FLAGGED_LINE.fullmatch(file.readline().strip()) is not None


def _remove_layout_directories(path: str) -> str:
    *directories, name = path.split("/")
    return "/".join([*(part for part in directories if part not in _LAYOUT_DIRECTORY_NAMES), name])
