"""The reader of VOC results: a directory with a text file per class."""

import difflib
import math
import re
from pathlib import Path

import numpy as np

from zsd.data.box_units import require_pixel_coordinates
from zsd.data.ids import find_image_indices
from zsd.data.voc import convert_voc_to_xywh
from zsd.structures.annotations import Annotations
from zsd.structures.class_names import canonicalize_name, normalize_name
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError, format_suggestion
from zsd.utils.files import read_text

_VALUE_COUNT = 5  # score, xmin, ymin, xmax, ymax
_DEVKIT_PREFIX = re.compile(r"^(?:.*?_)??det_[^_]+_")  # comp4_det_test_
_MIN_MISSPELLING_SIMILARITY = 0.85


def list_voc_results_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("[!.]*.[tT][xX][tT]"))


def match_results_files(directory: Path, classes: list[str]) -> dict[str, Path]:
    """Return the results files in `directory` by class name, spelled as in `classes` if there.

    A filename is a whole class name after an optional prefix, so teddy_bear.txt is not "bear".
    """
    paths = list_voc_results_files(directory)
    if not paths:
        raise InputError(
            f"{directory}: no VOC results files (such as comp4_det_test_dog.txt) found"
        )
    names = _parse_class_names([path.stem for path in paths], classes)
    if set(classes).isdisjoint(names):
        raise InputError(
            f"{paths[0]}: {names[0]!r} is not a class of the dataset, nor is any other filename; "
            "expected CLASS.txt or comp4_det_test_CLASS.txt for each class. "
            f"{format_suggestion(names[0], classes)}"
        )
    classes_without_file = [name for name in classes if name not in names]
    paths_by_name: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        if name in paths_by_name:
            raise InputError(f"{paths_by_name[name]} and {path} are both for {name!r}")
        if name not in classes:
            _reject_misspelled_class(name, classes_without_file, path)
        paths_by_name[name] = path
    return paths_by_name


def read_voc_results(directory: Path, annotations: Annotations) -> Detections:
    """Read the files in `directory` that are for a class of `annotations`."""
    parts = [
        _read_results_file(path, annotations.classes.index(name), annotations)
        for name, path in match_results_files(directory, annotations.classes).items()
        if name in annotations.classes
    ]
    return Detections.concatenate(parts)


def _parse_class_names(stems: list[str], classes: list[str]) -> list[str]:
    """Remove the devkit's prefix from `stems`, or else a prefix that several classes share."""
    classes_by_key = {canonicalize_name(name): name for name in classes}
    classes_by_key |= {normalize_name(name): name for name in classes}

    def match_class(name: str) -> str:
        if name in classes:
            return name
        synonym = classes_by_key.get(canonicalize_name(name), name)
        return classes_by_key.get(normalize_name(name), synonym)

    names = [
        match_class(stem if stem in classes else _DEVKIT_PREFIX.sub("", stem)) for stem in stems
    ]
    if not set(classes).isdisjoint(names):
        return names
    for separator in re.finditer(r"[_.-]", stems[0]):
        if not all(stem.startswith(stems[0][: separator.end()]) for stem in stems):
            break
        unprefixed_names = [match_class(stem[separator.end() :]) for stem in stems]
        if len(set(classes).intersection(unprefixed_names)) > 1:
            return unprefixed_names
    return names


def _reject_misspelled_class(name: str, classes_without_file: list[str], path: Path) -> None:
    matches = difflib.get_close_matches(name, classes_without_file, 1, _MIN_MISSPELLING_SIMILARITY)
    if matches:
        raise InputError(
            f"{path}: the dataset has no class {name!r}, and no file is for {matches[0]!r}; "
            f"rename the file, or add an empty one for {matches[0]!r} if they are different classes"
        )


def _read_results_file(path: Path, label: int, annotations: Annotations) -> Detections:
    line_numbers = []
    image_ids = []
    rows = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        stripped_line = line.strip()
        if not stripped_line:
            continue
        image_id, *fields = stripped_line.rsplit(maxsplit=_VALUE_COUNT)  # ids may have spaces
        try:
            values = list(map(float, fields))
        except ValueError:
            values = []
        if len(values) != _VALUE_COUNT or not math.isfinite(sum(values)):
            raise InputError(
                f"{path}: line {line_number}: expected `image score xmin ymin xmax ymax` "
                f"with finite numbers, found {line[:80]!r}"
            )
        line_numbers.append(line_number)
        image_ids.append(image_id)
        rows.append(values)

    image_indices = find_image_indices(image_ids, annotations.image_ids, annotations.image_files)
    if (image_indices < 0).any():
        index = int(np.argmax(image_indices < 0))
        raise InputError(
            f"{path}: line {line_numbers[index]}: the dataset has no image {image_ids[index]!r}"
        )
    table = np.array(rows).reshape(-1, _VALUE_COUNT)
    require_pixel_coordinates(table[:, 1:], path)
    return Detections(
        image_indices=image_indices,
        labels=np.full_like(image_indices, label),
        boxes_xywh=convert_voc_to_xywh(table[:, 1:]),
        scores=table[:, 0],
    )
