"""Input files with the structure and size of real ones, and random, reproducible contents."""

from pathlib import Path

import msgspec
import numpy as np

from zsd.structures.boxes import convert_xywh_to_xyxy
from zsd.structures.class_names import COCO_CLASSES, VOC_CLASSES
from zsd.utils.files import Array

DETECTIONS_PER_IMAGE = 100
_COCO_OBJECTS_PER_IMAGE = 7
_VOC_OBJECTS_PER_IMAGE = 3
_POLYGON_COORDINATE_COUNT = 48
_CORRECT_LABEL_PROBABILITY = 0.3
_DISTINCT_VECTOR_COUNT = 997

_VOC_OBJECT_TEMPLATE = """\
\t<object>
\t\t<name>{}</name>
\t\t<pose>Left</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>0</difficult>
\t\t<bndbox>
\t\t\t<xmin>{}</xmin>
\t\t\t<ymin>{}</ymin>
\t\t\t<xmax>{}</xmax>
\t\t\t<ymax>{}</ymax>
\t\t</bndbox>
\t</object>
"""
_VOC_FILE_TEMPLATE = """\
<annotation>
\t<folder>VOC2007</folder>
\t<filename>{image_id}.jpg</filename>
\t<source>
\t\t<database>generated</database>
\t\t<annotation>generated</annotation>
\t\t<image>none</image>
\t\t<flickrid>0</flickrid>
\t</source>
\t<owner>
\t\t<flickrid>none</flickrid>
\t\t<name>none</name>
\t</owner>
\t<size>
\t\t<width>640</width>
\t\t<height>480</height>
\t\t<depth>3</depth>
\t</size>
\t<segmented>0</segmented>
{objects}</annotation>
"""


def write_coco_annotations(
    path: Path, image_count: int, class_count: int = 80, with_segmentation: bool = False
) -> None:
    """Write COCO annotations to `path`. `with_segmentation` gives every object a polygon."""
    boxes_xywh, labels = _sample_objects(image_count, class_count, _COCO_OBJECTS_PER_IMAGE)
    segmentation = []
    if with_segmentation:
        polygon = np.random.default_rng(0).uniform(0, 480, _POLYGON_COORDINATE_COUNT)
        segmentation.append(polygon.round(2).tolist())
    extra_names = [f"class {label}" for label in range(len(COCO_CLASSES), class_count)]
    class_names = [*COCO_CLASSES, *extra_names][:class_count]
    dataset = {
        "info": {},
        "images": [
            {"id": image_id, "file_name": f"{image_id}.jpg", "width": 640, "height": 480}
            for image_id in range(1, image_count + 1)
        ],
        "categories": [
            {"id": category_id, "name": name} for category_id, name in enumerate(class_names, 1)
        ],
        "annotations": [
            entry | {"id": entry_id, "iscrowd": 0, "area": 1000.0, "segmentation": segmentation}
            for entry_id, entry in enumerate(_build_coco_entries(boxes_xywh, labels), 1)
        ],
    }
    path.write_bytes(msgspec.json.encode(dataset))


def write_coco_results(path: Path, image_count: int, class_count: int = 80) -> None:
    """Write to `path` detections that are noisy copies of `write_coco_annotations`'s objects."""
    boxes_xywh, labels = _sample_objects(image_count, class_count, _COCO_OBJECTS_PER_IMAGE)
    generator = np.random.default_rng(1)
    shape = (image_count, DETECTIONS_PER_IMAGE)
    image_indices = np.arange(image_count)[:, None]
    object_indices = generator.integers(_COCO_OBJECTS_PER_IMAGE, size=shape)
    box_noise = generator.lognormal(0, 0.15, (*shape, 4))
    predicted_boxes = boxes_xywh[image_indices, object_indices] * box_noise
    keeps_label = generator.random(shape) < _CORRECT_LABEL_PROBABILITY
    random_labels = generator.integers(0, class_count, shape)
    predicted_labels = np.where(keeps_label, labels[image_indices, object_indices], random_labels)
    results = [
        entry | {"score": generator.random()}
        for entry in _build_coco_entries(predicted_boxes, predicted_labels)
    ]
    path.write_bytes(msgspec.json.encode(results))


def write_voc_annotations(directory: Path, image_count: int) -> None:
    """Write an XML file for each of `image_count` images to `directory`/Annotations."""
    boxes_xywh, labels = _sample_objects(image_count, len(VOC_CLASSES), _VOC_OBJECTS_PER_IMAGE)
    boxes_xyxy = convert_xywh_to_xyxy(boxes_xywh).astype(int)
    annotations_directory = directory / "Annotations"
    annotations_directory.mkdir(parents=True)
    for index in range(image_count):
        objects = "".join(
            _VOC_OBJECT_TEMPLATE.format(VOC_CLASSES[label], *box)
            for label, box in zip(labels[index], boxes_xyxy[index], strict=True)
        )
        xml = _VOC_FILE_TEMPLATE.format(image_id=index, objects=objects)
        (annotations_directory / f"{index:06}.xml").write_text(xml)


def write_word_vectors(path: Path, word_count: int, vector_dim: int = 300) -> None:
    """Write `word_count` vectors to `path` in word2vec's text format, with the VOC classes last."""
    vectors = np.random.default_rng(0).normal(0, 0.4, (_DISTINCT_VECTOR_COUNT, vector_dim))
    formatted_vectors = [" ".join(f"{value:.5f}" for value in vector) for vector in vectors]
    filler_words = [f"word{index}" for index in range(word_count - len(VOC_CLASSES))]
    with path.open("w") as file:
        file.write(f"{word_count} {vector_dim}\n")
        for index, word in enumerate([*filler_words, *VOC_CLASSES]):
            file.write(f"{word} {formatted_vectors[index % _DISTINCT_VECTOR_COUNT]}\n")


def _sample_objects(
    image_count: int, class_count: int, objects_per_image: int
) -> tuple[Array, Array]:
    """Return xywh boxes [N, G, 4] inside a 640 x 480 image, and their labels [N, G]."""
    generator = np.random.default_rng(0)
    shape = (image_count, objects_per_image)
    boxes_xywh = generator.uniform([1, 1, 20, 20], [400, 300, 240, 180], (*shape, 4))
    labels = generator.integers(class_count, size=shape)
    return boxes_xywh, labels


def _build_coco_entries(boxes_xywh: Array, labels: Array) -> list[dict[str, object]]:
    """Convert `boxes_xywh` [N, G, 4] and `labels` [N, G] to COCO entries, with ids from 1."""
    image_count, boxes_per_image = labels.shape
    image_ids = np.arange(1, image_count + 1).repeat(boxes_per_image).tolist()
    category_ids = (labels.flatten() + 1).tolist()
    boxes = boxes_xywh.reshape(-1, 4).round(2).tolist()
    return [
        {"image_id": image_id, "category_id": category_id, "bbox": box}
        for image_id, category_id, box in zip(image_ids, category_ids, boxes, strict=True)
    ]
