"""Matching image and category ids, which files give as integers, floats or strings."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from zsd.data.file_lookup import PathIndex, remove_suffix
from zsd.utils.files import Array

RawId = int | float | str


def format_id(raw_id: RawId) -> str:
    """Return `raw_id` as a string. Both 5 and 5.0 give "5"."""
    if isinstance(raw_id, float):
        return str(raw_id).removesuffix(".0")
    return str(raw_id)


def get_id_sort_key(raw_id: RawId) -> tuple[float, str]:
    """Return a key that sorts numeric ids by value, and the others alphabetically after them."""
    if isinstance(raw_id, int) and raw_id >= 0:
        text = str(raw_id)
        return len(text), text
    text = _strip_leading_zeros(format_id(raw_id))
    digit_count = len(text) if text.isdecimal() else math.inf
    return digit_count, text


def find_id_indices(raw_ids: Sequence[RawId], known_ids: Sequence[str]) -> Array:
    """Return the index in `known_ids` of each of `raw_ids`, or -1 if it has no match.

    The ids 5, 5.0 and "5" match "000005", unless another of `known_ids` also has the value 5.
    """
    indices_by_id = dict(zip(known_ids, range(len(known_ids)), strict=True))
    indices_by_raw_id = {raw_id: indices_by_id.get(str(raw_id), -1) for raw_id in set(raw_ids)}
    unmatched_ids = [raw_id for raw_id, index in indices_by_raw_id.items() if index < 0]
    if unmatched_ids:
        stripped_ids = [_strip_leading_zeros(known_id) for known_id in known_ids]
        counts = Counter(stripped_ids)
        for index, text in enumerate(stripped_ids):
            if counts[text] == 1:
                indices_by_id.setdefault(text, index)
    for raw_id in unmatched_ids:
        text = format_id(raw_id)
        if text not in indices_by_id:
            text = _strip_leading_zeros(text)
        indices_by_raw_id[raw_id] = indices_by_id.get(text, -1)
    return np.fromiter(map(indices_by_raw_id.__getitem__, raw_ids), np.int64, len(raw_ids))


def find_image_indices(
    raw_ids: Sequence[RawId], image_ids: Sequence[str], image_files: Sequence[str]
) -> Array:
    """Like `find_id_indices`, but `raw_ids` may instead all be the names of `image_files`."""
    indices = find_id_indices(raw_ids, image_ids)
    if (indices >= 0).all():
        return indices
    file_indices = find_file_indices(list(map(format_id, raw_ids)), image_files)
    if np.count_nonzero(file_indices < 0) < np.count_nonzero(indices < 0):
        return file_indices
    return indices


def find_file_indices(names: Sequence[str], files: Sequence[str]) -> Array:
    """Return the index of the one of `files` that ends with each of `names`, or -1.

    A name is one or more path components, with or without the file's suffix.
    """
    file_index = PathIndex(files)
    stem_index = PathIndex(map(remove_suffix, files))
    indices_by_name = {}
    for name in set(names):
        matches = file_index.find_paths_ending_with(name) or stem_index.find_paths_ending_with(name)
        indices_by_name[name] = matches[0] if len(matches) == 1 else -1
    return np.fromiter(map(indices_by_name.__getitem__, names), np.int64, len(names))


def _strip_leading_zeros(text: str) -> str:
    if not text.isdecimal():
        return text
    return text.lstrip("0") or "0"
