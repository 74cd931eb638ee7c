"""Any dataset round-trips through each format, and a corrupt file raises only `InputError`."""

import tempfile
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zsd
from tests.builders import (
    create_coco_annotations,
    create_coco_results,
    format_voc_object,
    write_file,
    write_voc_annotations,
)
from zsd.data.problems import find_problems
from zsd.data.readers import read_annotations
from zsd.embeddings.sources import embed_names

IMAGE_SIZE = 100

CLASS_NAME = st.text(st.sampled_from("aZ7é猫 <&\"'=$,:#-"), min_size=1, max_size=6).map(str.strip)
CLASS_NAMES = st.lists(CLASS_NAME.filter(bool), min_size=3, max_size=3, unique=True)
LABEL = st.integers(0, 2)
COORDINATE = st.integers(0, 49)
SIDE_LENGTH = st.integers(1, 50)
LABELED_BOX_XYWH = st.tuples(LABEL, COORDINATE, COORDINATE, SIDE_LENGTH, SIDE_LENGTH)
BOXES_PER_IMAGE = st.lists(
    st.lists(LABELED_BOX_XYWH, min_size=1, max_size=3, unique=True), min_size=1, max_size=3
)

EDGE_CASE_NUMBERS = ["-1", "1e999", "1e30", "NaN", "²", "99999999999999999999"]
JSON_LITERALS = ["null", "true", "[]", "{}"]
REPLACEMENTS = [
    *(text.encode() for text in EDGE_CASE_NUMBERS + JSON_LITERALS),
    *(bytes([byte]) for byte in b"\0\xff\n\r\t \"',;:<>&[{*!"),
    b"",
]
# The relative offset in the file, the number of deleted bytes, and the inserted bytes.
MUTATION = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 2, 5, 9999]), st.sampled_from(REPLACEMENTS)
)

COCO_FILES = ["annotations.json", "results.json"]
VOC_FILES = ["voc/Annotations/1.xml", "voc/results/dog.txt"]
YOLO_FILES = ["data.yaml", "labels/0.txt"]
VECTOR_FILES = ["words.txt", "table.csv"]


def write_coco_dataset(directory, class_names, boxes_per_image):
    coco = {
        "images": [{"id": image_index} for image_index in range(len(boxes_per_image))],
        "categories": [{"id": label, "name": name} for label, name in enumerate(class_names)],
        "annotations": [
            {"image_id": image_index, "category_id": label, "bbox": box_xywh}
            for image_index, boxes in enumerate(boxes_per_image)
            for label, *box_xywh in boxes
        ],
    }
    return write_file(directory / "annotations.json", coco)


def write_voc_dataset(directory, class_names, boxes_per_image):
    xml_by_image_id = {}
    for image_index, boxes in enumerate(boxes_per_image):
        xml_by_image_id[image_index] = "".join(
            format_voc_object(escape(class_names[label]), (x + 1, y + 1, x + width, y + height))
            for label, x, y, width, height in boxes
        )
    return write_voc_annotations(directory, xml_by_image_id)


def write_yolo_dataset(directory, class_names, boxes_per_image):
    (directory / "images").mkdir()
    for image_index, boxes in enumerate(boxes_per_image):
        Image.new("L", (IMAGE_SIZE, IMAGE_SIZE)).save(directory / f"images/{image_index}.png")
        lines = []
        for label, x, y, width, height in boxes:
            box_cxcywh = (x + width / 2, y + height / 2, width, height)
            coordinates = " ".join(str(value / IMAGE_SIZE) for value in box_cxcywh)
            lines.append(f"{label} {coordinates}")
        write_file(directory / f"labels/{image_index}.txt", "\n".join(lines))
    return write_file(directory / "data.yaml", {"val": "images", "names": class_names})


@pytest.mark.parametrize(
    "write_dataset", [write_coco_dataset, write_voc_dataset, write_yolo_dataset]
)
@given(CLASS_NAMES, BOXES_PER_IMAGE)
def test_dataset_round_trips(write_dataset, class_names, boxes_per_image):
    with tempfile.TemporaryDirectory() as directory:
        annotations = read_annotations(write_dataset(Path(directory), class_names, boxes_per_image))
    expected_indices = [index for index, boxes in enumerate(boxes_per_image) for _ in boxes]
    labeled_boxes = [box for boxes in boxes_per_image for box in boxes]
    expected_names = [class_names[label] for label, *_ in labeled_boxes]
    expected_boxes_xywh = [box_xywh for _, *box_xywh in labeled_boxes]
    assert annotations.image_indices.tolist() == expected_indices
    assert [annotations.classes[label] for label in annotations.labels] == expected_names
    assert np.allclose(annotations.boxes_xywh, expected_boxes_xywh)


def write_valid_files(directory):
    write_file(directory / "annotations.json", create_coco_annotations())
    write_file(directory / "results.json", create_coco_results())
    size_xml = "<size><width>90</width><height>80</height></size>"
    object_xml = format_voc_object("dog", (1, 2, 30, 40))
    write_voc_annotations(directory / "voc", {"1": size_xml + object_xml})
    write_file(directory / "voc/results/dog.txt", "1 0.9 1 2 30 40\n1 0.5 5 5 9 9\n")
    write_yolo_dataset(directory, ["cat", "dog"], [[(1, 10, 10, 20, 20), (0, 30, 30, 5, 5)]])
    write_file(directory / "words.txt", "2 2\ncat 1 0\ndog 0.5 2\n")
    write_file(directory / "table.csv", "class,a,b\ncat,1,0\ndog,0.5,2\n")


def mutate_file(path, mutations):
    content = path.read_bytes()
    for relative_offset, deleted_count, inserted_bytes in mutations:
        offset = int(relative_offset * len(content))
        content = content[:offset] + inserted_bytes + content[offset + deleted_count :]
    path.write_bytes(content)


def read_numeric_output(directory, filename):
    """Return the vectors, boxes or metrics that depend on `filename`."""
    if filename in VECTOR_FILES:
        return embed_names(str(directory / filename), ["dog"]).vectors
    if filename in YOLO_FILES:
        annotations = read_annotations(directory / "data.yaml")
        find_problems(annotations, {})
        return annotations.boxes_xywh
    if filename in COCO_FILES:
        metrics = zsd.evaluate(directory / "annotations.json", directory / "results.json")
    else:
        metrics = zsd.evaluate(directory / "voc", directory / "voc/results")
    return list(metrics["all"].values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("filename", COCO_FILES + VOC_FILES + YOLO_FILES + VECTOR_FILES)
@given(st.lists(MUTATION, min_size=1, max_size=3))
def test_corrupt_file_gives_finite_output_or_input_error(filename, mutations):
    with tempfile.TemporaryDirectory() as directory_name, suppress(zsd.InputError):
        directory = Path(directory_name)
        write_valid_files(directory)
        mutate_file(directory / filename, mutations)
        assert np.isfinite(read_numeric_output(directory, filename)).all()
