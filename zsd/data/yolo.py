"""The reader of YOLO annotations: a label file for each image."""

import math
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from zsd.data.box_units import MAX_NORMALIZED_COORDINATE
from zsd.data.images import map_images, read_image_size
from zsd.data.loaded_dataset import LoadedDataset
from zsd.data.yolo_layout import find_label_paths, find_unused_label_files, read_yolo_layout
from zsd.structures.annotations import Annotations
from zsd.utils.errors import InputError
from zsd.utils.files import read_text

_BOX_FIELD_COUNT = 5  # class, center x, center y, width, height


def load_yolo(path: Path, subset: str | None, directory: Path | None) -> LoadedDataset:
    """Read `subset`, by default all, of the data.yaml, obj.data or names file at `path`.

    `directory` is the dataset directory in which `path` was found, if one was given.
    """
    layout = read_yolo_layout(path, directory)
    entry_paths, missing_entries = layout.resolve_entries(subset)
    image_paths = layout.list_images(entry_paths)
    if not image_paths:
        raise InputError(
            f"{path}: no images in {', '.join(map(str, entry_paths))}; YOLO's coordinates are "
            "relative to the image size, so export the dataset with its images"
        )
    label_paths = find_label_paths(image_paths)
    image_sizes = np.array(map_images(read_image_size, image_paths), dtype=np.int64)
    if not any(label_path.is_file() for label_path in label_paths):
        raise InputError(
            f"{path}: no image has a label file; expected {label_paths[0]} for {image_paths[0]}"
        )

    problems: dict[str, list[str]] = defaultdict(list, missing_subsets=missing_entries)
    problems |= find_unused_label_files(entry_paths, image_paths, label_paths, subset is not None)
    labels_by_id = {float(class_id): label for label, class_id in enumerate(layout.names_by_id)}
    rows = []
    box_counts = []
    for label_path in label_paths:
        image_rows = _read_label_file(label_path, labels_by_id, layout.has_keypoints, problems)
        rows.extend(image_rows)
        box_counts.append(len(image_rows))

    table = np.array(rows).reshape(-1, 5)
    image_indices = np.repeat(np.arange(len(image_paths)), box_counts)
    annotations = Annotations(
        classes=list(layout.names_by_id.values()),
        class_ids=list(layout.names_by_id),
        image_ids=_create_image_ids(image_paths, layout.root),
        image_files=[str(image_path) for image_path in image_paths],
        image_sizes=image_sizes,
        image_indices=image_indices,
        labels=table[:, 0].astype(np.int64),
        boxes_xywh=table[:, 1:] * np.tile(image_sizes[image_indices], 2),
        is_difficult=np.zeros(len(table), dtype=bool),
        is_crowd=np.zeros(len(table), dtype=bool),
    )
    return LoadedDataset(annotations, dict(problems))


def list_yolo_files(path: Path, directory: Path | None) -> list[Path]:
    """Return the configuration at `path`, its image lists, and the label files of all subsets."""
    layout = read_yolo_layout(path, directory)
    entry_paths, _ = layout.resolve_entries(subset=None)
    label_paths = find_label_paths(layout.list_images(entry_paths))
    paths = dict.fromkeys([path, layout.names_path, *entry_paths, *label_paths])
    return list(filter(Path.is_file, paths))


def _create_image_ids(image_paths: list[Path], config_directory: Path) -> list[str]:
    """Return each image's stem or, if that is not unique, its path from `config_directory`."""
    stem_counts = Counter(image_path.stem for image_path in image_paths)
    image_ids = []
    for image_path in image_paths:
        if stem_counts[image_path.stem] == 1:
            image_ids.append(image_path.stem)
        elif image_path.is_relative_to(config_directory):
            image_ids.append(image_path.relative_to(config_directory).as_posix())
        else:
            image_ids.append(image_path.as_posix())
    return image_ids


def _read_label_file(
    path: Path, labels_by_id: dict[float, int], has_keypoints: bool, problems: dict[str, list[str]]
) -> list[list[float]]:
    """Return the label and the normalized xywh box of each line. A missing file has no boxes.

    A duplicate line is dropped, as Ultralytics does. What is dropped is appended to `problems`.
    """
    if not path.is_file():
        return []
    rows: dict[tuple[float, ...], list[float]] = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        if not fields:
            continue
        error_context = f"{path}: line {line_number}"
        if has_keypoints:
            fields = fields[:_BOX_FIELD_COUNT]
        elif len(fields) == _BOX_FIELD_COUNT + 1:  # CVAT's track id, or FiftyOne's confidence
            problems["label_rows_with_an_ignored_sixth_value"].append(error_context)
            fields.pop()
        row = _parse_label_fields(fields, line, labels_by_id, error_context)
        if rows.setdefault(tuple(row), row) is not row:
            problems["repeated_boxes"].append(f"{error_context} (dropped)")
    return list(rows.values())


def _parse_label_fields(
    fields: list[str], line: str, labels_by_id: dict[float, int], error_context: str
) -> list[float]:
    """Return [label, x, y, width, height], normalized. A polygon gives its bounding box."""
    try:
        class_id, *coordinates = map(float, fields)
    except ValueError:
        coordinates = []
    if len(coordinates) < 4 or len(coordinates) % 2 != 0 or not math.isfinite(sum(coordinates)):
        raise InputError(f"{error_context}: expected `class x y width height`, found {line[:80]!r}")
    if class_id not in labels_by_id:
        raise InputError(
            f"{error_context}: class {class_id:g} is not among the {len(labels_by_id)} `names`"
        )
    if max(coordinates) > MAX_NORMALIZED_COORDINATE:
        raise InputError(
            f"{error_context}: {max(coordinates):g} is not a normalized coordinate, from 0 to 1"
        )

    label = labels_by_id[class_id]
    if len(coordinates) == 4:
        center_x, center_y, width, height = coordinates
        return [label, center_x - width / 2, center_y - height / 2, width, height]
    xs = coordinates[0::2]
    ys = coordinates[1::2]
    return [label, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
