"""What the `propose`, `features` and `folds` stages share."""

from pathlib import Path

import numpy as np

from zsd.config.project import ProjectConfig
from zsd.config.regions import ProposalConfig
from zsd.data.image_dataset import ImageDataset
from zsd.data.manifest import Manifest
from zsd.engine.feature_map_store import open_feature_maps
from zsd.engine.proposal_training import train_proposal_network
from zsd.models.backbone import FeatureMapSource, FrozenBackbone
from zsd.models.device import select_device
from zsd.models.proposal_network import ProposalNetwork
from zsd.structures.annotations import Annotations
from zsd.structures.split import Split
from zsd.utils.files import read_record


class RegionBuilder:
    """The backbone, the images and the stored feature maps of the selected dataset."""

    def __init__(self, config: ProjectConfig) -> None:
        self.config = config
        self.paths = config.paths
        self.split = Split.load(self.paths.split)
        self.manifest = Manifest.load(self.paths.manifest)
        resolution = config.dataset_config.resolution
        self.backbone = FrozenBackbone(config.backbone_config, select_device(), resolution)
        self.backbone.enable_cache(self.paths.feature_map_cache, config.cache.max_bytes)

    def open_images(self, annotations: Annotations) -> ImageDataset:
        return ImageDataset.from_manifest(annotations, self.manifest, self.config.data_directory)

    def open_stored_maps(self) -> FeatureMapSource:
        """Return a source with the feature maps that the `propose` stage stored."""
        image_hashes = read_record(self.paths.feature_map_index)["images"]
        return self.open_maps(self.paths.proposals, image_hashes)

    def open_maps(self, directory: Path, image_hashes: list[str]) -> FeatureMapSource:
        feature_maps = open_feature_maps(directory)
        return FeatureMapSource(self.backbone, dict(zip(image_hashes, feature_maps, strict=True)))

    def select_stored_images(
        self, source: FeatureMapSource, annotations: Annotations
    ) -> Annotations:
        """Return the images of `annotations` whose feature maps `source` has stored."""
        image_hashes = self.manifest.get_image_hashes(annotations)
        is_stored = np.array([image_hash in source.stored_maps for image_hash in image_hashes])
        return annotations.select_images(is_stored)

    def train_proposal_network(
        self, source: FeatureMapSource, annotations: Annotations, config: ProposalConfig
    ) -> ProposalNetwork:
        """`source` must have stored feature maps for every image of `annotations`."""
        annotations = annotations.select_boxes(~annotations.is_crowd)
        feature_maps = [
            source.stored_maps[image_hash]
            for image_hash in self.manifest.get_image_hashes(annotations)
        ]
        return train_proposal_network(
            feature_maps, annotations, config, self.backbone.compute_device, self.config.seed
        )


def sample_images(annotations: Annotations, max_image_count: int) -> Annotations:
    """Return a fixed random sample of at most `max_image_count` images, in their order."""
    ranks = np.random.default_rng(0).permutation(annotations.image_count)
    return annotations.select_images(ranks < max_image_count)
