"""Matching the subset names that annotation tools write, such as `valid` and `Validation`."""

import logging
import re
from collections.abc import Collection

from zsd.utils.errors import InputError

logger = logging.getLogger(__name__)

TRAINING_SUBSETS = ("train", "trainval")

_STANDARD_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
_FALLBACK_SUBSETS = {"train": "trainval", "val": "test"}
_IGNORED_CHARACTERS = re.compile(r"[\d\s_-]+|set$")


def standardize_subset_name(name: str) -> str | None:
    """Return "train", "val", "test" or "trainval" for `name`, or None if it is none of these."""
    return _STANDARD_NAMES.get(_IGNORED_CHARACTERS.sub("", name.lower()))


def select_subsets(names: Collection[str], subset: str | None, error_context: object) -> list[str]:
    """Return those of a dataset's subset `names` that `subset` refers to.

    The list is empty if the whole dataset is to be read: `subset` is None, or it is a standard
    name and the dataset is not divided into training and test images.
    """
    if subset is None:
        return []
    if subset in names:
        return [subset]
    standard_names = {name: standardize_subset_name(name) for name in names}
    requested_name = standardize_subset_name(subset)
    if requested_name is not None:
        if not any(standard_names.values()):
            return []
        matches = [name for name in names if standard_names[name] == requested_name]
        if matches:
            return matches
        fallback_name = _FALLBACK_SUBSETS.get(requested_name, requested_name)
        matches = [name for name in names if standard_names[name] == fallback_name]
        if matches:
            logger.warning("%s: has no subset %r; using %r", error_context, subset, matches[0])
            return matches
    if not names:
        raise InputError(f"{error_context}: unknown subset {subset!r}. The dataset has no subsets.")
    raise InputError(
        f"{error_context}: unknown subset {subset!r}. Choose from: {', '.join(names)} "
        "(--subset, or `subset` in params.yaml)."
    )
