"""The `reference` section of params.yaml."""

from dataclasses import dataclass
from typing import Literal

from zsd.config.regions import Track


@dataclass(frozen=True)
class ReferenceConfig:
    """An OWL-ViT, which was trained on boxes of the unseen classes and is ranked separately."""

    weights: str  # a hub name or a directory
    prompt: str  # precedes each class name
    tracks: list[Track]  # the tracks whose leaderboards show it
    settings: list[Literal["zsd", "zsd_mixed", "gzsd"]] | None = None  # default: every setting
