"""The YOLO reader."""

import pytest
from PIL import Image

import zsd
from tests.builders import write_file
from zsd.data.readers import read_annotations

# Name: the content of data.yaml, the image directory and the label directory.
LAYOUTS = {
    "ultralytics": ("val: images/val\nnames: {0: cat, 1: no}", "images/val", "labels/val"),
    "roboflow": (
        "val: ../valid/images\ntest: ../test/images\nnc: 2\nnames: ['cat', 'no']",
        "valid/images",
        "valid/labels",
    ),
    "windows_paths": (
        "\ufeffpath: C:\\sets\r\nval: images\\v\r\nnames: [cat, no]",
        "images/v",
        "labels/v",
    ),
    "image_list": ("path: .\nval: [list.txt]\ntest:\nnames: [cat, no]", "all", "all"),
}


def write_yolo_dataset(directory, label_text, layout="ultralytics", extra_yaml=""):
    """Write one image with `label_text` and one without labels, and return the data.yaml path."""
    config_text, image_directory, label_directory = LAYOUTS[layout]
    (directory / image_directory).mkdir(parents=True)
    for filename in ("007.a.JPG", "empty.png"):
        Image.new("RGB", (200, 100)).save(directory / image_directory / filename)
    write_file(directory / "list.txt", "./all/007.a.JPG\r\n\r\nall/empty.png\r\n")
    write_file(directory / label_directory / "007.a.txt", label_text)
    return write_file(directory / "data.yaml", config_text + extra_yaml)


@pytest.mark.parametrize(
    ("layout", "label_text", "extra_yaml"),
    [
        *(pytest.param(layout, "1 0.5 0.5 0.5 0.2\n", "", id=layout) for layout in LAYOUTS),
        pytest.param("ultralytics", "\ufeff\r\n1.0\t.5  .5 .5 2e-1 \r\n", "", id="whitespace"),
        pytest.param("ultralytics", "1 .25 .4 .75 .5 .5 .6", "", id="polygon"),
        pytest.param("ultralytics", "1 .5 .5 .5 .2 .1 .1 2", "\nkpt_shape: [1, 3]", id="keypoints"),
    ],
)
def test_layouts_and_label_types_give_the_same_box(tmp_path, layout, label_text, extra_yaml):
    annotations = read_annotations(write_yolo_dataset(tmp_path, label_text, layout, extra_yaml))
    assert annotations.image_ids == ["007.a", "empty"]
    assert annotations.count_boxes_per_class() == {"cat": 0, "no": 1}
    assert annotations.boxes_xywh[0] == pytest.approx([50, 40, 100, 20])


def test_category_id_in_results_is_the_class_index(tmp_path):
    write_yolo_dataset(tmp_path, "1 0.5 0.5 0.5 0.2")
    results = [{"image_id": "007.a", "category_id": 1, "bbox": [50, 40, 100, 20], "score": 1}]
    metrics = zsd.evaluate(tmp_path, write_file(tmp_path / "results.json", results))
    assert metrics["per_class"]["no"]["ap50"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("label_text", "message"),
    [
        ("2 .5 .5 .5 .5", "line 1: class 2 is not among the 2"),
        ("\n0 50 50 20 20", "line 2: 50 is not a normalized coordinate"),
        ("0 .5 .5 .5", "line 1: expected"),
        ("0 0,5 0,5 0,5 0,5", "line 1: expected"),
        ("0 .5 .5 nan .5", "line 1: expected"),
    ],
)
def test_invalid_label_error_names_its_line(tmp_path, label_text, message):
    with pytest.raises(zsd.InputError, match=rf"007\.a\.txt: {message}"):
        read_annotations(write_yolo_dataset(tmp_path, label_text))


def test_missing_label_directory_is_rejected(tmp_path):
    config_path = write_yolo_dataset(tmp_path, "0 .5 .5 .5 .5")
    (tmp_path / "labels").rename(tmp_path / "annotations")
    with pytest.raises(zsd.InputError, match="no image has a label file"):
        read_annotations(config_path)
