"""The region extractor of the cached regime: a frozen backbone and a proposal network."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from zsd.config.regions import FeatureConfig
from zsd.data.image_dataset import LazyImage
from zsd.models.backbone import FeatureMaps, FeatureMapSource, FrozenBackbone, stack_images
from zsd.models.batching import map_in_groups
from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FrozenExtractorConfig
from zsd.models.proposal_network import load_proposal_network
from zsd.models.proposals import ProposalGenerator
from zsd.models.region_extractor import ImageRegions, RegionExtractor, RegionShapes
from zsd.models.region_pooling import pool_context, pool_regions
from zsd.models.roi_pooling import resize_feature_maps
from zsd.models.state_dict import export_state
from zsd.utils.errors import InputError
from zsd.utils.hashing import compute_hash


class FrozenBackboneExtractor(RegionExtractor):
    def __init__(
        self, source: FeatureMapSource, proposal_network: ProposalGenerator, config: FeatureConfig
    ) -> None:
        self.source = source
        self.proposal_network = proposal_network
        self.config = config
        self.compute_device = source.backbone.compute_device
        self.dense_grid_size = source.backbone.proposal_encoder.grid_size

    @cached_property
    def shapes(self) -> RegionShapes:  # type: ignore[override]
        """Computed on demand, since the feature dimension takes a pass of the backbone."""
        return RegionShapes(
            proposal_count=self.proposal_network.proposal_count,
            feature_dim=self.source.backbone.region_feature_dim,
            context_grid_size=self.config.context_grid,
            dense_grid_size=self.dense_grid_size,
        )

    @classmethod
    def load(
        cls, config: FrozenExtractorConfig, network_path: Path, compute_device: ComputeDevice
    ) -> Self:
        proposal_network = load_proposal_network(network_path, compute_device.device)
        backbone = FrozenBackbone(
            config.backbone, compute_device, config.resolution, clamp_layers=True
        )
        if backbone.weights_sha256 != config.backbone_sha256:
            paths = " and ".join(str(encoder.weights_path) for encoder in backbone.encoders)
            raise InputError(f"{paths}: not the weights that this model was trained on")
        return cls(FeatureMapSource(backbone), proposal_network, config.features)

    def extract_regions(
        self, images: Sequence[LazyImage], ground_truth: Sequence[Tensor]
    ) -> list[ImageRegions]:
        examples = list(zip(self.source.get_feature_maps(images), ground_truth, strict=True))
        return map_in_groups(self._extract_batch, examples, lambda item: item[0].get_shapes())

    def compute_hash(self) -> str:
        network = self.proposal_network
        backbone_hash = self.source.backbone.compute_hash()
        return compute_hash(backbone_hash, export_state(network), network.record, self.config)

    def _extract_batch(self, examples: list[tuple[FeatureMaps, Tensor]]) -> list[ImageRegions]:
        device = self.compute_device.device
        batch = stack_images([feature_maps for feature_maps, _ in examples], device)
        with self.compute_device.autocast():
            proposals = self.proposal_network.generate_proposals(batch)
        grid_shape = proposals.dense_predictions.shape[1:3]
        dense_predictions = resize_feature_maps(
            proposals.dense_predictions, (self.dense_grid_size,) * 2, "nearest-exact"
        )
        results = []
        surround_weight = self.source.backbone.config.surround_weight
        for index, (image, ground_truth) in enumerate(examples):
            region_maps = [
                resize_feature_maps(region_map.to(device).float()[None], grid_shape)[0]
                for region_map in image.region_maps
            ]
            boxes = proposals.boxes[index]
            all_boxes = torch.cat([boxes, ground_truth.to(device)])
            features = pool_regions(region_maps, all_boxes, self.config.core, surround_weight)
            regions = ImageRegions(
                boxes=boxes,
                objectness=proposals.objectness[index],
                features=features[: len(boxes)],
                context=pool_context(region_maps, self.config.context_grid),
                dense_predictions=dense_predictions[index],
                ground_truth_features=features[len(boxes) :],
            )
            results.append(regions)
        return results
