"""The default detector's fixed vocabulary, and which of its entries a class name stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from zsd.structures.class_names import convert_to_phrase, normalize_name, split_words
from zsd.utils.files import Array, load_arrays, save_arrays

_PLURAL_ENDINGS = (("", ""), ("s", ""), ("es", ""), ("ies", "y"))  # each with its singular
_ARTICLES = ("a", "an", "the")
# In "man with a dog", the noun before such a word is what the phrase names.
_PREPOSITIONS = ("at", "by", "for", "holding", "in", "near", "on", "riding", "wearing", "with")


@dataclass(frozen=True)
class ConceptVocabulary:
    """V entries. Each is a thing, a kind of a thing, a background or a distractor."""

    prompt: str  # has {} in place of a name
    texts: list[str]  # [V]
    embeddings: Array  # [V, d] of the texts in the prompt, L2-normalized
    thing_indices: Array  # [V] for a kind, the index of its thing; for any other entry, its own
    is_nameable: Array  # [V] false for the distractors
    entries_by_name: dict[str, list[int]]  # by `normalize_name`; a category has many entries
    things_by_role: dict[str, list[int]]  # likewise, for names that are not entries

    @cached_property
    def is_kind(self) -> Array:
        return self.thing_indices != np.arange(len(self.texts))

    def find_entries(self, name: str) -> list[int]:
        """Return the entries that `name` is a synonym, a plural or a category of, if any."""
        return _look_up_words(_list_words(name), self.entries_by_name)

    def find_related_entries(self, name: str, embedding: Array) -> list[int]:
        """Return the entries that a `name` outside the vocabulary is most likely a kind of.

        They are those of its head noun, or else the one with the nearest `embedding`.
        """
        for words in _list_head_phrases(_list_words(name)):
            for table in (self.things_by_role, self.entries_by_name):
                if entries := _look_up_words(words, table):
                    return entries
        nearest_index = int(np.argmax(self.embeddings @ embedding))
        return [nearest_index] if self.is_nameable[nearest_index] else []

    def format_prompt(self, name: str) -> str:
        return self.prompt.format(" ".join(_list_words(name)))

    def save(self, path: Path) -> None:
        arrays = {
            "embeddings": self.embeddings.astype(np.float16),
            "thing_indices": self.thing_indices,
            "is_nameable": self.is_nameable,
        }
        record = {
            "prompt": self.prompt,
            "texts": self.texts,
            "entries": self.entries_by_name,
            "roles": self.things_by_role,
        }
        save_arrays(path, arrays, record)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, record = load_arrays(path)
        return cls(
            prompt=record["prompt"],
            texts=record["texts"],
            embeddings=arrays["embeddings"].astype(np.float32),
            thing_indices=arrays["thing_indices"],
            is_nameable=arrays["is_nameable"],
            entries_by_name=record["entries"],
            things_by_role=record["roles"],
        )


def _list_words(name: str) -> list[str]:
    """Return the lowercase words of `name`, without a leading article."""
    words = split_words(convert_to_phrase(name).casefold())
    return words[1:] if len(words) > 1 and words[0] in _ARTICLES else words


def _list_head_phrases(words: list[str]) -> Iterator[list[str]]:
    """Yield each phrase that ends in the head noun of `words`, from the longest."""
    end = next((i for i, word in enumerate(words) if i > 0 and word in _PREPOSITIONS), len(words))
    for start in range(end):
        yield words[start:end]


def _look_up_words(words: list[str], table: dict[str, list[int]]) -> list[int]:
    key = normalize_name("".join(words))
    for plural_ending, singular_ending in _PLURAL_ENDINGS:
        singular = key.removesuffix(plural_ending) + singular_ending
        if key.endswith(plural_ending) and singular in table:
            return table[singular]
    return []
