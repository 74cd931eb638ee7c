"""The `propose` stage: train the proposal network on the boxes of every class."""

import shutil

from detector.config import (
    BUILD_DIRECTORY,
    NETWORK_PATH,
    enable_project_cache,
    read_backbone_config,
    read_params,
    read_section,
)
from detector.data import load_annotations, open_images
from zsd.config.regions import BackboneConfig, ProposalConfig
from zsd.engine.feature_map_store import open_feature_maps, write_feature_maps
from zsd.engine.proposal_training import train_proposal_network
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import select_device
from zsd.structures.annotations import concatenate_annotations
from zsd.utils.errors import run_command


def train_proposals() -> None:
    annotations = concatenate_annotations(list(load_annotations("train").values()))
    annotations = annotations.select_boxes(~annotations.is_crowd)
    config = read_backbone_config()
    compute_device = select_device()
    locator = FrozenBackbone(
        BackboneConfig(**vars(config.locator), track=config.track), compute_device
    )
    enable_project_cache(locator)
    maps_directory = BUILD_DIRECTORY / "maps"
    write_feature_maps(locator, open_images(annotations), maps_directory)
    network = train_proposal_network(
        open_feature_maps(maps_directory),
        annotations,
        read_section("propose", ProposalConfig),
        compute_device,
        read_params()["seed"],
    )
    network.save(NETWORK_PATH)
    shutil.rmtree(maps_directory)


if __name__ == "__main__":
    run_command(train_proposals)
