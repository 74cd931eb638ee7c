"""The zero-shot split, its audit, and the cross-validation folds."""

from dataclasses import replace

import pytest

from tests.builders import create_annotations
from zsd import InputError
from zsd.config.dataset import DatasetConfig
from zsd.config.regions import FoldConfig
from zsd.data.folds import build_folds
from zsd.data.splits import build_split, verify_no_leakage

BOX_XYWH = (10, 10, 20, 20)
CLASSES = ["cat", "cow", "dog"]
TEST = replace(create_annotations(CLASSES, [(0, 2, *BOX_XYWH)]), image_files=["test.jpg"])
TRAIN = create_annotations(
    CLASSES,
    [
        (0, 0, *BOX_XYWH),
        (1, 1, 90, 90, 20, 20),  # extends past the border
        (1, 1, 5, 5, 0, 9),  # has no area
        (2, 0, *BOX_XYWH),
        (2, 2, *BOX_XYWH),  # a difficult dog
        (3, 0, *BOX_XYWH),
        (3, 2, *BOX_XYWH),  # a crowd of dogs
        (4, 0, *BOX_XYWH),
    ],
    difficult_indices=[4],
    crowd_indices=[6],
)
IMAGE_HASHES = {file: file for file in TRAIN.image_files + TEST.image_files}


def build_example_split(image_hashes=IMAGE_HASHES, unseen=("Dog",), seen=None):
    config = DatasetConfig(train=[], test=[], unseen=list(unseen), seen=seen)
    return build_split(TRAIN, TEST, [], image_hashes, config, "datasets.example")


def test_difficult_or_crowd_unseen_object_drops_its_image():
    split, audit = build_example_split()
    assert split.train.image_files == ["1.jpg", "2.jpg", "5.jpg"]
    assert split.train.classes == ["cat", "cow"]
    assert audit["proof"]["unseen_boxes_in_source_images"] == {"dog": 2}
    assert audit["proof"]["unseen_boxes_in_training_images"] == {"dog": 0}


@pytest.mark.parametrize("original_file", ["test.jpg", "3.jpg"])
def test_copy_of_a_test_image_or_dropped_image_is_dropped(original_file):
    split, _ = build_example_split(IMAGE_HASHES | {"5.jpg": IMAGE_HASHES[original_file]})
    assert split.train.image_files == ["1.jpg", "2.jpg"]


def test_reencoded_copy_is_dropped_counted_and_listed():
    config = DatasetConfig(train=[], test=[], unseen=["dog"])
    test_copies = {"5.jpg": "test.jpg"}
    split, audit = build_split(TRAIN, TEST, [], IMAGE_HASHES, config, "example", test_copies)
    assert split.train.image_files == ["1.jpg", "2.jpg"]
    assert audit["train"]["dropped_as_copies_of_test_images"] == 1
    assert audit["copies_of_test_images"] == test_copies


def test_audit_detects_leakage():
    split, _ = build_example_split()
    leaking_split = replace(split, train=TRAIN.select_classes(["cat", "cow"]))
    with pytest.raises(InputError, match=r"leaks.*dog"):
        verify_no_leakage(leaking_split, TRAIN, IMAGE_HASHES)


def test_invalid_boxes_are_clipped_or_dropped_and_counted():
    split, audit = build_example_split()
    assert split.train.boxes_xywh[1].tolist() == [90, 90, 10, 10]
    assert audit["train"]["boxes_clipped"] == 1
    assert audit["train"]["boxes_without_area"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unseen": ["dgo"]}, "Did you mean 'dog'"),
        ({"seen": CLASSES}, "'dog' is both seen and unseen"),
        ({"image_hashes": IMAGE_HASHES | {"2.jpg": "test.jpg"}}, "'cow' has no training box"),
    ],
)
def test_invalid_split_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        build_example_split(**arguments)


def test_fold_excludes_held_out_objects_and_validation_images_from_training():
    class_count = 10
    boxes = [
        (image_index, label, *BOX_XYWH)
        for image_index in range(100)
        for label in divmod(image_index, class_count)  # one image for each pair of classes
    ]
    train = create_annotations([f"class {label}" for label in range(class_count)], boxes)
    folds = build_folds(train, FoldConfig(count=3, images=50), unseen_class_count=2)
    assert len({name for fold in folds for name in fold.held_out}) == 6
    for fold in folds:
        assert sorted(fold.seen + fold.held_out) == sorted(train.classes)
        assert not train.find_images_with(fold.held_out)[fold.train_indices].any()
        train_image_ids = {train.image_ids[index] for index in fold.train_indices}
        assert train_image_ids.isdisjoint(fold.validation.image_ids)
        validation_box_counts = fold.validation.count_boxes_per_class()
        assert all(validation_box_counts[name] > 0 for name in fold.held_out)
