"""The reader of PASCAL VOC annotations: an XML file for each image."""

import logging
import math
import os
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import numpy as np

from zsd.data.box_units import require_pixel_coordinates
from zsd.data.file_lookup import list_relative_files, remove_suffix
from zsd.data.loaded_dataset import LoadedDataset
from zsd.data.subsets import select_subsets
from zsd.data.voc_layout import VocLayout, find_voc_layout, match_images
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import convert_xyxy_to_xywh
from zsd.structures.class_names import VOC_CLASSES
from zsd.utils.errors import InputError
from zsd.utils.files import Array, read_bytes
from zsd.utils.limits import MAX_IMAGE_PIXELS

logger = logging.getLogger(__name__)

_IS_DIFFICULT_BY_TEXT = {
    **dict.fromkeys(("", "0", "0.0", "false", "no", "unspecified", "none"), False),
    **dict.fromkeys(("1", "1.0", "true", "yes", "difficult"), True),
}
_BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")
_SIZE_TAGS = ("width", "height")


class _VocObject(msgspec.Struct, gc=False):
    name: str
    box_xyxy: list[float]  # one-based and inclusive
    is_difficult: bool


class _VocImage(msgspec.Struct, gc=False):
    filename: str
    size: list[float]  # width and height, which are 0 if missing
    objects: list[_VocObject]


def load_voc(
    path: Path,
    image_directory: Path | None = None,
    subset: str | None = None,
    body_parts: bool = False,
) -> LoadedDataset:
    """Read `subset` of the VOC directory at `path`, or the images of the image list at `path`.

    `image_directory` defaults to JPEGImages. With `body_parts`, each <part> is an object too.
    """
    layout = find_voc_layout(path)
    subsets = layout.read_subsets() if path.is_dir() else {}
    image_ids = _select_image_ids(layout, subsets, path, subset)
    images = [_read_xml_file(layout.xml_files[image_id], body_parts) for image_id in image_ids]
    image_files, unmatched_files = _find_image_files(layout, image_directory, image_ids, images)
    problems = {}
    if path.is_dir() and len(image_ids) == len(layout.xml_files):
        problems["images_without_annotation_file"] = unmatched_files
        problems["listed_images_without_annotation_file"] = [
            f"{image_id} in {name}"
            for name, subset_ids in subsets.items()
            for image_id in subset_ids
            if image_id not in layout.xml_files
        ]

    objects = [obj for image in images for obj in image.objects]
    names = {obj.name for obj in objects}
    classes = _list_classes(names, layout, image_ids, body_parts)
    labels_by_name = {name: label for label, name in enumerate(classes)}
    voc_boxes_xyxy = np.array([obj.box_xyxy for obj in objects]).reshape(-1, 4)
    require_pixel_coordinates(voc_boxes_xyxy, path)
    annotations = Annotations(
        classes=classes,
        class_ids=[str(label + 1) for label in range(len(classes))],
        image_ids=image_ids,
        image_files=image_files,
        image_sizes=np.array([image.size for image in images], dtype=np.int64),
        image_indices=np.repeat(np.arange(len(images)), [len(image.objects) for image in images]),
        labels=np.array([labels_by_name[obj.name] for obj in objects], dtype=np.int64),
        boxes_xywh=convert_voc_to_xywh(voc_boxes_xyxy),
        is_difficult=np.array([obj.is_difficult for obj in objects], dtype=bool),
        is_crowd=np.zeros(len(objects), dtype=bool),
    )
    return LoadedDataset(annotations, problems, subsets)


def read_voc(
    path: Path, image_directory: Path | None = None, body_parts: bool = False
) -> Annotations:
    """Return the annotations of `load_voc`, for all subsets."""
    return load_voc(path, image_directory, body_parts=body_parts).annotations


def list_voc_files(path: Path) -> list[Path]:
    """Return the image lists and XML files of the VOC directory or image list at `path`."""
    layout = find_voc_layout(path)
    if path.is_file():
        xml_files = map(layout.xml_files.__getitem__, layout.read_image_ids(path))
        return [path, *map(Path, xml_files)]
    return [*layout.find_image_lists().values(), *map(Path, layout.xml_files.values())]


def convert_voc_to_xywh(voc_boxes_xyxy: Array) -> Array:
    """Convert VOC's one-based, inclusive boxes to zero-based xywh, preserving the devkit's IoU."""
    return convert_xyxy_to_xywh(voc_boxes_xyxy - np.array([1.0, 1.0, 0.0, 0.0]))


