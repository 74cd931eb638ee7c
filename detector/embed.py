"""The `embed` stage: read vocabulary.yaml, and embed its entries."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from detector.config import VOCABULARY_PATH, read_backbone_config, read_params
from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.embeddings.siglip_encoder import encode_texts
from zsd.structures.class_names import normalize_name
from zsd.utils.errors import run_command
from zsd.utils.files import read_text
from zsd.utils.schema import split_names

SOURCE_PATH = Path("detector/vocabulary.yaml")


@dataclass
class _Entries:
    texts: list[str] = field(default_factory=list)
    thing_indices: list[int] = field(default_factory=list)
    indices_by_name: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add_names(self, synonyms: str, indices: list[int]) -> None:
        for key in dict.fromkeys(map(normalize_name, split_names(synonyms))):
            self.indices_by_name[key] = sorted({*self.indices_by_name[key], *indices})

    def add_entry(self, synonyms: str, thing_index: int | None = None) -> int:
        index = len(self.texts)
        self.texts.append(split_names(synonyms)[0])
        self.thing_indices.append(index if thing_index is None else thing_index)
        self.add_names(synonyms, [index])
        return index

    def add_things(self, node: dict[str, Any] | list[Any]) -> list[int]:
        """Add a mapping of categories or a list of things, and return the things' indices."""
        indices = []
        if isinstance(node, dict):
            for category, members in node.items():
                member_indices = self.add_things(members)
                self.add_names(category, member_indices)
                indices += member_indices
            return indices
        for item in node:
            kinds_by_thing: dict[str, list[str]] = item if isinstance(item, dict) else {item: []}
            ((synonyms, kinds),) = kinds_by_thing.items()
            indices.append(self.add_entry(synonyms))
            for kind in kinds:
                self.add_entry(kind, thing_index=indices[-1])
        return indices


def build_vocabulary(source: dict[str, Any], prompt: str, weights: str) -> ConceptVocabulary:
    """`source` is the content of vocabulary.yaml, and `weights` names a SigLIP."""
    entries = _Entries()
    entries.add_things(source["things"])
    entries.add_things(source["backgrounds"])
    nameable_count = len(entries.texts)
    texts = [*entries.texts, *source["distractors"]]
    return ConceptVocabulary(
        prompt=prompt,
        texts=texts,
        embeddings=encode_texts([prompt.format(text) for text in texts], weights),
        thing_indices=np.array([*entries.thing_indices, *range(nameable_count, len(texts))]),
        is_nameable=np.arange(len(texts)) < nameable_count,
        entries_by_name=dict(entries.indices_by_name),
        things_by_role={
            normalize_name(role): entries.indices_by_name[normalize_name(thing)]
            for thing, roles in source["roles"].items()
            for role in roles
        },
    )


def embed_vocabulary() -> None:
    source = yaml.safe_load(read_text(SOURCE_PATH))
    vocabulary = build_vocabulary(source, read_params()["prompt"], read_backbone_config().weights)
    vocabulary.save(VOCABULARY_PATH)


if __name__ == "__main__":
    run_command(embed_vocabulary)
