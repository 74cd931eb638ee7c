"""Class names as queries against a `ConceptVocabulary`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.utils.array_cache import ArrayCache
from zsd.utils.files import Array
from zsd.utils.hashing import compute_hash

_MAX_CACHE_BYTES = 10**8


@dataclass(frozen=True)
class NameQueries:
    """What each of C names stands for among the V entries. The masks are 0 or 1."""

    family_masks: Tensor  # [C, V] the things that the name belongs to, with all their kinds
    own_masks: Tensor  # [C, V] the entries of its family that it stands for
    rival_masks: Tensor  # [C, V] the others, or every entry if it has no family
    is_new: Tensor  # [C] 1 for a name outside the vocabulary, ...
    embeddings: Tensor  # [C, d] ... which has its own embedding here

    def select_names(self, indices: Tensor | slice) -> Self:
        return type(self)(**{name: tensor[indices] for name, tensor in vars(self).items()})

    def to(self, device: torch.device) -> Self:
        return type(self)(**{name: tensor.to(device) for name, tensor in vars(self).items()})


def build_queries(names: Sequence[str], vocabulary: ConceptVocabulary, weights: str) -> NameQueries:
    """The SigLIP that `weights` names embeds those of `names` that are outside `vocabulary`."""
    thing_indices = vocabulary.thing_indices
    family_masks, own_masks, rival_masks = np.zeros((3, len(names), len(thing_indices)), bool)
    is_new = np.zeros(len(names), bool)
    embeddings = np.zeros((len(names), vocabulary.embeddings.shape[1]), np.float32)
    encoder_hash = compute_hash(weights, vocabulary.embeddings[0])
    cache = ArrayCache(_get_cache_directory(), _MAX_CACHE_BYTES, [encoder_hash])
    for index, name in enumerate(names):
        if entries := vocabulary.find_entries(name):
            own_masks[index] = np.isin(thing_indices, entries)
            own_masks[index, entries] = True
            family_masks[index] = np.isin(thing_indices, thing_indices[entries])
            rival_masks[index] = family_masks[index] & vocabulary.is_kind & ~own_masks[index]
        else:
            is_new[index] = True
            embeddings[index] = _embed_text(vocabulary.format_prompt(name), weights, cache)
            entries = vocabulary.find_related_entries(name, embeddings[index])
            family_masks[index] = np.isin(thing_indices, thing_indices[entries])
            rival_masks[index] = family_masks[index] if entries else True
    arrays = (family_masks, own_masks, rival_masks, is_new, embeddings)
    return NameQueries(*(torch.from_numpy(array).float() for array in arrays))


def _embed_text(text: str, weights: str, cache: ArrayCache) -> Array:
    """The text encoder is loaded only if `cache` lacks `text`."""
    (namespace,) = cache.namespaces
    embedding = cache.load(namespace, compute_hash(text))
    if embedding is None:
        from zsd.embeddings.siglip_encoder import encode_texts

        (embedding,) = encode_texts([text], weights).astype(np.float32)
        cache.save(namespace, compute_hash(text), embedding)
    return embedding


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "zsd", "names").expanduser()
