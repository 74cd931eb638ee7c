"""Pre-norm transformer blocks for inference, on memory-mapped Hugging Face checkpoints.

DINOv2 and both SigLIP towers run on these, since importing transformers takes longer than
detecting in an image.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from zsd.utils.errors import InputError
from zsd.utils.hub import WEIGHTS_FILENAME, read_model_json

_GELU_APPROXIMATIONS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


class Linear(nn.Module):
    """Unlike `nn.Linear`, it allocates and initializes no weights of its own."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.bias = nn.Parameter(bias, requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.weight, self.bias)


class Checkpoint:
    """The tensors and settings of one tower, which `directory` may hold beside others."""

    def __init__(self, directory: Path, prefix: str, config_key: str, activation: str) -> None:
        """`prefix` and `config_key` locate the tower among others. `activation` is its default.

        The defaults are those of transformers, which omits default values from a config.
        """
        self._path = directory / WEIGHTS_FILENAME
        try:
            self._file = safe_open(self._path, "pt")
        except SafetensorError as error:
            raise InputError(f"{self._path}: not a safetensors file ({error})") from None
        self._keys = {key.removeprefix(prefix): key for key in self._file.keys()}  # noqa: SIM118
        config = read_model_json(directory, "config.json")
        if not config:
            raise InputError(f"{directory}: has no config.json")
        config = config.get(config_key, config)
        self.layer_count: int = config.get("num_hidden_layers", 12)
        self.head_count: int = config.get("num_attention_heads", 12)
        self.norm_epsilon: float = config.get("layer_norm_eps", 1e-6)
        self.uses_swiglu: bool = config.get("use_swiglu_ffn", False)
        activation = config.get("hidden_act", activation)
        if activation not in _GELU_APPROXIMATIONS:
            raise InputError(f"{directory}: hidden_act is {activation}; only GELU is supported")
        self.gelu_approximation = _GELU_APPROXIMATIONS[activation]

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def get_parameter(self, name: str) -> nn.Parameter:
        if name not in self:
            raise InputError(f"{self._path}: not the weights of this model; it lacks {name}")
        return nn.Parameter(self._file.get_tensor(self._keys[name]).float(), requires_grad=False)

    def load_linear(self, name: str, output_scale: str = "") -> Linear:
        """`output_scale` names a layer scale, which is folded into the weights."""
        weight = self.get_parameter(f"{name}.weight").flatten(1)
        has_bias = f"{name}.bias" in self
        bias = self.get_parameter(f"{name}.bias") if has_bias else weight.new_zeros(len(weight))
        if not output_scale:
            return Linear(weight, bias)
        scale = self.get_parameter(output_scale)
        return Linear(weight * scale[:, None], bias * scale)

    def load_norm(self, name: str) -> nn.LayerNorm:
        weight = self.get_parameter(f"{name}.weight")
        norm = nn.LayerNorm(len(weight), self.norm_epsilon)
        norm.weight = weight
        norm.bias = self.get_parameter(f"{name}.bias")
        return norm

    def load_mlp(self, name: str, output_scale: str = "") -> nn.Sequential:
        if self.uses_swiglu:
            output_layer = self.load_linear(f"{name}.weights_out", output_scale)
            return nn.Sequential(self.load_linear(f"{name}.weights_in"), _SwiGLU(), output_layer)
        return nn.Sequential(
            self.load_linear(f"{name}.fc1"),
            nn.GELU(self.gelu_approximation),
            self.load_linear(f"{name}.fc2", output_scale),
        )


@dataclass(frozen=True)
class BlockNames:
    """The names of a block's modules in a checkpoint, after the block's own `prefix`."""

    prefix: str
    norms: tuple[str, str]
    attention_inputs: tuple[str, str, str]  # the query, key and value projections
    attention_output: str
    layer_scales: tuple[str, str] = ("", "")


DINOV2_BLOCK = BlockNames(
    "encoder.layer",
    ("norm1", "norm2"),
    ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    "attention.output.dense",
    ("layer_scale1.lambda1", "layer_scale2.lambda1"),
)
SIGLIP_BLOCK = BlockNames(
    "encoder.layers",
    ("layer_norm1", "layer_norm2"),
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attn.out_proj",
)


class TransformerBlock(nn.Module):
    def __init__(self, checkpoint: Checkpoint, names: BlockNames, index: int) -> None:
        super().__init__()
        prefix = f"{names.prefix}.{index}."
        attention_scale, mlp_scale = (name and prefix + name for name in names.layer_scales)
        self.head_count = checkpoint.head_count
        self.attention_norm, self.mlp_norm = (
            checkpoint.load_norm(prefix + name) for name in names.norms
        )
        self.attention_inputs = nn.ModuleList(
            checkpoint.load_linear(prefix + name) for name in names.attention_inputs
        )
        self.attention_output = checkpoint.load_linear(
            prefix + names.attention_output, attention_scale
        )
        self.mlp = checkpoint.load_mlp(f"{prefix}mlp", mlp_scale)

    def forward(self, tokens: Tensor) -> Tensor:
        """`tokens` are [B, N, D]. Each attends to all of its sequence."""
        normalized_tokens = self.attention_norm(tokens)
        query, key, value = (
            project(normalized_tokens).unflatten(2, (self.head_count, -1)).transpose(1, 2)
            for project in self.attention_inputs
        )
        attended_values = compute_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.attention_output(attended_values).add_(tokens)
        outputs: Tensor = self.mlp(self.mlp_norm(tokens)).add_(tokens)
        return outputs


def load_blocks(checkpoint: Checkpoint, names: BlockNames) -> nn.ModuleList:
    return nn.ModuleList(
        TransformerBlock(checkpoint, names, index) for index in range(checkpoint.layer_count)
    )


def compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Return unmasked attention over [B, heads, N, d] by the fastest kernel.

    In bf16 on a CPU, per-head matrix products fit in the cache, which beats the fused kernel.
    """
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value)
    outputs = [
        (head_query @ head_key.T).softmax(-1) @ head_value
        for image_heads in zip(query * query.shape[-1] ** -0.5, key, value, strict=True)
        for head_query, head_key, head_value in zip(*image_heads, strict=True)
    ]
    return torch.stack(outputs).view(query.shape)


class _SwiGLU(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        gate, values = features.chunk(2, dim=-1)
        return functional.silu(gate) * values
