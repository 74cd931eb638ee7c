"""Building the zero-shot split of a dataset, and auditing it for leakage."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from zsd.config.dataset import DatasetConfig
from zsd.data.box_repair import repair_boxes, select_trainable_images
from zsd.structures.annotations import Annotations, concatenate_annotations
from zsd.structures.class_names import canonicalize_name, match_classes
from zsd.structures.split import Split
from zsd.utils.errors import InputError
from zsd.utils.files import Array


def build_split(
    train: Annotations,
    test: Annotations,
    extra_sets: Sequence[Annotations],
    image_hashes: Mapping[str, str],
    config: DatasetConfig,
    error_context: str,
    test_copies: Mapping[str, str] | None = None,
) -> tuple[Split, dict[str, Any]]:
    """Return the split that `config` defines, and the content of audit.json.

    An image of `train` or `extra_sets` is dropped if it has an unseen object or is also in `test`.
    Images are compared by `image_hashes`, the content hash of each image file, so that a copy
    under another name is dropped too. `test_copies` maps each file that is a test image in another
    encoding or size to that test image's file.
    """
    test_copies = test_copies or {}
    copy_hashes = {file: image_hashes[test_file] for file, test_file in test_copies.items()}
    image_hashes = {**image_hashes, **copy_hashes}
    classes = list(dict.fromkeys(train.classes + test.classes))
    source = train.select_classes(classes)
    test = test.select_classes(classes)
    source_box_counts = source.count_boxes_per_class()
    test_box_counts = test.count_boxes_per_class()

    seen, unseen, unused = _partition_classes(config, classes, error_context)
    empty_classes = []
    if config.seen is None:
        empty_classes = [
            name for name in seen if source_box_counts[name] + test_box_counts[name] == 0
        ]
        seen = [name for name in seen if name not in empty_classes]
    if all(test_box_counts[name] == 0 for name in unseen):
        raise InputError(f"{error_context}: no test image contains an unseen object")

    unseen_hashes = _collect_hashes_with_classes([source, *extra_sets], unseen, image_hashes)
    test_hashes = {image_hashes[file] for file in test.image_files}
    has_unseen_object = _find_images_by_hash(source, unseen_hashes, image_hashes)
    is_test_copy = _find_images_by_hash(source, test_hashes, image_hashes) & ~has_unseen_object
    filtered_source = source.select_images(~has_unseen_object & ~is_test_copy)

    seen_train, repair_counts = select_trainable_images(filtered_source.select_classes(seen))
    _require_training_boxes(seen_train, source_box_counts, error_context)

    extra = concatenate_annotations([filtered_source.select_classes(unused), *extra_sets])
    is_excluded = _find_images_by_hash(extra, unseen_hashes | test_hashes, image_hashes)
    extra = _select_extra_classes(extra.select_images(~is_excluded), seen + unseen)

    split = Split(seen_train, test.select_classes(seen + unseen), extra, config.protocol)
    audit = {
        "seen": seen,
        "unseen": unseen,
        "classes_without_boxes": empty_classes,
        "proof": verify_no_leakage(split, source, image_hashes),
        "train": {
            "source_images": source.image_count,
            "dropped_with_unseen_objects": _count_images(has_unseen_object),
            "dropped_as_copies_of_test_images": _count_images(is_test_copy),
            "dropped_without_seen_objects": filtered_source.image_count - seen_train.image_count,
            "images": seen_train.image_count,
            **repair_counts,
            "boxes": seen_train.count_boxes_per_class(),
        },
        "extra": {"images": extra.image_count, "boxes": extra.count_boxes_per_class()},
        "test": _summarize_test_set(split),
        "copies_of_test_images": {
            file: test_file for file, test_file in test_copies.items() if file != test_file
        },
    }
    return split, audit


def verify_no_leakage(
    split: Split, source: Annotations, image_hashes: Mapping[str, str]
) -> dict[str, Any]:
    """Raise `InputError` if `split` trains on a test image or an unseen object.

    The training images are looked up in `source`, the unfiltered training annotations. The result
    is the "proof" section of the audit.
    """
    train_files = split.train.image_files + split.extra.image_files
    train_hashes = {image_hashes[file] for file in train_files}
    test_hashes = {image_hashes[file] for file in split.test.image_files}
    overlap_count = len(train_hashes & test_hashes)

    kept_source = source.select_images(_find_images_by_hash(source, train_hashes, image_hashes))
    source_box_counts = source.count_boxes_per_class()
    kept_box_counts = kept_source.count_boxes_per_class()
    leaked_classes = [name for name in split.unseen if kept_box_counts[name] > 0]
    if leaked_classes or overlap_count > 0:
        raise InputError(
            f"the split leaks: {overlap_count} test images and classes {leaked_classes} in training"
        )
    return {
        "unseen_boxes_in_source_images": {name: source_box_counts[name] for name in split.unseen},
        "unseen_boxes_in_training_images": {name: kept_box_counts[name] for name in split.unseen},
        "images_in_both_training_and_test": overlap_count,
    }


def _partition_classes(
    config: DatasetConfig, classes: list[str], error_context: str
) -> tuple[list[str], list[str], list[str]]:
    """Return the seen, unseen and unused classes of `config`, spelled as in `classes`."""
    unseen = match_classes(config.unseen, classes, f"{error_context}.unseen")
    unused = match_classes(config.unused, classes, f"{error_context}.unused")
    if config.seen is None:
        excluded = {*unseen, *unused}
        seen = [name for name in classes if name not in excluded]
    else:
        seen = match_classes(config.seen, classes, f"{error_context}.seen")
    for name in seen + unused:
        if name in unseen:
            role = "seen" if name in seen else "unused"
            raise InputError(f"{error_context}: {name!r} is both {role} and unseen; list it once")
    if len(seen) < 2 or not unseen:
        raise InputError(
            f"{error_context}: a split needs at least two seen classes and one unseen class"
        )
    return seen, unseen, unused


def _collect_hashes_with_classes(
    annotation_sets: Iterable[Annotations], class_names: list[str], image_hashes: Mapping[str, str]
) -> set[str]:
    """Return the hashes of the images with a box of `class_names` or of their synonyms."""
    class_keys = {canonicalize_name(name) for name in class_names}
    hashes: set[str] = set()
    for annotations in annotation_sets:
        synonyms = [name for name in annotations.classes if canonicalize_name(name) in class_keys]
        image_indices = np.flatnonzero(annotations.find_images_with(synonyms))
        hashes.update(image_hashes[annotations.image_files[index]] for index in image_indices)
    return hashes


def _find_images_by_hash(
    annotations: Annotations, selected_hashes: set[str], image_hashes: Mapping[str, str]
) -> Array:
    """Return [N] a mask of the images whose hash is in `selected_hashes`."""
    is_selected = [image_hashes[file] in selected_hashes for file in annotations.image_files]
    return np.array(is_selected, dtype=bool)


def _require_training_boxes(
    train: Annotations, source_box_counts: dict[str, int], error_context: str
) -> None:
    for name, box_count in train.drop_ignored_boxes().count_boxes_per_class().items():
        if box_count == 0:
            raise InputError(
                f"{error_context}: the seen class {name!r} has no training box once images with "
                "unseen objects and copies of test images are dropped "
                f"({source_box_counts[name]} before). List it under `unseen` or `unused`"
            )


def _select_extra_classes(annotations: Annotations, benchmark_classes: list[str]) -> Annotations:
    """Keep the trainable boxes of the classes outside `benchmark_classes`, and their images."""
    benchmark_keys = {canonicalize_name(name) for name in benchmark_classes}
    repaired, _ = repair_boxes(annotations.drop_ignored_boxes())
    extra_classes = [
        name
        for name, box_count in repaired.count_boxes_per_class().items()
        if box_count > 0 and canonicalize_name(name) not in benchmark_keys
    ]
    image_mask = repaired.find_images_with(extra_classes)
    return repaired.select_classes(extra_classes).select_images(image_mask)


def _summarize_test_set(split: Split) -> dict[str, Any]:
    """Return the "test" section of the audit."""
    has_seen = split.test.find_images_with(split.seen)
    has_unseen = split.test.find_images_with(split.unseen)
    return {
        "images": split.test.image_count,
        "seen_only": _count_images(has_seen & ~has_unseen),
        "unseen_only": _count_images(has_unseen & ~has_seen),
        "both": _count_images(has_seen & has_unseen),
        "boxes": split.test.count_boxes_per_class(),
    }


def _count_images(image_mask: Array) -> int:
    return int(np.count_nonzero(image_mask))
