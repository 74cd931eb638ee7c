"""Builders of small datasets and files."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections

REPOSITORY_ROOT = Path(__file__).parents[1]


def read_default_params():
    return yaml.safe_load((REPOSITORY_ROOT / "params.yaml").read_text())


def create_noise_image(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (100, 100, 3), np.uint8))


def create_annotations(classes, boxes, image_count=None, difficult_indices=(), crowd_indices=()):
    """`boxes` holds (image index, label, x, y, width, height), sorted by image index."""
    table = np.array(boxes, dtype=float).reshape(-1, 6)
    image_count = image_count or int(table[:, 0].max()) + 1
    box_indices = np.arange(len(table))
    return Annotations(
        classes=list(classes),
        class_ids=[str(label + 1) for label in range(len(classes))],
        image_ids=[str(index + 1) for index in range(image_count)],
        image_files=[f"{index + 1}.jpg" for index in range(image_count)],
        image_sizes=np.full((image_count, 2), 100),
        image_indices=table[:, 0].astype(np.int64),
        labels=table[:, 1].astype(np.int64),
        boxes_xywh=table[:, 2:],
        is_difficult=np.isin(box_indices, difficult_indices),
        is_crowd=np.isin(box_indices, crowd_indices),
    )


def create_detections(rows):
    """`rows` holds (image index, label, x, y, width, height, score)."""
    table = np.array(rows, dtype=float).reshape(-1, 7)
    image_indices, labels = table[:, :2].astype(np.int64).T
    return Detections(image_indices, labels, table[:, 2:6], table[:, 6])


def create_coco_annotations():
    return {
        "images": [{"id": i, "file_name": f"{i}.jpg", "width": 100, "height": 80} for i in (1, 2)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 30, 30]},
            {"id": 2, "image_id": 1, "category_id": 2, "bbox": [50, 10, 30, 30]},
            {"id": 3, "image_id": 2, "category_id": 2, "bbox": [20, 20, 40, 40]},
        ],
    }


def create_coco_results():
    """Return detections of the cat and of one of the two dogs in `create_coco_annotations`."""
    return [
        {"image_id": 1, "category_id": 1, "bbox": [10, 10, 30, 30], "score": 0.9},
        {"image_id": 2, "category_id": 2, "bbox": [20, 20, 40, 40], "score": 0.8},
    ]


def write_file(path, content, encoding="utf-8"):
    """Write `content`, as JSON unless it is a string, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    path.write_bytes(text.encode(encoding))
    return path


@contextmanager
def limit_file_size(max_bytes):
    """Simulate a full disk: no file can grow past `max_bytes`."""
    resource = pytest.importorskip("resource")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def format_voc_object(name, box_xyxy, extra_xml=""):
    coordinates = zip(("xmin", "ymin", "xmax", "ymax"), box_xyxy, strict=True)
    box_xml = "".join(f"<{tag}>{value}</{tag}>" for tag, value in coordinates)
    return f"<object><name>{name}</name>{extra_xml}<bndbox>{box_xml}</bndbox></object>"


def write_voc_annotations(directory, xml_by_image_id):
    """Write each image's XML content inside <annotation>, and return `directory`."""
    for image_id, xml in xml_by_image_id.items():
        write_file(directory / "Annotations" / f"{image_id}.xml", f"<annotation>{xml}</annotation>")
    return directory
