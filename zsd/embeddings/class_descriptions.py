"""The model-written class descriptions and outside words in class_descriptions.yaml."""

from functools import cache
from importlib.resources import files

import yaml

from zsd.structures.class_names import canonicalize_name

_OUTSIDE_WORDS_KEY = "outside_words"


def get_outside_words() -> list[str]:
    """Return the names of things and stuff that may appear in the background of an image."""
    return _load_texts()[_OUTSIDE_WORDS_KEY].split()


def get_description(class_name: str) -> str:
    """Return the description of `class_name`, or the name itself if it has none."""
    return _load_descriptions().get(canonicalize_name(class_name), class_name)


@cache
def _load_descriptions() -> dict[str, str]:
    return {
        canonicalize_name(name): f"{name}: {text}"
        for name, text in _load_texts().items()
        if name != _OUTSIDE_WORDS_KEY
    }


@cache
def _load_texts() -> dict[str, str]:
    resource = files("zsd.embeddings") / "class_descriptions.yaml"
    return yaml.safe_load(resource.read_bytes())
