"""The class lists of PASCAL VOC and COCO, in official order, and class name matching."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from zsd.utils.errors import require_known

# fmt: off
VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)
COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)
# fmt: on

VOC_TO_COCO = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}

_SEPARATORS = re.compile(r"[\s_-]+")


def split_words(name: str) -> list[str]:
    return [word for word in _SEPARATORS.split(name) if word]


def convert_to_phrase(name: str) -> str:
    """Return the class `name` as input for a text encoder: "pottedplant" gives "potted plant"."""
    return " ".join(split_words(VOC_TO_COCO.get(name, name)))


def normalize_name(name: str) -> str:
    """Return a key that ignores case, separators and the Unicode encoding of accents."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFC", name).casefold())


def canonicalize_name(name: str) -> str:
    """Return a key like `normalize_name`'s that is also equal for VOC and COCO synonyms."""
    return normalize_name(VOC_TO_COCO.get(normalize_name(name), name))


def match_classes(names: Iterable[str], classes: Sequence[str], error_context: str) -> list[str]:
    """Return the spelling in `classes` of each of `names`, without duplicates."""
    classes_by_key = {normalize_name(name): name for name in classes}
    matches = [
        name if name in classes else classes_by_key.get(normalize_name(name), name)
        for name in names
    ]
    require_known(matches, classes, "class", error_context)
    return list(dict.fromkeys(matches))
