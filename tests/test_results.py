"""Detections are scored as their own class, in pixels, and on the right images."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from pytest import approx

import zsd
from tests.builders import (
    create_annotations,
    create_coco_annotations,
    create_coco_results,
    format_voc_object,
    write_file,
    write_voc_annotations,
)
from zsd.cli import main
from zsd.data.readers import read_annotations
from zsd.pipeline.external import merge_test_sources
from zsd.structures.class_names import VOC_CLASSES

BOX_XYWH = [50, 40, 100, 20]
VOC_BOX_XYXY = (51, 41, 150, 60)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_voc(names_by_image_id, **texts_by_subset):
    xml_by_image_id = {
        image_id: format_voc_object(name, VOC_BOX_XYXY)
        for image_id, name in names_by_image_id.items()
    }
    for subset, text in texts_by_subset.items():
        write_file(Path(f"voc/ImageSets/Main/{subset}.txt"), text)
    return write_voc_annotations(Path("voc"), xml_by_image_id)


def write_voc_results(image_ids_by_stem):
    for stem, image_ids in image_ids_by_stem.items():
        lines = [f"{image_id} 0.9 51 41 150 60\n" for image_id in image_ids]
        write_file(Path(f"results/{stem}.txt"), "".join(lines))
    return "results"


def write_coco(class_ids, labels):
    """Write a class for each of `class_ids`, and an image with one object for each of `labels`."""
    coco = {
        "images": [
            {"id": index, "file_name": f"{index + 1}.jpg", "width": 200, "height": 100}
            for index in range(len(labels))
        ],
        "categories": [{"id": class_id, "name": f"c{class_id}"} for class_id in class_ids],
        "annotations": [
            {"image_id": index, "category_id": class_ids[label], "bbox": BOX_XYWH}
            for index, label in enumerate(labels)
        ],
    }
    return write_file(Path("truth.json"), coco)


def write_results(category_ids, bbox=BOX_XYWH):
    entries = [
        {"image_id": index, "category_id": category_id, "bbox": bbox, "score": 0.9}
        for index, category_id in enumerate(category_ids)
    ]
    return write_file(Path("results.json"), entries)


@pytest.mark.parametrize(
    "names", [["tern", "auk", "kiwi"], ["dog", "cat", "auk"], [*VOC_CLASSES, "auk"]]
)
def test_voc_category_ids_do_not_depend_on_the_subset(names):
    root = write_voc(dict(enumerate(names)), val="\n".join(map(str, range(len(names) - 1))))
    subset = read_annotations(root / "ImageSets/Main/val.txt")
    all_annotations = read_annotations(root)
    subset_ids = dict(zip(subset.classes, subset.class_ids, strict=True))
    assert (
        subset_ids.items()
        <= dict(zip(all_annotations.classes, all_annotations.class_ids, strict=True)).items()
    )


@pytest.mark.parametrize(
    "subsets",
    [
        {"Train": "a\nb", "Validation": "c\nd"},
        {"train": "a\nb", "holdout": "c\nd", "tern_val": "c  1"},
        {"training": "a\nb"},
        {"trainval": "a\nb", "test": "c\nd"},
    ],
)
def test_voc_training_images_are_not_scored(subsets):
    root = write_voc(dict.fromkeys("abcd", "tern"), **subsets)
    assert zsd.evaluate(root, write_voc_results({"tern": "c"}))["images"] == 2


def test_detections_across_training_and_validation_images_are_rejected():
    root = write_voc(dict.fromkeys("ab", "tern"), train="a", val="b")
    with pytest.raises(zsd.InputError, match="both training and other images"):
        zsd.evaluate(root, write_voc_results({"tern": "ab"}))


@pytest.mark.parametrize("prefix", ["", "comp4_det_test_", "comp3_a1-b2_det_val_"])
def test_results_file_is_matched_by_its_whole_class_name(prefix):
    root = write_voc({"a": "dog", "b": "tern"})
    metrics = zsd.evaluate(root, write_voc_results({f"{prefix}hot_dog": "a", f"{prefix}tern": "b"}))
    assert metrics["all"]["map50"] == approx(50)
    assert metrics["without_truth"] == ["hot_dog"]


def test_results_files_may_share_a_prefix_and_use_synonyms():
    root = write_voc({"a": "sofa", "b": "sea lion"})
    results = write_voc_results({"my_run_couch": "a", "my_run_Sea_Lion": "b"})
    assert zsd.evaluate(root, results)["all"]["map50"] == approx(100)


@pytest.mark.parametrize(
    ("stems", "message"),
    [(["hot_dog"], "'hot_dog' is not a class"), (["dog", "terns"], "no file is for 'tern'")],
)
def test_ambiguous_results_filename_is_rejected(stems, message):
    root = write_voc({"a": "dog", "b": "tern"})
    with pytest.raises(zsd.InputError, match=message):
        zsd.evaluate(root, write_voc_results(dict.fromkeys(stems, "a")))


@pytest.mark.parametrize(
    ("class_ids", "offset"), [([0, 1], 1), ([0, 1, 2], 1), ([1, 2], -1), ([0, 1, 2, 3], -1)]
)
def test_shifted_category_ids_require_an_offset(capsys, class_ids, offset):
    labels = [0, 1] if class_ids[0] + offset >= 0 else [2, 3]
    dataset = write_coco(class_ids, labels)
    results = write_results([class_ids[label] + offset for label in labels])
    with pytest.raises(zsd.InputError, match=f"--category-offset {offset}"):
        zsd.evaluate(dataset, results)
    assert zsd.evaluate(dataset, results, category_offset=offset)["all"]["map50"] == approx(100)
    main(["evaluate", str(dataset), str(results), "--category-offset", str(offset), "--json"])
    assert json.loads(capsys.readouterr().out)["all"]["map50"] == approx(100)


def test_offset_of_zero_accepts_the_ids_as_written():
    metrics = zsd.evaluate(write_coco([0, 1, 2], [0, 1]), write_results([1, 2]), category_offset=0)
    assert metrics["all"]["map50"] == 0


@pytest.mark.parametrize(
    ("class_ids", "labels", "category_ids", "message"),
    [
        ([1, 3, 4, 7], [2, 3], [3, 4], "class indices from 1"),
        ([1, 2, 3], [0, 1, 2] * 4, [3, 1, 2] * 4, "another class order"),
    ],
)
def test_other_class_numbering_is_rejected(class_ids, labels, category_ids, message):
    with pytest.raises(zsd.InputError, match=message):
        zsd.evaluate(write_coco(class_ids, labels), write_results(category_ids))


def test_detector_that_confuses_classes_is_scored():
    metrics = zsd.evaluate(write_coco([0, 1, 2], [0, 1, 2] * 4), write_results([1] * 12))
    assert metrics["per_class"]["c1"]["recall50"] == approx(100)


@pytest.mark.parametrize(
    ("bbox", "message"),
    [
        ([0.25, 0.4, 0.5, 0.2], "look normalized"),
        ([50, 40, 150, 60], r"look like \[xmin, ymin"),
        ([100, 50, 100, 20], r"look like \[center x"),
        ([25, 40, 50, 20], "look like percentages"),
    ],
)
def test_other_box_format_is_rejected(bbox, message):
    with pytest.raises(zsd.InputError, match=message):
        zsd.evaluate(write_coco([1], [0, 0, 0]), write_results([1, 1, 1], bbox))


@pytest.mark.parametrize(
    ("box", "message"), [(".25 .4 .75 .6", "look normalized"), ("50 40 100 20", r"like \[x, y")]
)
def test_other_box_format_in_voc_results_is_rejected(box, message):
    write_file(Path("results/tern.txt"), f"a 0.9 {box}\n")
    with pytest.raises(zsd.InputError, match=message):
        zsd.evaluate(write_voc({"a": "tern"}), "results")


@pytest.mark.parametrize("keys", [{"image_id": 1, "file_name": "1.jpg"}, {"image_id": "1.jpg"}])
def test_detection_may_name_its_image_file(keys):
    entry = {"category_id": 1, "bbox": BOX_XYWH, "score": 1, **keys}
    metrics = zsd.evaluate(write_coco([1, 2], [0, 1]), write_file(Path("results.json"), [entry]))
    assert metrics["per_class"]["c1"]["ap50"] == approx(100)


def test_lvis_annotations_can_be_trained_on_but_not_scored():
    coco = create_coco_annotations()
    coco["images"][0]["neg_category_ids"] = []
    path = write_file(Path("truth.json"), coco)
    assert read_annotations(path, subset="train").box_count == 3
    with pytest.raises(zsd.InputError, match="LVIS"):
        read_annotations(path, subset="val")
    with pytest.raises(zsd.InputError, match="LVIS"):
        zsd.evaluate(path, write_file(Path("results.json"), []))


def test_evaluate_reports_the_same_problems_as_inspect(capsys):
    coco = create_coco_annotations()
    for box_xywh in ([0, 0, 0, 5], [90, 0, 30, 5], [20, 20, 40, 40]):
        coco["annotations"].append({"image_id": 2, "category_id": 2, "bbox": box_xywh})
    write_file(Path("truth.json"), coco)
    write_file(Path("results.json"), create_coco_results())
    Image.new("RGB", (100, 80)).save("1.jpg")  # 2.jpg is missing
    main(["inspect", "truth.json", "--json"])
    expected = json.loads(capsys.readouterr().out)["problems"]
    assert len(expected) == 4
    assert zsd.evaluate("truth.json", "results.json")["problems"] == expected
    main(["evaluate", "truth.json", "results.json"])
    assert "Repeated boxes: 1" in capsys.readouterr().out


def test_parts_of_an_external_test_set_must_agree_on_category_ids():
    first = create_annotations(["auk"], [(0, 0, *BOX_XYWH)])
    second = create_annotations(["tern"], [(0, 0, *BOX_XYWH)])
    with pytest.raises(zsd.InputError, match="disagree on category ids"):
        merge_test_sources([first, second], Path("results.json"))
    merged = merge_test_sources([first, replace(second, class_ids=["7"])], Path("results.json"))
    assert merged.class_ids == ["1", "7"]
