"""The interface of the proposal networks of the cached regime. Boxes are normalized xyxy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zsd.models.backbone import ProposalInputs
from zsd.models.state_dict import export_state
from zsd.utils.files import save_arrays


@dataclass(frozen=True)
class Proposals:
    """The K proposals of each of B images, padded with objectness 0."""

    boxes: Tensor  # [B, K, 4]
    objectness: Tensor  # [B, K]
    dense_predictions: Tensor  # [B, H, W, 5] the box and score of each coarse spatial location


class ProposalGenerator(nn.Module):
    def __init__(self, record: dict[str, Any]) -> None:
        """`record` is what the network's file stores beside its weights."""
        super().__init__()
        self.record = record
        self.proposal_count: int = record["config"]["per_image"]  # K

    def generate_proposals(self, batch: ProposalInputs) -> Proposals:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        save_arrays(path, export_state(self), self.record)


def compute_location_centers(height: int, width: int, device: torch.device) -> Tensor:
    """Return [height * width, 2] the x and y of each spatial location, in row-major order."""
    y = (torch.arange(height, device=device) + 0.5) / height
    x = (torch.arange(width, device=device) + 0.5) / width
    return torch.cartesian_prod(y, x).flip(-1)
