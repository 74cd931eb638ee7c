"""The `features` stage: cache the regions that all methods share."""

from zsd.config.project import ProjectConfig
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.distributed import init_process_group, is_main_process
from zsd.models.extractor_config import FrozenExtractorConfig
from zsd.models.frozen_extractor import FrozenBackboneExtractor
from zsd.models.proposal_network import load_proposal_network
from zsd.pipeline.regions import RegionBuilder
from zsd.structures.annotations import Annotations
from zsd.utils.array_store import finalize_cache
from zsd.utils.files import write_record
from zsd.utils.hashing import hash_file


@init_process_group()
def cache_features(config: ProjectConfig) -> None:
    """Cache the proposals, region features and context of every image of the split."""
    builder = RegionBuilder(config)
    paths = config.paths
    backbone = builder.backbone
    network = load_proposal_network(paths.proposal_network, backbone.compute_device.device)
    extractor = FrozenBackboneExtractor(builder.open_stored_maps(), network, config.features)
    unlabeled = Annotations.load(paths.unlabeled_images)
    subsets = builder.split.subsets | {paths.unlabeled_features.name: unlabeled}
    for name, annotations in subsets.items():
        images = builder.open_images(annotations)
        directory = paths.work_directory / name
        write_region_cache(
            extractor, images, directory, use_ground_truth=name in ("train", "extra")
        )
    if not is_main_process():
        return
    for name in subsets:
        finalize_cache(paths.work_directory / name, paths.features / name)
    network.save(paths.extractor_network)
    extractor_config = FrozenExtractorConfig(
        backbone.config, backbone.weights_sha256, config.dataset_config.resolution, config.features
    )
    provenance = {
        "backbone_sha256": backbone.weights_sha256,
        "proposal_network_sha256": hash_file(paths.proposal_network),
        "image_size": backbone.region_encoder.image_size,
        "hardware": backbone.compute_device.description,
    }
    record = {"extractor": extractor_config.to_record(), "provenance": provenance}
    write_record(paths.extractor_record, record)