def _select_image_ids(
    layout: VocLayout, subsets: dict[str, list[str]], path: Path, subset: str | None
) -> list[str]:
    if path.is_file():
        return layout.read_image_ids(path)
    names = select_subsets(subsets, subset, path)
    if not names:
        return list(layout.xml_files)
    image_lists = layout.find_image_lists()
    image_ids = []
    for name in names:
        image_ids += layout.read_image_ids(image_lists[name]) if image_lists else subsets[name]
    logger.info("%s: reading subset %s", path, ", ".join(names))
    return list(dict.fromkeys(image_ids))


def _list_classes(
    names: set[str], layout: VocLayout, image_ids: list[str], body_parts: bool
) -> list[str]:
    """Return the whole dataset's classes, so that their ids do not depend on `image_ids`.

    VOC's 20 classes come first if the dataset has all of them or no others; the rest are sorted.
    The other XML files therefore need not be read if `names`, those of `image_ids`, are these 20.
    """
    voc_names = set(VOC_CLASSES)
    if body_parts and not names <= voc_names:  # only trained on, so no results file has their ids
        return sorted(names)
    if names != voc_names:
        for image_id in sorted(layout.xml_files.keys() - image_ids):
            elements = _find_objects(_parse_xml_file(layout.xml_files[image_id]))
            names = names | {element.findtext("name", "").strip() for element in elements} - {""}
    if names <= voc_names or names >= voc_names:
        return [*VOC_CLASSES, *sorted(names - voc_names)]
    return sorted(names)


def _find_image_files(
    layout: VocLayout, directory: Path | None, image_ids: list[str], images: list[_VocImage]
) -> tuple[list[str], list[str]]:
    """Return the file of each of `images`, and the other image files in `directory`."""
    from zsd.data.images import is_image_file  # imports Pillow, which COCO evaluation does not need

    directory = directory or layout.find_image_directory()
    prefix = f"{directory}{os.sep}"
    existing_files = list(filter(is_image_file, list_relative_files(directory)))
    matched_files = match_images(image_ids, [image.filename for image in images], existing_files)
    image_files = []
    for image_id, image, file in zip(image_ids, images, matched_files, strict=True):
        if file is None:
            is_declared = remove_suffix(image.filename) == image_id != image.filename
            file = image.filename if is_declared else f"{image_id}.jpg"
        image_files.append(prefix + file)
    unmatched_files = sorted(set(existing_files).difference(matched_files))
    return image_files, [prefix + file for file in unmatched_files]


def _parse_xml_file(path: str) -> ElementTree.Element:
    content = read_bytes(path)
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid XML ({error})") from None
    if root.tag != "annotation":
        message = f"{path}: the root element is <{root.tag}>, not VOC's <annotation>"
        if root.tag == "annotations":
            message += ". This is CVAT's own format; export it as PASCAL VOC, COCO or YOLO."
        raise InputError(message)
    return root


def _find_objects(root: ElementTree.Element) -> list[ElementTree.Element]:
    return root.findall("object") or list(root.iter("object"))


def _read_xml_file(path: str, body_parts: bool) -> _VocImage:
    root = _parse_xml_file(path)
    image_size = [0.0, 0.0]
    size_element = root.find("size")
    if size_element is not None:
        image_size = _parse_pixel_values(size_element, _SIZE_TAGS, path, default_text="0")

    object_elements = _find_objects(root)
    if body_parts:
        object_elements += root.findall("object/part")
    objects = [
        _parse_object(element, f"{path}: object {number}")
        for number, element in enumerate(object_elements, 1)
    ]
    return _VocImage(root.findtext("filename", "").strip(), image_size, objects)


def _parse_object(element: ElementTree.Element, error_context: str) -> _VocObject:
    name = element.findtext("name", "").strip()
    if not name:
        raise InputError(f"{error_context} has no <name>")
    box_element = element.find("bndbox")
    if box_element is None:
        raise InputError(f"{error_context} has no <bndbox>")
    difficult_text = element.findtext("difficult", "").strip().lower()
    if difficult_text not in _IS_DIFFICULT_BY_TEXT:
        raise InputError(f"{error_context}: <difficult> is {difficult_text!r}; expected 0 or 1")
    box_xyxy = _parse_pixel_values(box_element, _BOX_TAGS, error_context)
    return _VocObject(name, box_xyxy, _IS_DIFFICULT_BY_TEXT[difficult_text])


def _parse_pixel_values(
    element: ElementTree.Element, tags: tuple[str, ...], error_context: str, default_text: str = ""
) -> list[float]:
    """Return the number in each of `tags`. `default_text` replaces a missing or empty tag."""
    values = []
    for tag in tags:
        text = element.findtext(tag, "").strip() or default_text
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= MAX_IMAGE_PIXELS:  # also true for NaN
            actual = repr(text) if text else "missing"
            raise InputError(f"{error_context}: <{tag}> is {actual}; expected a number of pixels")
        values.append(value)
    return values
