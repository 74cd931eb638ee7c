"""A sentence encoder, which embeds any class name or description."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from zsd.utils.files import Array
from zsd.utils.hub import resolve_model_directory

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKEN_COUNT = 28


def encode_texts(texts: Sequence[str], model: str = "") -> Array:
    """Return mean-pooled, L2-normalized vectors [len(texts), d].

    An empty `model` means `DEFAULT_MODEL`.
    """
    pooled_states = torch.stack([_compute_hidden_states(text, model).mean(dim=0) for text in texts])
    return functional.normalize(pooled_states).double().numpy()


def encode_tokens(texts: Sequence[str], model: str = "") -> Array:
    """Return a vector per token, [len(texts), _MAX_TOKEN_COUNT, d], truncated or zero-padded."""
    sequences = []
    for text in texts:
        states = _compute_hidden_states(text, model)[1:-1]  # without [CLS] and [SEP]
        states = states[:_MAX_TOKEN_COUNT]
        sequences.append(functional.pad(states, (0, 0, 0, _MAX_TOKEN_COUNT - len(states))))
    return torch.stack(sequences).numpy()


@torch.no_grad()
def _compute_hidden_states(text: str, model: str) -> Tensor:
    """Return [tokens, d]. Texts are not batched, so that no vector depends on the other texts."""
    tokenizer, encoder = _load_encoder(model or DEFAULT_MODEL)
    inputs = tokenizer(text, return_tensors="pt", truncation=True)
    return encoder(**inputs).last_hidden_state[0]


@cache
def _load_encoder(model: str) -> tuple[Any, Any]:
    transformers.logging.disable_progress_bar()
    directory = resolve_model_directory(model, ["config.json", "tokenizer.json"])
    encoder = transformers.AutoModel.from_pretrained(directory, use_safetensors=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    return tokenizer, encoder.eval()
