"""Embedding class names with any source: a file, a release, a gensim model or a text encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsd.embeddings.class_descriptions import get_description
from zsd.embeddings.gensim_models import download_gensim_model
from zsd.embeddings.name_resolution import collect_lookup_keys, resolve_names
from zsd.embeddings.released_vectors import RELEASES, download_released_file, find_released_file
from zsd.embeddings.source_names import (
    GENSIM_MODELS,
    TEXT_ENCODERS,
    is_text_encoder,
    split_encoder_source,
)
from zsd.embeddings.vector_files import read_vector_file
from zsd.structures.class_names import convert_to_phrase, normalize_name
from zsd.utils.errors import InputError, format_suggestion
from zsd.utils.files import Array
from zsd.utils.hub import list_local_model_files
from zsd.utils.workspace import resolve_user_path

NAMED_SOURCES = (*TEXT_ENCODERS, *RELEASES, *GENSIM_MODELS)


@dataclass(frozen=True)
class EmbeddedNames:
    vectors: Array  # [names, d], or [names, tokens, d] for descriptions
    resolved_names: dict[str, str]  # each row's name: the words or text that were embedded


def embed_names(
    source: str,
    names: Sequence[str],
    data_directory: Path | None = None,
    optional_names: Sequence[str] = (),
) -> EmbeddedNames:
    """Return vectors for all `names`, followed by those `optional_names` that `source` has.

    A relative file path is resolved in the workspace, and then in `data_directory`.
    """
    if is_text_encoder(source):
        return _embed_with_text_encoder(source, names, optional_names)
    return _embed_from_file(_resolve_vector_file(source, data_directory), names, optional_names)


def require_source(
    source: str, data_directory: Path | None = None, other_choices: Sequence[str] = ()
) -> None:
    """Raise `InputError` if `source` is unknown, without downloading anything.

    The message may suggest one of `other_choices`, as well as a named source.
    """
    if is_text_encoder(source) or source in NAMED_SOURCES:
        return
    if _find_user_file(source, data_directory) is None:
        suggestion = format_suggestion(source, [*other_choices, *NAMED_SOURCES])
        raise InputError(f"vectors: {source!r} is neither a file nor a known source. {suggestion}")


def list_source_files(source: str, data_directory: Path, download: bool = True) -> list[Path]:
    """Return the files that `source` reads, except those in the cache of gensim or of the hub.

    If `download` is false, an absent file is omitted instead of downloaded or reported.
    """
    if is_text_encoder(source):
        _, model = split_encoder_source(source)
        return list_local_model_files(model)
    if source in GENSIM_MODELS:
        return []
    if download:
        return [_resolve_vector_file(source, data_directory)]
    path = _find_vector_file(source, data_directory)
    return [] if path is None else [path]


def _embed_with_text_encoder(
    source: str, names: Sequence[str], optional_names: Sequence[str]
) -> EmbeddedNames:
    from zsd.embeddings import sentence_encoder, siglip_encoder  # these import torch

    encoder, model = split_encoder_source(source)
    if encoder == "descriptions":  # optional names get no vector of this type
        texts = {name: get_description(convert_to_phrase(name)) for name in names}
        return EmbeddedNames(sentence_encoder.encode_tokens(list(texts.values()), model), texts)
    texts = {name: convert_to_phrase(name) for name in (*names, *optional_names)}
    if encoder == "siglip":
        return EmbeddedNames(siglip_encoder.encode_texts(list(texts.values()), model), texts)
    return EmbeddedNames(sentence_encoder.encode_texts(list(texts.values()), model), texts)


def _embed_from_file(
    path: Path, names: Sequence[str], optional_names: Sequence[str]
) -> EmbeddedNames:
    lookup_keys = collect_lookup_keys([*names, *optional_names])
    vocabulary, word_vectors = read_vector_file(
        path, lambda word: normalize_name(word) in lookup_keys, names or optional_names
    )
    words_by_name = resolve_names(names, vocabulary, str(path), optional_names)
    vectors = {
        name: np.mean([word_vectors[word] for word in words], axis=0)
        for name, words in words_by_name.items()
    }
    for name in names:
        if not vectors[name].any() or not np.isfinite(vectors[name]).all():
            raise InputError(f"{path}: the vector of {name!r} is all zeros or not finite")
    resolved_names = {name: " + ".join(words) for name, words in words_by_name.items()}
    return EmbeddedNames(np.array(list(vectors.values())), resolved_names)


def _resolve_vector_file(source: str, data_directory: Path | None) -> Path:
    """Return the file of `source`, and download it if it is an absent release or gensim model."""
    require_source(source, data_directory)
    path = _find_vector_file(source, data_directory)
    if path is not None:
        return path
    if source in RELEASES:
        return download_released_file(source)
    return download_gensim_model(source)


def _find_vector_file(source: str, data_directory: Path | None) -> Path | None:
    if source in RELEASES:
        return find_released_file(source)
    return _find_user_file(source, data_directory)


def _find_user_file(source: str, data_directory: Path | None) -> Path | None:
    paths = [resolve_user_path(source)]
    if data_directory is not None:
        paths.append(data_directory / Path(source).expanduser())
    return next((path for path in paths if path.is_file()), None)
