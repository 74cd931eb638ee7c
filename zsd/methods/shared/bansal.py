"""The config and background vector of the three models of Bansal et al. (ECCV 2018)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from zsd.methods.shared.method import Config
from zsd.utils.schema import POSITIVE


@dataclass(frozen=True)
class BansalConfig(Config):
    margin: Annotated[float, POSITIVE] = 1.0  # of the ranking loss


def append_static_background(class_vectors: Tensor) -> Tensor:
    """Append the fixed background vector (1, 0, ..., 0) to `class_vectors` [C, d]."""
    background_vector = torch.eye(1, class_vectors.shape[1], device=class_vectors.device)
    return torch.cat([class_vectors, background_vector])
