"""Choosing the images of a VOC directory that a results file is scored on."""

import logging
from pathlib import Path

import numpy as np

from zsd.data.subsets import TRAINING_SUBSETS, standardize_subset_name
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError
from zsd.utils.files import Array

logger = logging.getLogger(__name__)


def infer_image_mask(
    image_ids: list[str], subsets: dict[str, list[str]], detections: Detections, path: Path
) -> Array:
    """Return [N] a mask of the smallest of `subsets` that contains every image of `detections`.

    A VOC directory also holds training images, which must not count as missed. Subsets with a
    standard name take precedence, and test subsets over training subsets.
    """
    if not subsets:
        return np.ones(len(image_ids), dtype=bool)
    masks = {name: _create_mask(image_ids, subset_ids) for name, subset_ids in subsets.items()}
    standard_names = {name: standardize_subset_name(name) for name in subsets}
    training_names = [name for name in subsets if standard_names[name] in TRAINING_SUBSETS]
    is_training = np.zeros(len(image_ids), dtype=bool)
    for name in training_names:
        is_training |= masks[name]

    covering_names = [
        name for name, mask in masks.items() if mask.any() and mask[detections.image_indices].all()
    ]
    if covering_names:
        name = min(
            covering_names,
            key=lambda name: (name in training_names, not standard_names[name], masks[name].sum()),
        )
        logger.info("scoring the %d images of subset %r of %s", masks[name].sum(), name, path)
        if name in training_names:
            logger.warning("%s: the detections are on training images", path)
        return masks[name]
    if not is_training.any():
        logger.warning("%s: no subset has every detected image, so all images are scored", path)
        return ~is_training
    if not is_training[detections.image_indices].any():
        logger.info(
            "scoring the %d images of %s that are not for training", sum(~is_training), path
        )
        return ~is_training
    raise InputError(
        f"{path}: the detections are on both training and other images, and none of the subsets "
        f"{', '.join(subsets)} has them all; choose one with --subset, or name an image list"
    )


def _create_mask(image_ids: list[str], subset_ids: list[str]) -> Array:
    return np.fromiter(map(set(subset_ids).__contains__, image_ids), bool, len(image_ids))
