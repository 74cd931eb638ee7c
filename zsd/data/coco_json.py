"""The parsing that COCO annotation files and COCO results files share."""

import codecs
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from zsd.data.ids import RawId
from zsd.utils.errors import InputError
from zsd.utils.files import Array, read_bytes, read_text

_MAX_LISTED_IDS = 12
_KEYS_BY_TOOL = {
    "Label Studio": ("rectanglelabels",),
    "FiftyOne": ("bounding_box",),
    "Datumaro": ("items", "label_id"),
    "LabelMe": ("shapes", "imagePath"),
}


class BoxEntry(msgspec.Struct, gc=False):
    """The keys that an annotation and a detection have in common."""

    image_id: RawId
    category_id: RawId
    bbox: tuple[float, float, float, float]  # xywh


def read_typed_json[T](path: Path, schema: type[T], description: str) -> T:
    """Decode the JSON file at `path` as `schema`. An error says that it is not `description`."""
    try:
        return _decode_json(path, schema)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None
    except msgspec.ValidationError as error:
        advice = _name_other_format(read_text(path))
        raise InputError(f"{path}: not {description}: {error}{advice}") from None


def require_known_ids(
    indices: Array,
    raw_ids: Sequence[RawId],
    noun: str,
    error_context: str,
    known_ids: Sequence[str] = (),
    advice: str = "",
) -> None:
    """Raise `InputError` for the first of `raw_ids` whose entry in `indices` is -1.

    The message calls the id a `noun`, lists `known_ids`, and ends with `advice`.
    """
    if (indices >= 0).all():
        return
    index = int(np.argmax(indices < 0))
    message = f"{error_context} {index}: the dataset has no {noun} {raw_ids[index]!r}"
    if known_ids:
        message += f"; its ids are {', '.join(known_ids[:_MAX_LISTED_IDS])}"
    if len(known_ids) > _MAX_LISTED_IDS:
        message += ", ..."
    raise InputError(f"{message}. {advice}" if advice else message)


def convert_boxes(entries: Sequence[BoxEntry], error_context: str) -> Array:
    """Return [B, 4] the xywh boxes of `entries`, which must be finite."""
    coordinates = chain.from_iterable([entry.bbox for entry in entries])
    boxes_xywh = np.fromiter(coordinates, float, 4 * len(entries)).reshape(-1, 4)
    is_finite = np.isfinite(boxes_xywh)
    if not is_finite.all():
        index = int(np.argmin(is_finite.all(axis=1)))
        raise InputError(
            f"{error_context} {index}: bbox {boxes_xywh[index].tolist()} is not finite"
        )
    return boxes_xywh


def _name_other_format(text: str) -> str:
    """Return a sentence about the annotation tool that wrote `text`, or "" if none is known."""
    for tool, keys in _KEYS_BY_TOOL.items():
        if all(f'"{key}"' in text for key in keys):
            return f". This looks like {tool}'s own JSON format; export it as COCO."
    return ""


def _decode_json[T](path: Path, schema: type[T]) -> T:
    content = read_bytes(str(path)).removeprefix(codecs.BOM_UTF8)  # faster than decoding it first
    try:
        return msgspec.json.decode(content, type=schema, strict=False)
    except msgspec.ValidationError:  # a subclass of DecodeError
        raise
    except (msgspec.DecodeError, UnicodeError):
        # Python writes NaN, which is not JSON. Accept it here, so that an error can name its entry.
        return msgspec.convert(json.loads(read_text(path)), schema, strict=False)
