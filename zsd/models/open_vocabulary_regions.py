"""The default detector's regions: DINOv2 proposes boxes, and SigLIP embeds every location."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from zsd.methods.shared.layers import l2_normalize
from zsd.models.backbone import FeatureMaps, FrozenBackbone, stack_images
from zsd.models.batching import map_in_groups
from zsd.models.proposals import ProposalGenerator
from zsd.models.region_pooling import pool_regions

_SURROUND_WEIGHT = 0.25


@dataclass(frozen=True)
class OpenVocabularyRegions:
    """The K proposals of one image."""

    boxes: Tensor  # [K, 4] normalized xyxy
    objectness: Tensor  # [K] 0 for padding
    locator_features: Tensor  # [K, D] the mean of the locator's last feature map in each box
    embedding_map: Tensor  # [H, W, d] in the text embedding space

    @cached_property
    def embeddings(self) -> Tensor:
        """[K, d] each box's unit embedding."""
        return l2_normalize(pool_regions([self.embedding_map], self.boxes, 1.0, _SURROUND_WEIGHT))


def extract_regions(
    backbone: FrozenBackbone, network: ProposalGenerator, images: Sequence[Image.Image]
) -> list[OpenVocabularyRegions]:
    device = backbone.compute_device.device

    def extract_batch(batch: list[FeatureMaps]) -> list[OpenVocabularyRegions]:
        inputs = stack_images(batch, device)
        with backbone.compute_device.autocast():
            proposals = network.generate_proposals(inputs)
        locator_maps: Tensor = inputs.proposal_maps[-1].to(torch.float32)
        return [
            OpenVocabularyRegions(
                boxes=proposals.boxes[index],
                objectness=proposals.objectness[index],
                locator_features=pool_regions([locator_maps[index]], proposals.boxes[index], 1, 0),
                embedding_map=feature_maps.region_maps[-1].to(device).float(),
            )
            for index, feature_maps in enumerate(batch)
        ]

    return map_in_groups(extract_batch, backbone(images), FeatureMaps.get_shapes)
