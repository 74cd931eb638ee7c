"""Building cross-validation folds in which some seen classes are held out as unseen."""

import numpy as np

from zsd.config.regions import FoldConfig
from zsd.structures.annotations import Annotations
from zsd.structures.split import Fold

# Holding out a class that is in a larger fraction of the images leaves too few training images.
_MAX_HELD_OUT_FREQUENCY = 0.34
# Of the images without a held-out object, one in this many validates the seen classes.
_SEEN_VALIDATION_DIVISOR = 8
_MIN_CLASS_COUNT = 2  # of a fold's seen classes, and of its held-out classes


def build_folds(train: Annotations, config: FoldConfig, unseen_class_count: int) -> list[Fold]:
    """Return up to `config.count` folds of `train`, with disjoint sets of held-out classes.

    A fold holds out `unseen_class_count` classes, limited to a quarter of the classes but at least
    two. The seed is fixed, so every method and training seed gets the same folds.
    """
    rng = np.random.default_rng(0)
    rare_classes = [
        name
        for name in train.classes
        if train.find_images_with([name]).mean() <= _MAX_HELD_OUT_FREQUENCY
    ]
    shuffled_classes = rng.permutation(rare_classes).tolist()
    held_out_count = max(_MIN_CLASS_COUNT, min(unseen_class_count, len(train.classes) // 4))
    fold_count = min(config.count, len(shuffled_classes) // held_out_count)

    folds = []
    for fold_index in range(fold_count):
        start = fold_index * held_out_count
        held_out = shuffled_classes[start : start + held_out_count]
        fold = _build_fold(train, held_out, config.images, rng)
        if fold is not None:
            folds.append(fold)
    return folds


def describe_missing_folds(fold_count: int, requested_count: int) -> str:
    """Return the effect and the cause of `fold_count` < `requested_count`; otherwise empty."""
    if fold_count >= requested_count:
        return ""
    if fold_count == 0:
        effect = "No fold could be built, so nothing is tuned: each setting has its first value."
    else:
        effect = (
            f"Settings are tuned on only {fold_count} of the {requested_count} requested folds."
        )
    return (
        f"{effect} A fold needs at least {2 * _MIN_CLASS_COUNT} seen classes: {_MIN_CLASS_COUNT} "
        f"to train on, and {_MIN_CLASS_COUNT} or more to hold out that no other fold holds out, "
        f"each in at most {_MAX_HELD_OUT_FREQUENCY:.0%} of the training images."
    )


def _build_fold(
    train: Annotations, held_out: list[str], max_image_count: int, rng: np.random.Generator
) -> Fold | None:
    """Return the fold that holds out `held_out`, or None if too few seen classes remain.

    It validates on up to `max_image_count` images with held-out objects, and as many without.
    """
    seen_only_indices = rng.permutation(np.flatnonzero(~train.find_images_with(held_out)))
    seen_validation_count = min(max_image_count, len(seen_only_indices) // _SEEN_VALIDATION_DIVISOR)
    seen_validation_indices = seen_only_indices[:seen_validation_count]
    train_indices = np.sort(seen_only_indices[seen_validation_count:])

    non_ignored = train.drop_ignored_boxes()
    seen_labels = np.unique(non_ignored.labels[np.isin(non_ignored.image_indices, train_indices)])
    if len(seen_labels) < _MIN_CLASS_COUNT:
        return None
    seen = [train.classes[label] for label in seen_labels]

    held_out_indices = rng.permutation(np.flatnonzero(non_ignored.find_images_with(held_out)))
    is_validation = np.zeros(train.image_count, dtype=bool)
    is_validation[held_out_indices[:max_image_count]] = True
    is_validation[seen_validation_indices] = True
    validation = train.select_images(is_validation).select_classes(seen + held_out)
    return Fold(seen, held_out, train_indices, validation)
