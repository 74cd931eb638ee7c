"""The DINOv2 and SigLIP encoders, which run no block past the last requested layer."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.layers.transformer import (
    DINOV2_BLOCK,
    SIGLIP_BLOCK,
    BlockNames,
    Checkpoint,
    Linear,
    load_blocks,
)
from zsd.models.encoders import ImageEncoder, normalize_features


class _ViTEncoder(ImageEncoder):
    is_hierarchical = False

    def __init__(
        self, checkpoint: Checkpoint, names: BlockNames, patch_projection: str, positions: Tensor
    ) -> None:
        """`positions` [n * n, D] are the position embeddings of a square grid."""
        super().__init__()
        self.layer_count = checkpoint.layer_count
        self.stride = checkpoint.get_parameter(f"{patch_projection}.weight").shape[-1]
        self.patch_projection = checkpoint.load_linear(patch_projection)
        self.blocks = load_blocks(checkpoint, names)
        self._positions = positions.T.unflatten(1, (math.isqrt(len(positions)), -1))
        self._positions_by_shape: dict[tuple[int, ...], Tensor] = {}

    def embed_patches(self, pixels: Tensor) -> Tensor:
        """Return [B, h * w, D] the tokens of `pixels` [B, 3, H, W], with their positions."""
        patches = pixels.unfold(2, self.stride, self.stride).unfold(3, self.stride, self.stride)
        tokens: Tensor = self.patch_projection(patches.movedim(1, 3).flatten(3))
        shape = tokens.shape[1:3]
        if shape not in self._positions_by_shape:
            positions = functional.interpolate(self._positions[None], shape, mode="bicubic")
            self._positions_by_shape[shape] = positions.movedim(1, 3).to(tokens).contiguous()
        return (tokens + self._positions_by_shape[shape]).flatten(1, 2)

    def run_blocks(self, tokens: Tensor, layers: Sequence[int]) -> Iterator[tuple[int, Tensor]]:
        """Yield each of `layers` with its output."""
        for layer, block in enumerate(self.blocks[: layers[-1]], start=1):
            tokens = block(tokens)
            if layer in layers:
                yield layer, tokens


class Dinov2Encoder(_ViTEncoder):
    def __init__(self, directory: Path) -> None:
        checkpoint = Checkpoint(directory, "dinov2.", "", "gelu")
        (positions,) = checkpoint.get_parameter("embeddings.position_embeddings")
        patch_projection = "embeddings.patch_embeddings.projection"
        super().__init__(checkpoint, DINOV2_BLOCK, patch_projection, positions[1:])
        class_token = checkpoint.get_parameter("embeddings.cls_token") + positions[0]
        self.class_token = nn.Parameter(class_token, requires_grad=False)
        self.norm = checkpoint.load_norm("layernorm")

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        class_tokens = self.class_token.expand(len(pixels), -1, -1)
        embeddings = torch.cat([class_tokens, self.embed_patches(pixels)], dim=1)
        feature_maps = []
        for layer, tokens in self.run_blocks(embeddings, layers):
            normalize = self.norm if layer == self.layer_count else normalize_features
            patch_tokens = normalize(tokens[:, 1:])
            feature_maps.append(patch_tokens.unflatten(1, (pixels.shape[2] // self.stride, -1)))
        return feature_maps


class SiglipEncoder(_ViTEncoder):
    """Passes each token alone through the pooling head, into the text embedding space."""

    pixel_mean = (0.5, 0.5, 0.5)
    pixel_std = (0.5, 0.5, 0.5)

    def __init__(self, directory: Path) -> None:
        checkpoint = Checkpoint(directory, "vision_model.", "vision_config", "gelu_pytorch_tanh")
        positions = checkpoint.get_parameter("embeddings.position_embedding.weight")
        super().__init__(checkpoint, SIGLIP_BLOCK, "embeddings.patch_embedding", positions)
        _, _, value_weight = checkpoint.get_parameter("head.attention.in_proj_weight").chunk(3)
        _, _, value_bias = checkpoint.get_parameter("head.attention.in_proj_bias").chunk(3)
        # Attention over a single token reduces to its value and output projections.
        self.head_attention = nn.Sequential(
            checkpoint.load_norm("post_layernorm"),
            Linear(value_weight, value_bias),
            checkpoint.load_linear("head.attention.out_proj"),
        )
        self.head_mlp = nn.Sequential(
            checkpoint.load_norm("head.layernorm"), checkpoint.load_mlp("head.mlp")
        )

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        feature_maps = []
        for _, tokens in self.run_blocks(self.embed_patches(pixels), layers):
            values = self.head_attention(tokens)
            embeddings = values + self.head_mlp(values)
            feature_maps.append(embeddings.unflatten(1, (pixels.shape[2] // self.stride, -1)))
        return feature_maps
