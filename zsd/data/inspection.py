"""The analysis behind `zsd inspect`: decoding a dataset's images, and a preview of its split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zsd.data.box_repair import select_trainable_images
from zsd.data.file_lookup import check_files_exist
from zsd.structures.annotations import Annotations
from zsd.structures.class_names import match_classes
from zsd.utils.errors import InputError


def has_image_files(annotations: Annotations) -> bool:
    """Return whether at least one image of `annotations` exists on disk."""
    return any(check_files_exist(annotations.image_files))


def verify_images(annotations: Annotations) -> tuple[Annotations, list[str]]:
    """Return `annotations` with the measured image sizes, and an error for each unusable image."""
    from zsd.data.images import map_images, verify_image  # deferred: it imports Pillow and tqdm

    def measure_image(image_index: int) -> tuple[tuple[int, int], str | None]:
        path = Path(annotations.image_files[image_index])
        annotated_size = tuple(annotations.image_sizes[image_index].tolist())
        try:
            return verify_image(path, annotated_size), None
        except InputError as error:
            return annotated_size, str(error)

    results = map_images(measure_image, range(annotations.image_count))
    image_sizes = np.array([size for size, _ in results])
    image_errors = [error for _, error in results if error is not None]
    return replace(annotations, image_sizes=image_sizes), image_errors


def preview_split(annotations: Annotations, unseen: list[str]) -> dict[str, Any]:
    """Return what would remain of `annotations` as a training set without the classes `unseen`."""
    unseen = match_classes(unseen, annotations.classes, "unseen")
    seen = [
        name
        for name, box_count in annotations.count_boxes_per_class().items()
        if box_count > 0 and name not in unseen
    ]
    filtered = annotations.select_images(~annotations.find_images_with(unseen)).select_classes(seen)
    # An unknown size is 0, to which no box must be clipped.
    image_sizes = np.where(filtered.image_sizes > 0, filtered.image_sizes, np.inf)
    train, _ = select_trainable_images(replace(filtered, image_sizes=image_sizes))
    box_counts = train.drop_ignored_boxes().count_boxes_per_class()
    return {
        "unseen": unseen,
        "images": train.image_count,
        "classes": box_counts,
        "seen_without_boxes": [name for name in seen if box_counts[name] == 0],
    }
