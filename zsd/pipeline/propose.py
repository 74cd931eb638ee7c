"""The `propose` stage: train the proposal network that all methods share."""

from zsd.config.project import ProjectConfig
from zsd.engine.distributed import init_process_group, is_main_process
from zsd.engine.feature_map_store import write_feature_maps
from zsd.pipeline.regions import RegionBuilder, sample_images
from zsd.utils.array_store import finalize_cache
from zsd.utils.files import write_record


def train_proposals(config: ProjectConfig) -> None:
    """Store the training images' feature maps, and train the proposal network on them."""
    builder = RegionBuilder(config)
    paths = config.paths
    images = builder.open_images(sample_images(builder.split.train, config.propose.max_images))
    work_directory = paths.work_directory / "maps"
    with init_process_group():
        write_feature_maps(builder.backbone, images, work_directory)
        if not is_main_process():
            return
    source = builder.open_maps(work_directory, images.image_hashes)
    network = builder.train_proposal_network(source, images.annotations, config.proposal_config)
    finalize_cache(work_directory, paths.proposals)
    network.save(paths.proposal_network)
    write_record(paths.feature_map_index, {"images": images.image_hashes})
