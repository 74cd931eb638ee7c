"""The reader of COCO annotation files."""

from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from zsd.data.box_units import require_pixel_coordinates
from zsd.data.coco_json import BoxEntry, convert_boxes, read_typed_json, require_known_ids
from zsd.data.coco_layout import locate_images
from zsd.data.ids import RawId, find_id_indices, format_id, get_id_sort_key
from zsd.data.loaded_dataset import LoadedDataset
from zsd.structures.annotations import Annotations, concatenate_annotations
from zsd.utils.errors import InputError
from zsd.utils.files import Array
from zsd.utils.limits import MAX_IMAGE_PIXELS

# 0.0 and False are equal to 0, and 1.0 and True to 1.
_IS_CROWD_BY_VALUE: dict[object, bool] = {
    **dict.fromkeys((None, 0, "", "0", "0.0", "false", "False"), False),
    **dict.fromkeys((1, "1", "1.0", "true", "True"), True),
}


class _CocoAnnotation(BoxEntry, gc=False):
    iscrowd: bool | int | float | str | None = False


class _CocoImage(msgspec.Struct, gc=False):
    id: RawId
    file_name: str = ""
    width: float | None = None
    height: float | None = None
    neg_category_ids: list[RawId] | None = None  # LVIS only


class _CocoCategory(msgspec.Struct):
    id: RawId
    name: str


class _CocoFile(msgspec.Struct):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation] | None = None  # a test set's image_info file has none


def load_coco(paths: list[Path], image_directory: Path | None = None) -> LoadedDataset:
    """Read the COCO annotation files at `paths`. Classes of several files are matched by name.

    Annotation ids and areas are not read, so they may be missing, duplicated or wrong.
    """
    parts = []
    is_federated = False
    for path in paths:
        coco = read_typed_json(path, _CocoFile, "a COCO annotation file")
        parts.append(_convert_coco_file(coco, path, image_directory))
        is_federated |= any(image.neg_category_ids is not None for image in coco.images)
    annotations = parts[0] if len(parts) == 1 else concatenate_annotations(parts)
    return LoadedDataset(annotations, is_federated=is_federated)


def _convert_coco_file(coco: _CocoFile, path: Path, image_directory: Path | None) -> Annotations:
    # With the images sorted by id, detections with equal scores rank as they do in pycocotools.
    images = sorted(coco.images, key=lambda image: get_id_sort_key(image.id))
    image_ids = [format_id(image.id) for image in images]
    _require_unique(image_ids, f"{path}: image id")
    class_ids = [format_id(category.id) for category in coco.categories]
    _require_unique(class_ids, f"{path}: category id")

    entries = coco.annotations or []
    error_context = f"{path}: annotation"
    raw_image_ids = [entry.image_id for entry in entries]
    image_indices = find_id_indices(raw_image_ids, image_ids)
    require_known_ids(image_indices, raw_image_ids, "image", error_context)
    raw_class_ids = [entry.category_id for entry in entries]
    labels = find_id_indices(raw_class_ids, class_ids)
    advice = "Is this a class index instead of a category id?"
    require_known_ids(labels, raw_class_ids, "category id", error_context, class_ids, advice)
    boxes_xywh = convert_boxes(entries, error_context)
    require_pixel_coordinates(boxes_xywh, path)
    is_crowd = _parse_crowd_flags(entries, error_context)
    image_sizes = _parse_image_sizes(images, path)
    classes = _parse_class_names(coco.categories, set(labels.tolist()), path)
    box_order = np.argsort(image_indices, kind="stable")
    return Annotations(
        classes=classes,
        class_ids=class_ids,
        image_ids=image_ids,
        image_files=locate_images([image.file_name for image in images], path, image_directory),
        image_sizes=image_sizes,
        image_indices=image_indices[box_order],
        labels=labels[box_order],
        boxes_xywh=boxes_xywh[box_order],
        is_difficult=np.zeros(len(box_order), dtype=bool),
        is_crowd=is_crowd[box_order],
    )


def _parse_crowd_flags(entries: list[_CocoAnnotation], error_context: str) -> Array:
    values = [entry.iscrowd for entry in entries]
    try:
        return np.fromiter(map(_IS_CROWD_BY_VALUE.__getitem__, values), bool, len(values))
    except KeyError as error:
        value = error.args[0]
        raise InputError(
            f"{error_context} {values.index(value)}: iscrowd is {value!r}; expected 0 or 1"
        ) from None


def _parse_image_sizes(images: list[_CocoImage], path: Path) -> Array:
    """Return [N, 2] the width and height of `images`, with 0 for a missing value."""
    sizes = np.array([(image.width or 0, image.height or 0) for image in images]).reshape(-1, 2)
    is_invalid = (np.abs(sizes) > MAX_IMAGE_PIXELS).any(axis=1)
    if is_invalid.any():
        index = int(np.argmax(is_invalid))
        image_id = format_id(images[index].id)
        raise InputError(
            f"{path}: image {image_id}: {sizes[index].tolist()} is not a valid width and height"
        )
    return np.nan_to_num(sizes).astype(np.int64)


def _parse_class_names(
    categories: list[_CocoCategory], used_labels: set[int], path: Path
) -> list[str]:
    """Return a unique name for each of `categories`.

    Some exporters add a placeholder category under the name of a real one. A duplicate that is not
    in `used_labels` therefore gets its id as a suffix.
    """
    names = [category.name.strip() for category in categories]
    counts = Counter(names)
    for label, category in enumerate(categories):
        if counts[names[label]] > 1 and label not in used_labels:
            names[label] += f" (id {category.id})"
    _require_unique(names, f"{path}: category name")
    return names


def _require_unique(values: list[str], error_context: str) -> None:
    counts = Counter(values)
    if len(counts) < len(values):
        value, count = counts.most_common(1)[0]
        raise InputError(f"{error_context} {value} is given {count} times")
