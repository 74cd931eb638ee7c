"""The class vectors of every embedding type that a run uses, stored in one file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from zsd.config.methods import resolve_embedding_types
from zsd.utils.files import Array, load_arrays, save_arrays


@dataclass(frozen=True)
class ClassEmbeddings:
    """The keys of each mapping are embedding types, such as "glove"."""

    names: dict[str, list[str]]  # of the rows: every class, then other words that the source has
    vectors: dict[str, Array]  # [rows, d], or [rows, tokens, d] for descriptions
    sources: dict[str, str]
    resolved_names: dict[str, dict[str, str]]  # class name: the words or text that were embedded
    outside_words: list[str]  # words that name no class

    def resolve_types(self, requested: str) -> list[str]:
        """Return the types in `requested` ("a+b"). The first stored type replaces a missing one."""
        return resolve_embedding_types(requested, self.sources)

    def select_types(self, types: Sequence[str]) -> Self:
        """Return a copy that holds only the embedding `types`."""
        return replace(
            self,
            names=_select_keys(self.names, types),
            vectors=_select_keys(self.vectors, types),
            sources=_select_keys(self.sources, types),
            resolved_names=_select_keys(self.resolved_names, types),
        )

    def filter_known(self, names: Sequence[str], types: Sequence[str]) -> list[str]:
        """Return those of `names` that have a vector of every one of `types`."""
        names_per_type = [set(self.names[embedding_type]) for embedding_type in types]
        known_names = set.intersection(*names_per_type)
        return [name for name in names if name in known_names]

    def get_vectors(self, names: Sequence[str], types: Sequence[str]) -> list[Array]:
        """Return an array [len(names), ...] for each of `types`."""
        arrays = []
        for embedding_type in types:
            index_by_name = {name: index for index, name in enumerate(self.names[embedding_type])}
            row_indices = [index_by_name[name] for name in names]
            arrays.append(self.vectors[embedding_type][row_indices])
        return arrays

    def save(self, path: Path) -> None:
        """Write a safetensors file to `path`, with the vectors in fp32."""
        arrays = {name: array.astype(np.float32) for name, array in self.vectors.items()}
        record = {
            "names": self.names,
            "sources": self.sources,
            "read_as": self.resolved_names,
            "outside": self.outside_words,
        }
        save_arrays(path, arrays, record)

    @classmethod
    def load(cls, path: Path) -> Self:
        vectors, record = load_arrays(path)
        return cls(
            names=record["names"],
            vectors=vectors,
            sources=record["sources"],
            resolved_names=record["read_as"],
            outside_words=record["outside"],
        )


def _select_keys[T](mapping: dict[str, T], keys: Sequence[str]) -> dict[str, T]:
    return {key: mapping[key] for key in keys}
