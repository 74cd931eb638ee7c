"""Converting a module's state to and from the keys of stored format 1.

A module whose attribute differs from its stored key declares
`stored_names = {"attribute": "stored key"}`, so that renaming an attribute breaks no stored model.
The attribute may be a dotted path.
"""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from zsd.utils.errors import InputError
from zsd.utils.files import Array

_MAX_CAUSE_LENGTH = 240


def export_state(module: nn.Module) -> dict[str, Array]:
    return {
        _get_stored_key(module, key): tensor.cpu().numpy()
        for key, tensor in module.state_dict().items()
    }


def import_state(module: nn.Module, arrays: Mapping[str, Array], path: Path) -> None:
    """Load `arrays`, which `export_state` made and `path` held, into `module`."""
    keys = {_get_stored_key(module, key): key for key in module.state_dict()}
    state = {keys.get(name, name): torch.from_numpy(array) for name, array in arrays.items()}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"{path}: the weights do not fit the model: {error}") from None


def load_weights_file(module: nn.Module, path: Path, architecture: str) -> None:
    """Load the pretrained weights at `path`, which must have exactly the tensors of `module`."""
    try:
        module.load_state_dict(load_file(path))
    except (RuntimeError, SafetensorError) as error:
        cause = textwrap.shorten(str(error), _MAX_CAUSE_LENGTH)
        raise InputError(f"{path}: not the weights of a {architecture}: {cause}") from None


def _get_stored_key(module: nn.Module, key: str) -> str:
    attribute, _, remainder = key.partition(".")
    stored_name = attribute
    for path, name in getattr(module, "stored_names", {}).items():
        if f"{key}.".startswith(f"{path}."):
            attribute = path
            stored_name = name
            remainder = key[len(path) + 1 :]
    if not remainder:
        return stored_name
    return f"{stored_name}.{_get_stored_key(module.get_submodule(attribute), remainder)}"
