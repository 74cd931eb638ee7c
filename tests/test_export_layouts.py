"""Datasets in the layouts that annotation tools export, and the files that a reader skips."""

import json
from pathlib import Path

import pytest
from PIL import Image

import zsd
from tests.builders import create_detections, format_voc_object, write_file
from zsd.cli import main
from zsd.data.coco_export import CocoResultsExporter
from zsd.data.readers import list_annotation_files, read_annotations

IMAGE = object()  # as a file's content, a 200x100 image
LABEL = "1 0.5 0.5 0.5 0.2\n"
BOX_XYWH = [50, 40, 100, 20]
NAMES_YAML = "names: [kiwi, tern]\n"
NAMES_TEXT = "kiwi\r\ntern\r\n\r\n"


def format_xml(name="tern", filename=""):
    object_xml = format_voc_object(name, (51, 41, 150, 60))
    return f"<annotation><filename>{filename}</filename>{object_xml}</annotation>"


def create_coco(*file_names, **annotation_keys):
    annotation = {"category_id": 1, "bbox": BOX_XYWH, **annotation_keys}
    return {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(file_names)],
        "categories": [{"id": 1, "name": "tern"}],
        "annotations": [{"image_id": index, **annotation} for index in range(len(file_names))],
    }


def write_files(contents_by_path):
    for path, content in contents_by_path.items():
        if content is IMAGE:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (200, 100)).save(path)
        else:
            write_file(Path(path), content)


