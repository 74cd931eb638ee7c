"""The COCO, VOC, results and image readers, and the manifest."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image
from pytest import approx

import zsd
from tests.builders import (
    REPOSITORY_ROOT,
    create_coco_annotations,
    create_coco_results,
    format_voc_object,
    write_file,
    write_voc_annotations,
)
from zsd.config.dataset import AnnotationSource
from zsd.data.images import load_image, verify_image
from zsd.data.manifest import Manifest
from zsd.data.readers import read_annotations
from zsd.data.sources import build_manifest, read_sources
from zsd.utils import file_cache


def evaluate_coco(directory, ground_truth, results, encoding="utf-8"):
    annotations_path = write_file(directory / "annotations.json", ground_truth, encoding)
    results_path = write_file(directory / "results.json", results)
    return zsd.evaluate(annotations_path, results_path, unseen=["dog"])


def write_coco_dataset(directory):
    """Write `create_coco_annotations` and its two images, and return the annotation sources."""
    write_file(directory / "annotations.json", create_coco_annotations())
    pixels = np.random.default_rng(0).integers(0, 255, (80, 100, 3), dtype=np.uint8)
    for filename in ("1.jpg", "2.jpg"):
        Image.fromarray(pixels).save(directory / filename)
    return [AnnotationSource("annotations.json")]


def test_valid_coco_files_give_expected_metrics(tmp_path):
    metrics = evaluate_coco(tmp_path, create_coco_annotations(), create_coco_results())
    assert metrics["seen"]["map50"] == approx(100)
    assert metrics["unseen"]["map50"] == approx(5100 / 101)
    assert metrics["harmonic_mean"]["recall50"] == approx(200 / 3)


@pytest.mark.parametrize(
    ("map_image_id", "map_category_id", "map_annotation_id"),
    [
        pytest.param(int, int, lambda value: value - 1, id="zero-based annotation ids"),
        pytest.param(int, int, lambda value: 7, id="duplicate annotation ids"),
        pytest.param("im{}".format, lambda value: 40 * value, int, id="string and sparse ids"),
    ],
)
def test_unusual_ids_and_byte_order_mark_do_not_change_metrics(
    tmp_path, map_image_id, map_category_id, map_annotation_id
):
    ground_truth = create_coco_annotations()
    results = create_coco_results()
    for image in ground_truth["images"]:
        image["id"] = map_image_id(image["id"])
    for category in ground_truth["categories"]:
        category["id"] = map_category_id(category["id"])
    for annotation in ground_truth["annotations"]:
        annotation["id"] = map_annotation_id(annotation["id"])
    for entry in ground_truth["annotations"] + results:
        entry["image_id"] = map_image_id(entry["image_id"])
        entry["category_id"] = map_category_id(entry["category_id"])
    actual = evaluate_coco(tmp_path, ground_truth, results, encoding="utf-8-sig")
    expected = evaluate_coco(tmp_path, create_coco_annotations(), create_coco_results())
    assert actual == expected


def test_placeholder_category_is_reported_and_excluded(tmp_path):
    ground_truth = create_coco_annotations()
    ground_truth["categories"].insert(0, {"id": 0, "name": "animaux é"})
    metrics = evaluate_coco(tmp_path, ground_truth, create_coco_results())
    assert metrics["without_truth"] == ["animaux é"]
    assert metrics["seen"]["map50"] == approx(100)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"image_id": 9}, "detection 1: the dataset has no image 9"),
        ({"category_id": 0}, "class index"),
        ({"score": float("nan")}, "detection 1: score nan"),
        ({"bbox": [0, 0, float("nan"), 1]}, "detection 1: bbox"),
        ({"bbox": [0, 0, 1]}, "[1].bbox"),
    ],
)
def test_invalid_detection_error_names_its_index(tmp_path, overrides, message):
    results = create_coco_results()
    results[1] |= overrides
    with pytest.raises(zsd.InputError, match=r"results\.json.*" + re.escape(message)):
        evaluate_coco(tmp_path, create_coco_annotations(), results)


def test_voc_reader_accepts_nonstandard_xml(tmp_path):
    incomplete_part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    incomplete_size = "<size><width>0</width></size>"
    difficult_cat = format_voc_object("cat", (1, 1, 5, 5), "<difficult>True</difficult>")
    xml_by_image_id = {
        "007 a.b": format_voc_object("dog", (1.0, 2.5, 10, 20), incomplete_part),
        "008": incomplete_size + difficult_cat,
    }
    annotations = read_annotations(write_voc_annotations(tmp_path, xml_by_image_id))
    assert annotations.image_ids == ["007 a.b", "008"]
    assert [annotations.classes[label] for label in annotations.labels] == ["dog", "cat"]
    assert annotations.boxes_xywh[0].tolist() == [0, 1.5, 10, 18.5]
    assert annotations.is_difficult.tolist() == [False, True]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("<object>", "not valid XML"),
        (format_voc_object("dog", (1, "x", 2, 2)), "object 1: <ymin> is 'x'"),
    ],
)
def test_invalid_voc_error_names_its_location(tmp_path, xml, message):
    with pytest.raises(zsd.InputError, match=f"a.xml: {message}"):
        read_annotations(write_voc_annotations(tmp_path, {"a": xml}))


def test_voc_results_are_evaluated_on_the_image_list_that_covers_them(tmp_path):
    xml = format_voc_object("dog", (1, 1, 9, 9))
    voc_root = write_voc_annotations(tmp_path / "voc", {"01": xml, "02": xml})
    write_file(voc_root / "ImageSets/Main/val.txt", "02\r\n")
    write_file(tmp_path / "results/comp4_det_val_dog.txt", "02 0.9 1 1 9 9\n")
    metrics = zsd.evaluate(voc_root, tmp_path / "results")
    assert metrics["images"] == 1
    assert metrics["ap"] == "voc07"
    assert metrics["all"]["map50"] == approx(100)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("P", "png"), ("CMYK", "tif"), ("LA", "png")]
)
def test_image_mode_is_converted_to_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.new("RGB", (4, 4), (102, 102, 102)).convert(mode).save(path)
    assert load_image(path).getpixel((0, 0)) == (102, 102, 102)


def test_16_bit_image_is_scaled_to_8_bits(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(np.full((4, 4), 102 * 257, np.uint16)).save(path)
    assert load_image(path).getpixel((0, 0)) == (102, 102, 102)


@pytest.mark.parametrize(
    ("annotated_size", "expected_size"), [((0, 0), (4, 8)), ((4, 8), (4, 8)), ((8, 4), (8, 4))]
)
def test_exif_orientation_follows_annotated_size(tmp_path, annotated_size, expected_size):
    path = tmp_path / "a.JPG"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotated by 90 degrees
    Image.new("RGB", (8, 4)).save(path, exif=exif)
    assert load_image(path, annotated_size).size == expected_size
    assert verify_image(path, annotated_size) == expected_size


def test_manifest_errors_name_a_truncated_image(tmp_path):
    sources = write_coco_dataset(tmp_path)
    manifest = build_manifest(sources, tmp_path)
    image_path = tmp_path / "2.jpg"
    image_path.write_bytes(image_path.read_bytes()[:2000])
    annotations = read_sources(sources, tmp_path, manifest)
    with pytest.raises(zsd.InputError, match=r"2\.jpg: changed since"):
        manifest.load_image(annotations, 1, tmp_path)
    with pytest.raises(zsd.InputError, match=r"2\.jpg: not a readable image"):
        build_manifest(sources, tmp_path)


@pytest.mark.parametrize(
    ("filters", "expected_files"),
    [
        ({"holding": "cat"}, ["1.jpg"]),
        ({"without": ["Cat"]}, ["2.jpg"]),
        ({"id_divisor": 2, "id_remainders": [1]}, ["1.jpg"]),
    ],
)
def test_source_filters_select_images(tmp_path, filters, expected_files):
    write_coco_dataset(tmp_path)
    manifest = build_manifest([AnnotationSource("annotations.json", **filters)], tmp_path)
    assert list(manifest.images) == expected_files


def test_manifest_round_trips_through_its_file(tmp_path):
    manifest = build_manifest(write_coco_dataset(tmp_path), tmp_path)
    manifest.save(tmp_path / "manifest.json")
    assert Manifest.load(tmp_path / "manifest.json") == manifest


def test_cached_manifest_detects_an_edited_annotation_file(tmp_path, monkeypatch):
    monkeypatch.setattr(file_cache, "_MIN_FILE_AGE_SECONDS", -1)
    sources = write_coco_dataset(tmp_path)
    annotations_path = tmp_path / "annotations.json"
    cache = file_cache.FileResultCache()
    original_manifest = build_manifest(sources, tmp_path, cache)
    assert str(annotations_path) in cache.entries
    assert build_manifest(sources, tmp_path, cache) == original_manifest

    ground_truth = create_coco_annotations()
    ground_truth["annotations"].pop()
    write_file(annotations_path, ground_truth)
    assert build_manifest(sources, tmp_path, cache) == build_manifest(sources, tmp_path)
    with pytest.raises(zsd.InputError, match=r"annotations\.json: changed since"):
        read_sources(sources, tmp_path, original_manifest)


@pytest.mark.parametrize(
    ("module", "excluded_modules"),
    [
        ("zsd.data.manifest", {"zsd.data.coco", "zsd.data.voc", "zsd.data.yolo"}),
        ("zsd.data.downloads", {"requests"}),
        ("zsd.data.readers", {"PIL", "yaml"}),
    ],
)
def test_import_excludes_unneeded_modules(module, excluded_modules):
    command = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    imported_modules = subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True).split()
    assert excluded_modules.isdisjoint(imported_modules)
