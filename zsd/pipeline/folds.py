"""The `folds` stage: cache each fold's validation regions, from its own proposal network."""

import logging
from collections.abc import Sequence

import numpy as np

from zsd.config.project import ProjectConfig
from zsd.data.folds import build_folds, describe_missing_folds
from zsd.structures.split import Fold, Split
from zsd.utils.array_store import finalize_cache
from zsd.utils.files import write_record

logger = logging.getLogger(__name__)

# A fold's proposals serve model selection only, so their cost need not grow with the dataset.
_MAX_NETWORK_IMAGE_COUNT = 2000


def cache_folds(config: ProjectConfig) -> None:
    split = Split.load(config.paths.split)
    folds = build_folds(split.train, config.fold_config, len(split.unseen))
    warning = describe_missing_folds(len(folds), config.fold_config.count)
    if warning:
        logger.warning("%s has %d seen classes. %s", config.dataset, len(split.seen), warning)
    ablation = _cache_fold_regions(config, folds) if folds else []
    write_record(config.paths.proposal_ablation, {"rows": ablation})


def _cache_fold_regions(config: ProjectConfig, folds: Sequence[Fold]) -> list[dict[str, object]]:
    """Return the ablation of the proposal steps, on objects that the networks never saw."""
    import torch  # not needed without folds

    from zsd.engine.cache_writer import write_region_cache
    from zsd.engine.proposal_ablation import compute_best_ious, summarize_recalls
    from zsd.models.frozen_extractor import FrozenBackboneExtractor
    from zsd.pipeline.regions import RegionBuilder, sample_images

    builder = RegionBuilder(config)
    source = builder.open_stored_maps()
    train = builder.split.train
    proposal_config = config.propose.limit_epochs(config.fold_config.epochs)
    best_ious = []
    for index, fold in enumerate(folds):
        is_training_image = np.isin(np.arange(train.image_count), fold.train_indices)
        stored_images = builder.select_stored_images(source, train.select_images(is_training_image))
        annotations = sample_images(stored_images, _MAX_NETWORK_IMAGE_COUNT)
        network = builder.train_proposal_network(source, annotations, proposal_config)
        extractor = FrozenBackboneExtractor(source, network, config.features)
        directory = config.paths.get_fold(index)
        work_directory = config.paths.work_directory / directory.name
        images = builder.open_images(fold.validation)
        write_region_cache(extractor, images, work_directory, use_ground_truth=False)
        finalize_cache(work_directory, directory)
        fold.save(directory)

        objects = fold.validation.drop_ignored_boxes().select_classes(fold.held_out)
        objects = objects.select_images(objects.find_images_with(fold.held_out))
        if objects.image_count > 0:
            best_ious.append(compute_best_ious(source, network, builder.open_images(objects)))
    return summarize_recalls(torch.cat(best_ious)) if best_ious else []