def run_inspect(capsys, *arguments):
    main(["inspect", *arguments, "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


YOLO_FILES = {"images/val/a.png": IMAGE, "labels/val/a.txt": LABEL}
TRAINING_FILES = {"images/train/b.png": IMAGE, "labels/train/b.txt": LABEL}

# Name: the path of the one validation image, and the other files.
LAYOUTS = {
    "cvat_coco": (
        "images/Validation/a.png",
        {
            "annotations/instances_Validation.json": create_coco("a.png"),
            "annotations/instances_Train.json": create_coco("a.png"),
            "images/Train/a.png": IMAGE,
        },
    ),
    "cvat_voc": (
        "JPEGImages/day 1/a.png",
        {
            "Annotations/day 1/a.xml": format_xml(),
            "Annotations/b.xml": format_xml(),
            "ImageSets/Main/Validation.txt": "day 1/a\n",
            "ImageSets/Main/Train.txt": "b\n",
        },
    ),
    "cvat_darknet": (
        "obj_valid_data/a.png",
        {
            "obj.data": "classes = 2\nvalid = data/valid.txt\nnames = data/obj.names\nbackup = b/",
            "obj.names": NAMES_TEXT,
            "valid.txt": "data/obj_valid_data/a.png\n",
            "obj_valid_data/a.txt": LABEL,
        },
    ),
    "cvat_ultralytics_with_track_id": (
        "images/Validation/a.png",
        {
            "data.yaml": "Validation: Validation.txt\npath: .\n" + NAMES_YAML,
            "Validation.txt": "data/images/Validation/a.png\n",
            "labels/Validation/a.txt": "1 0.5 0.5 0.5 0.2 17\n",
        },
    ),
    "cvat_custom_subset": (
        "images/night/a.png",
        {
            "data.yaml": "night: night.txt\n" + NAMES_YAML,
            "night.txt": "images/night/a.png\n",
            "labels/night/a.txt": LABEL,
        },
    ),
    "label_studio_coco": ("images/a.png", {"result.json": create_coco("../../upload/3/a.png")}),
    "label_studio_voc": ("images/a.png", {"Annotations/a.xml": format_xml()}),
    "label_studio_yolo": (
        "images/a.png",
        {"classes.txt": NAMES_TEXT, "notes.json": {"categories": []}, "labels/a.txt": LABEL},
    ),
    "roboflow_coco": (
        "valid/a.png",
        {
            "valid/_annotations.coco.json": create_coco("a.png"),
            "train/_annotations.coco.json": create_coco("b.png"),
        },
    ),
    "roboflow_voc": ("valid/a.png", {"valid/a.xml": format_xml(), "train/a.xml": format_xml()}),
    "roboflow_darknet": (
        "valid/a.png",
        {"valid/_darknet.labels": NAMES_TEXT, "valid/a.txt": LABEL, "README.roboflow.txt": "x"},
    ),
    "fiftyone_coco": ("data/a.png", {"labels.json": create_coco("a.png")}),
    "fiftyone_voc": ("data/a.png", {"labels/a.xml": format_xml()}),
    "fiftyone_yolov4": (
        "data/a.png",
        {"obj.names": NAMES_TEXT, "images.txt": "data/a.png\n", "data/a.txt": LABEL},
    ),
    "fiftyone_yolov5": (
        "images/val/a.png",
        {"dataset.yaml": "path: /gone\nval: ./images/val/\n" + NAMES_YAML, **YOLO_FILES},
    ),
    "yolo_absolute_entry": (
        "images/val/a.png",
        {"birds.yaml": "valid: D:\\sets\\images\\val\n" + NAMES_YAML, **YOLO_FILES},
    ),
    "coco_absolute_file_name": ("a.png", {"x.json": create_coco("C:\\a.png"), "results.json": []}),
    "voc_renamed_xml": ("JPEGImages/a.png", {"Annotations/1.xml": format_xml(filename="a.png")}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_export_directory_gives_its_validation_image_and_box(layout):
    image_file, files = LAYOUTS[layout]
    write_files({image_file: IMAGE, **files})
    annotations = read_annotations(Path(), subset="val")
    assert list(map(Path, annotations.image_files)) == [Path(image_file)]
    assert annotations.classes[annotations.labels[0]] == "tern"
    assert annotations.boxes_xywh.tolist() == [pytest.approx(BOX_XYWH)]
    assert all(path.is_file() for path in list_annotation_files(Path()))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_exported_ids_are_scored_on_their_own_image_and_class(layout):
    image_file, files = LAYOUTS[layout]
    write_files({image_file: IMAGE, **files})
    exporter = CocoResultsExporter(Path(), None, [Path(image_file)], ["tern"])
    results = exporter.convert_detections(create_detections([(0, 0, *BOX_XYWH, 0.9)]))
    metrics = zsd.evaluate(".", write_file(Path("output/results.json"), results))
    assert metrics["images"] == 1
    assert metrics["all"]["map50"] == pytest.approx(100)


@pytest.mark.parametrize("layout", ["cvat_coco", "cvat_voc", "roboflow_coco", "roboflow_voc"])
def test_inspect_reads_all_subsets(capsys, layout):
    image_file, files = LAYOUTS[layout]
    write_files({image_file: IMAGE, **files})
    assert run_inspect(capsys, ".")["boxes"] == 2


@pytest.mark.parametrize(
    ("files", "problem_type", "example"),
    [
        ({"labels/val/c.txt": LABEL}, "label_files_without_image", "c.txt"),
        ({"labels/val/day/c.txt": LABEL}, "label_files_without_image", "c.txt"),
        ({"labels/val/c.txt": LABEL, "images/val/c.raw": ""}, "label_files_without_image", "c.raw"),
        (TRAINING_FILES, "label_files_outside_every_subset", "b.txt"),
        ({"labels/val/a.txt": LABEL * 2}, "repeated_boxes", "a.txt: line 2"),
        (
            {"data.yaml": "train: gone\nval: images/val\n" + NAMES_YAML},
            "missing_subsets",
            "train: 'gone'",
        ),
    ],
)
def test_inspect_names_what_the_yolo_reader_skips(capsys, files, problem_type, example):
    write_files({"data.yaml": "val: images/val\n" + NAMES_YAML, **YOLO_FILES, **files})
    report = run_inspect(capsys, "data.yaml")
    assert report["boxes"] == 1
    assert set(report["problems"]) == {problem_type, "classes_without_boxes"}
    assert example in report["problems"][problem_type]["first"][0]


def test_pipeline_reader_logs_a_label_file_without_image(caplog):
    files = {"data.yaml": "val: val.txt\n" + NAMES_YAML, "val.txt": "images/val/a.png"}
    write_files({**files, **YOLO_FILES, "labels/val/c.txt": LABEL})
    read_annotations(Path("data.yaml"), subset="val")
    assert "c.txt" in caplog.text


def test_inspect_names_a_voc_image_without_xml(capsys):
    write_files({"a.xml": format_xml(), "a.png": IMAGE, "b.png": IMAGE})
    assert run_inspect(capsys, ".")["problems"]["images_without_annotation_file"]["count"] == 1


@pytest.mark.parametrize(
    "text", ["a  1\nb 1 -1\n", "a 0\r\nb 1\r\n", 'a.jpg\n"b 1"\n', "JPEGImages/a.jpg\nb 1.xml"]
)
def test_voc_list_may_have_flags_or_paths(text):
    write_files({"Annotations/a.xml": format_xml(), "Annotations/b 1.xml": format_xml()})
    list_path = write_file(Path("ImageSets/Main/tern_val.txt"), text)
    assert read_annotations(list_path).image_ids == ["a", "b 1"]


@pytest.mark.parametrize(
    ("value", "expected"), [(0.0, False), (1.0, True), ("1", True), (True, True), (None, False)]
)
def test_iscrowd_may_have_any_type(value, expected):
    path = write_file(Path("a.json"), create_coco("a.png", iscrowd=value))
    assert read_annotations(path).is_crowd.tolist() == [expected]


def test_coco_file_without_annotations_gives_ids_but_no_metrics(capsys):
    coco = create_coco("a.png")
    del coco["annotations"]
    write_files({"info.json": coco, "results.json": []})
    assert run_inspect(capsys, "info.json")["images"] == 1
    CocoResultsExporter(Path("info.json"), None, [Path("a.png")], ["tern"])
    with pytest.raises(zsd.InputError, match="has no annotations"):
        zsd.evaluate("info.json", "results.json")


def test_two_coco_images_are_not_matched_to_one_file(capsys):
    write_files({"a.json": create_coco("/day1/a.png", "/day2/a.png"), "images/a.png": IMAGE})
    report = run_inspect(capsys, "a.json", "--images", "images")
    assert report["problems"]["unusable_images"]["count"] == 2


def test_image_of_another_subset_does_not_get_a_validation_id():
    write_files({"data.yaml": "val: images/val\n" + NAMES_YAML, **YOLO_FILES})
    write_files({"images/train/a.png": IMAGE})
    with pytest.raises(zsd.InputError, match="--subset"):
        CocoResultsExporter(Path("data.yaml"), None, [Path("images/train/a.png")], ["tern"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": create_coco(), "b.json": create_coco()}, "name one COCO annotation file"),
        ({"a.json": create_coco("a.png", iscrowd=0.5)}, "annotation 0: iscrowd is 0.5"),
        ({"a.json": create_coco("a.png", bbox=[0.1, 0.1, 0.5, 0.5])}, "look normalized"),
        ({"a.json": {"shapes": [], "imagePath": "a.png"}}, "LabelMe"),
        ({"annotations.xml": "<annotations/>"}, "CVAT's own format"),
        ({"a.png": IMAGE}, "no annotations found"),
        ({"data.yaml": "val: gone\n" + NAMES_YAML}, "val: 'gone' is neither"),
        (
            {"data.yaml": "train: images/train\n" + NAMES_YAML, **TRAINING_FILES},
            "unknown subset 'val'. Choose from: train",
        ),
    ],
)
def test_unreadable_export_error_names_the_cause(files, message):
    write_files(files)
    with pytest.raises(zsd.InputError, match=message):
        read_annotations(Path(), subset="val")
