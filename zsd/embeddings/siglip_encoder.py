"""SigLIP's text encoder, which embeds any phrase in the space of its image features."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from zsd.layers.transformer import SIGLIP_BLOCK, Checkpoint, load_blocks
from zsd.utils.files import Array, read_text
from zsd.utils.hub import resolve_model_directory

DEFAULT_MODEL = "google/siglip-base-patch16-224"


@torch.no_grad()
def encode_texts(texts: Sequence[str], model: str = "") -> Array:
    """Return L2-normalized vectors [len(texts), d]. An empty `model` means `DEFAULT_MODEL`."""
    encoder = _load_encoder(model or DEFAULT_MODEL)
    # Unbatched, so that no vector depends on the other texts.
    vectors = torch.stack([encoder(text) for text in texts])
    return functional.normalize(vectors).double().numpy()


class _TextEncoder(nn.Module):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        checkpoint = Checkpoint(directory, "text_model.", "text_config", "gelu_pytorch_tanh")
        self.token_embeddings = checkpoint.get_parameter("embeddings.token_embedding.weight")
        self.positions = checkpoint.get_parameter("embeddings.position_embedding.weight")
        self.blocks = nn.Sequential(*load_blocks(checkpoint, SIGLIP_BLOCK))
        self.head = nn.Sequential(
            checkpoint.load_norm("final_layer_norm"), checkpoint.load_linear("head")
        )
        # SigLIP was trained on lowercase text, padded to this length. SigLIP 2's tokenizer has its
        # padding token set.
        self.tokenizer = Tokenizer.from_str(read_text(directory / "tokenizer.json"))
        padding = self.tokenizer.padding or {"pad_id": self.tokenizer.token_to_id("</s>")}
        self.tokenizer.enable_truncation(len(self.positions))
        self.tokenizer.enable_padding(length=len(self.positions), pad_id=padding["pad_id"])

    def forward(self, text: str) -> Tensor:
        tokens = self.token_embeddings[self.tokenizer.encode(text.lower()).ids] + self.positions
        return self.head(self.blocks(tokens[None])[0, -1])


@cache
def _load_encoder(model: str) -> _TextEncoder:
    return _TextEncoder(resolve_model_directory(model, ["config.json", "tokenizer.json"]))
