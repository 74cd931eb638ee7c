"""Latent assignment of background (Bansal et al., ECCV 2018)."""

import copy
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn

from zsd.methods.shared.bansal import BansalConfig
from zsd.methods.shared.layers import compute_ranking_loss, cosine, near_zero_linear
from zsd.methods.shared.method import Method, Regions
from zsd.methods.shared.spaces import BACKGROUND_IOU_RANGE
from zsd.utils.schema import POSITIVE


@dataclass(frozen=True)
class LABConfig(BansalConfig):
    rounds: Annotated[int, POSITIVE] = 5  # of pseudo-labeling, after the foreground-only round


class LatentBackground(Method[LABConfig]):
    """A max-margin projection that pseudo-labels each background region with an outside word.

    Round 0 trains on foreground only. Each later round takes its pseudo-labels from a frozen copy
    of the projection at the end of the previous round.
    """

    background_iou_range = BACKGROUND_IOU_RANGE
    uses_outside_words = True
    stored_names: ClassVar[dict[str, str]] = {"pseudo_labeler": "labeller", "round_index": "round"}

    def build(self) -> None:
        self.project = near_zero_linear(self.task.feature_width, self.task.vector_width)
        self.pseudo_labeler = copy.deepcopy(self.project).requires_grad_(False)
        # A buffer, so that training checkpoints hold it. Saved models do not.
        self.round_index = nn.Buffer(torch.tensor(0), persistent=False)

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        self._update_round()
        task = self.task
        features = regions.features
        is_foreground = labels < self.background
        if self.round_index > 0 and len(task.outside) > 0:
            word_indices = cosine(self.pseudo_labeler(features), task.outside).argmax(dim=1)
            labels = torch.where(is_foreground, labels, len(task.seen) + word_indices)
            label_vectors = torch.cat([task.seen, task.outside])
        else:
            features = features[is_foreground]
            labels = labels[is_foreground]
            label_vectors = task.seen
        similarity = cosine(self.project(features), label_vectors)
        return compute_ranking_loss(similarity, labels, self.config.margin)

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        return self.compete(cosine(self.project(regions.features), class_vectors))

    def _update_round(self) -> None:
        """Copy the projection to `pseudo_labeler` when `training_progress` enters a new round."""
        round_index = int(self.training_progress * (self.config.rounds + 1))
        if round_index != self.round_index:
            self.round_index.fill_(round_index)
            self.pseudo_labeler.load_state_dict(self.project.state_dict())
