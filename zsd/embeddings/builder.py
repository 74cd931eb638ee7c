"""Building `ClassEmbeddings` from the sources that a dataset names."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from zsd.embeddings.class_descriptions import get_outside_words
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.embeddings.sources import embed_names
from zsd.structures.class_names import canonicalize_name
from zsd.utils.errors import InputError
from zsd.utils.files import Array

logger = logging.getLogger(__name__)


def build_class_embeddings(
    sources: Mapping[str, str],
    seen: list[str],
    unseen: list[str],
    extra: list[str],
    data_directory: Path,
) -> ClassEmbeddings:
    """Embed the classes with each of `sources`, which maps an embedding type to its source.

    Every `seen` and `unseen` class must have a vector. An `extra` class or an outside word is
    omitted from each type whose source has no vector for it.
    """
    if not sources:
        raise InputError("params.yaml: the dataset's `vectors` names no source")
    classes = seen + unseen
    class_keys = {canonicalize_name(name) for name in classes + extra}
    outside_words = [
        word for word in get_outside_words() if canonicalize_name(word) not in class_keys
    ]
    embedded_by_type = {
        embedding_type: embed_names(source, classes, data_directory, extra + outside_words)
        for embedding_type, source in sources.items()
    }

    names = {}
    vectors = {}
    resolved_names = {}
    for embedding_type, embedded in embedded_by_type.items():
        class_vectors = embedded.vectors[: len(classes)]
        _check_distinct_vectors(classes, class_vectors, unseen, sources[embedding_type])
        names[embedding_type] = list(embedded.resolved_names)
        vectors[embedding_type] = embedded.vectors
        resolved_names[embedding_type] = {name: embedded.resolved_names[name] for name in classes}
    return ClassEmbeddings(names, vectors, dict(sources), resolved_names, outside_words)


def _check_distinct_vectors(
    classes: Sequence[str], class_vectors: Array, unseen: Sequence[str], source: str
) -> None:
    """Raise `InputError` if an `unseen` class duplicates a vector, and warn if a seen one does."""
    first_name_by_vector: dict[bytes, str] = {}
    for name, vector in zip(classes, class_vectors, strict=False):
        first_name = first_name_by_vector.setdefault(vector.tobytes(), name)
        if first_name == name:
            continue
        message = f"{source}: {first_name!r} and {name!r} get the same vector"
        if name in unseen:
            raise InputError(f"{message}, so no method could distinguish them")
        # Scissors and teddy bear have the same vector in the released COCO attributes.
        logger.warning(message)
