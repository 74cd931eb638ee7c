"""Reading detection results in the COCO and VOC formats."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from zsd.data.box_units import require_pixel_coordinates
from zsd.data.coco_json import BoxEntry, convert_boxes, read_typed_json, require_known_ids
from zsd.data.ids import RawId, find_file_indices, find_id_indices, find_image_indices, format_id
from zsd.data.results_checks import check_box_format, check_category_ids, format_offset_advice
from zsd.data.voc_results import list_voc_results_files, match_results_files, read_voc_results
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError
from zsd.utils.files import Array

logger = logging.getLogger(__name__)


class _CocoResult(BoxEntry, gc=False):
    score: float
    file_name: str | None = None  # Ultralytics writes it


def read_detections(
    path: Path, annotations: Annotations, category_offset: int | None = None
) -> Detections:
    """Read a COCO results file, or a directory with one VOC results file per class.

    The detections are indexed by the images and classes of `annotations`; see
    `add_results_classes`. `category_offset` is subtracted from each category id of a COCO file.
    If it is None, a file whose ids appear to be numbered differently is rejected.
    """
    if path.is_dir():
        if category_offset:
            raise InputError(
                f"{path}: VOC results have class names and no category ids, "
                f"so the category offset {category_offset} does not apply"
            )
        detections = read_voc_results(path, annotations)
    else:
        detections = _read_coco_results(path, annotations, category_offset or 0)
    check_box_format(detections, annotations, path.is_dir(), path)
    if category_offset is None and not path.is_dir():
        check_category_ids(detections, annotations, path)
    return detections


def add_results_classes(annotations: Annotations, path: Path) -> Annotations:
    """Return `annotations` with the classes that only the VOC results at `path` have.

    A VOC dataset declares no classes, so a class without objects is known only from its results.
    """
    if not path.is_dir():
        return annotations
    paths_by_name = match_results_files(path, annotations.classes)
    names = [name for name in paths_by_name if name not in annotations.classes]
    for name in names:
        logger.warning("%s: not scored: %r has no ground truth", paths_by_name[name], name)
    return replace(
        annotations, classes=annotations.classes + names, class_ids=annotations.class_ids + names
    )


def list_results_files(path: Path) -> list[Path]:
    """Return the files that `read_detections` reads for `path`."""
    return list_voc_results_files(path) if path.is_dir() else [path]


def _read_coco_results(path: Path, annotations: Annotations, category_offset: int) -> Detections:
    entries = read_typed_json(path, list[_CocoResult], "a COCO results file (a list of detections)")
    error_context = f"{path}: detection"
    image_indices = _find_images(entries, annotations, error_context)
    labels = _find_labels(entries, annotations.class_ids, category_offset, error_context)
    boxes_xywh = convert_boxes(entries, error_context)
    require_pixel_coordinates(boxes_xywh, path)
    scores = np.fromiter([entry.score for entry in entries], float, len(entries))
    is_invalid = ~np.isfinite(scores)
    if is_invalid.any():
        index = int(np.argmax(is_invalid))
        raise InputError(f"{error_context} {index}: score {scores[index]} is not finite")
    return Detections(image_indices, labels, boxes_xywh, scores)


def _find_images(entries: list[_CocoResult], annotations: Annotations, error_context: str) -> Array:
    """Return the image index of each of `entries`.

    Ultralytics' `image_id` is the file's stem, which in a COCO dataset may be another image's id.
    Its `file_name` therefore takes precedence.
    """
    if entries and entries[0].file_name:
        file_names = [entry.file_name or "" for entry in entries]
        image_indices = find_file_indices(file_names, annotations.image_files)
        if (image_indices >= 0).all():
            return image_indices
    raw_ids = [entry.image_id for entry in entries]
    image_indices = find_image_indices(raw_ids, annotations.image_ids, annotations.image_files)
    require_known_ids(image_indices, raw_ids, "image", error_context)
    return image_indices


def _find_labels(
    entries: list[_CocoResult], class_ids: list[str], category_offset: int, error_context: str
) -> Array:
    raw_ids = [entry.category_id for entry in entries]
    labels = find_id_indices(raw_ids, _shift_ids(class_ids, category_offset, error_context))
    if (labels < 0).any():
        advice = _explain_unknown_ids(list(set(raw_ids)), class_ids, category_offset)
        require_known_ids(labels, raw_ids, "category id", error_context, class_ids, advice)
    return labels


def _shift_ids(class_ids: list[str], offset: int, error_context: str) -> list[str]:
    if offset == 0:
        return class_ids
    for class_id in class_ids:
        if not class_id.isdecimal():
            raise InputError(
                f"{error_context}s: the category offset {offset} requires integer category ids, "
                f"but the dataset has {class_id!r}"
            )
    return [format_id(int(class_id) + offset) for class_id in class_ids]


def _explain_unknown_ids(raw_ids: list[RawId], class_ids: list[str], category_offset: int) -> str:
    """Return the likely cause of `raw_ids` that are not all among `class_ids`."""
    if category_offset != 0:
        return f"The category offset {category_offset} was subtracted from it."
    question = "Is this a class index instead of a category id?"
    if not all(map(str.isdecimal, class_ids)):
        return question
    causes = {-1: f"{question} If so,"}
    if "0" in class_ids:
        causes[1] = "Ultralytics numbers categories from 1:"
    for offset, cause in causes.items():
        if (find_id_indices(raw_ids, _shift_ids(class_ids, offset, "")) >= 0).all():
            return f"{cause} {format_offset_advice(offset)}."
    return question
