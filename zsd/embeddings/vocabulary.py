"""Class vectors for the names that a user passes to a trained model."""

from collections.abc import Mapping, Sequence

import numpy as np

from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.embeddings.sources import embed_names
from zsd.structures.class_names import canonicalize_name
from zsd.utils.errors import InputError, format_suggestion, require_known
from zsd.utils.files import Array
from zsd.utils.workspace import get_data_directory

# A source has the model's embedding space if its vectors of a few seen classes, the probes, have
# a high median cosine similarity to the stored ones.
_OVERRIDE_PROBE_COUNT = 5
_MIN_PROBE_SIMILARITY = 0.9


class ModelVocabulary:
    """Looks up names in a model's stored `embeddings`, and embeds any other name once.

    `sources` maps each embedding type that the model reads to its source. `source_overrides`
    replaces some of these for every class that is not in `seen`. It may be a single source if
    the model reads a single type.
    """

    def __init__(
        self,
        embeddings: ClassEmbeddings,
        sources: Mapping[str, str],
        seen: Sequence[str],
        source_overrides: str | Mapping[str, str] | None,
    ) -> None:
        self.embeddings = embeddings
        self.source_overrides = _parse_source_overrides(source_overrides, sources)
        self.sources = {**sources, **self.source_overrides}
        self.seen = list(seen)
        self._vector_cache: dict[str, dict[str, Array]] = {
            embedding_type: {} for embedding_type in sources
        }

    def get_vectors(self, names: Sequence[str]) -> list[Array]:
        """Return an array [len(names), ...] for each embedding type."""
        arrays = []
        for embedding_type, cached_vectors in self._vector_cache.items():
            uncached_names = [name for name in names if name not in cached_vectors]
            if uncached_names:
                cached_vectors.update(self._resolve_vectors(embedding_type, uncached_names))
            arrays.append(np.stack([cached_vectors[name] for name in names]))
        return arrays

    def _resolve_vectors(self, embedding_type: str, names: list[str]) -> dict[str, Array]:
        """Return the vector of each of `names`, from the stored embeddings or from the source."""
        stored_vectors = self._get_stored_vectors(embedding_type)
        stored_names = _match_stored_names(names, list(stored_vectors))
        vectors = {name: stored_vectors[stored_name] for name, stored_name in stored_names.items()}
        missing_names = [name for name in names if name not in vectors]

        if embedding_type in self.source_overrides:
            replaced_names = [name for name in vectors if stored_names[name] not in self.seen]
            optional_names = [*replaced_names, *self.seen[:_OVERRIDE_PROBE_COUNT]]
            new_vectors = self._embed_names(embedding_type, missing_names, optional_names)
        elif missing_names:
            replaced_names = []
            try:
                new_vectors = self._embed_names(embedding_type, missing_names, self.seen[:1])
            except InputError as error:
                suggestion = format_suggestion(missing_names[0], stored_vectors)
                raise InputError(
                    f"the model has no {embedding_type} vector for {missing_names[0]!r}. "
                    f"{suggestion} Or give it vectors that have one; its own source fails: {error}"
                ) from None
        else:
            return vectors

        if new_vectors:
            self._require_same_space(embedding_type, new_vectors, stored_vectors)
        for name in (*missing_names, *replaced_names):
            if name in new_vectors:
                vectors[name] = new_vectors[name]
        return vectors

    def _get_stored_vectors(self, embedding_type: str) -> dict[str, Array]:
        names = self.embeddings.names[embedding_type]
        return dict(zip(names, self.embeddings.vectors[embedding_type], strict=True))

    def _embed_names(
        self, embedding_type: str, names: list[str], optional_names: list[str]
    ) -> dict[str, Array]:
        source = self.sources[embedding_type]
        embedded = embed_names(source, names, get_data_directory(), optional_names)
        return dict(zip(embedded.resolved_names, embedded.vectors.astype(np.float32), strict=True))

    def _require_same_space(
        self, embedding_type: str, new_vectors: dict[str, Array], stored_vectors: dict[str, Array]
    ) -> None:
        """Raise `InputError` unless `new_vectors` are in the space of `stored_vectors`."""
        source = self.sources[embedding_type]
        message = f"{source}: not the {embedding_type} vectors that the model was trained with"
        expected_shape = self.embeddings.vectors[embedding_type].shape[1:]
        actual_shape = next(iter(new_vectors.values())).shape
        if actual_shape != expected_shape:
            raise InputError(f"{message}: they have the shape {actual_shape}, not {expected_shape}")
        similarities = [
            _compute_cosine(vector.ravel(), stored_vectors[name].ravel())
            for name, vector in new_vectors.items()
            if name in self.seen
        ]
        if similarities and np.median(similarities) < _MIN_PROBE_SIMILARITY:
            raise InputError(f"{message}: its vectors of the seen classes have other directions")


def _parse_source_overrides(
    source_overrides: str | Mapping[str, str] | None, sources: Mapping[str, str]
) -> dict[str, str]:
    """Return `source_overrides` as a mapping from embedding types of `sources` to sources."""
    if isinstance(source_overrides, str):
        if len(sources) > 1:
            raise InputError(
                f"{source_overrides}: the model reads several embedding types "
                f"({', '.join(sources)}); say which this is, as in "
                f"{next(iter(sources))}={source_overrides}"
            )
        return dict.fromkeys(sources, source_overrides)
    overrides = dict(source_overrides or {})
    require_known(overrides, sources, "embedding type", "vectors")
    return overrides


def _match_stored_names(names: Sequence[str], stored_names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to the equal stored name, or else to its first synonym, if any."""
    exact_names = set(stored_names)
    stored_name_by_key = {canonicalize_name(name): name for name in reversed(stored_names)}
    matches = {}
    for name in names:
        match = name if name in exact_names else stored_name_by_key.get(canonicalize_name(name))
        if match:
            matches[name] = match
    return matches


def _compute_cosine(a: Array, b: Array) -> float:
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
