"""Training a method on cached regions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from zsd.config.training import TrainConfig
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.optimization import minimize_losses
from zsd.engine.region_cache import RegionCache
from zsd.engine.region_sampler import LabeledBatch, RegionSampler
from zsd.methods.shared.method import Config
from zsd.methods.shared.regions import Regions
from zsd.methods.shared.registry import get_method_class
from zsd.models.device import use_onednn_matmul
from zsd.models.postprocessing import split_into_batches
from zsd.models.predictor import ZeroShotPredictor
from zsd.utils.errors import InputError
from zsd.utils.files import Array

_PROPOSAL_BATCH_SIZE = 16  # images
_MAX_LABELED_SAMPLE_SIZE = 1000  # images


@dataclass(frozen=True)
class UnlabeledImages:
    """Images of which a method gets the proposals alone."""

    cache: RegionCache
    image_indices: Array  # into `cache`


@dataclass(frozen=True)
class CachedTrainingData:
    """The training set, or one fold of it."""

    cache: RegionCache
    image_indices: Array  # into `cache`
    seen: Sequence[str]
    unseen: Sequence[str]
    embeddings: ClassEmbeddings
    extra_cache: RegionCache  # ground-truth boxes of classes outside the benchmark
    unlabeled: UnlabeledImages | None = None  # None in the end-to-end regime


@use_onednn_matmul()
def train_predictor(
    method_name: str,
    config: Config,
    data: CachedTrainingData,
    train_config: TrainConfig,
    device: torch.device,
    seed: int,
) -> ZeroShotPredictor:
    torch.manual_seed(seed)
    sampler = RegionSampler(data.cache, data.image_indices, data.seen)
    extra_classes = _select_extra_classes(method_name, config, data)
    feature_mean = _compute_mean_of_class_means(sampler).to(device)
    predictor = ZeroShotPredictor.create(
        method_name, config, data.embeddings, feature_mean, data.seen, data.unseen, extra_classes
    )
    method = predictor.method
    with torch.no_grad():
        method.prepare(_NormalizedGroundTruth(sampler, predictor))
    if config.steps > 0:
        _run_training_steps(predictor, data, sampler, extra_classes, train_config, seed)
    predictor.eval()
    if method.uses_unlabeled_images(config):
        _fit_unlabeled(predictor, data)
    return predictor


def _run_training_steps(
    predictor: ZeroShotPredictor,
    data: CachedTrainingData,
    sampler: RegionSampler,
    extra_classes: list[str],
    train_config: TrainConfig,
    seed: int,
) -> None:
    method = predictor.method
    config = method.config
    device = predictor.feature_mean.device
    epoch_step_count = train_config.epochs * len(data.image_indices) / train_config.images
    step_count = max(config.steps, math.ceil(epoch_step_count))
    generator = np.random.default_rng(seed)
    batches = sampler.sample_batches(train_config, method.background_iou_range, generator)
    if extra_classes:
        extra_batches = _sample_extra_batches(data, extra_classes, train_config, generator)
        batches = map(_concatenate_batches, batches, extra_batches)

    def compute_loss(step: int) -> Tensor:
        regions, labels = next(batches)
        method.training_progress = step / step_count
        return method.loss(predictor.normalize_regions(regions), labels.to(device))

    losses = map(compute_loss, range(step_count))
    name = predictor.method_name
    minimize_losses(
        method, losses, step_count, config.lr, config.weight_decay, name, method.adam_betas
    )


@torch.no_grad()
def _fit_unlabeled(predictor: ZeroShotPredictor, data: CachedTrainingData) -> None:
    if data.unlabeled is None:
        raise InputError(f"{predictor.method_name}: unlabeled images need regime=cached")
    if len(data.unlabeled.image_indices) == 0:
        return

    def iterate_proposals(cache: RegionCache, image_indices: Array) -> Iterator[Regions]:
        for indices in split_into_batches(image_indices, _PROPOSAL_BATCH_SIZE):
            yield predictor.normalize_regions(cache.get_proposals(indices))

    stride = math.ceil(len(data.image_indices) / _MAX_LABELED_SAMPLE_SIZE)
    predictor.method.fit_unlabeled(
        iterate_proposals(data.unlabeled.cache, data.unlabeled.image_indices),
        iterate_proposals(data.cache, data.image_indices[::stride]),
    )


@dataclass(frozen=True)
class _NormalizedGroundTruth:
    """Every ground-truth box as input for the method. It can be iterated more than once."""

    sampler: RegionSampler
    predictor: ZeroShotPredictor

    def __iter__(self) -> Iterator[LabeledBatch]:
        device = self.predictor.feature_mean.device
        for regions, labels in self.sampler.iterate_ground_truth():
            yield self.predictor.normalize_regions(regions), labels.to(device)


def _compute_mean_of_class_means(sampler: RegionSampler) -> Tensor:
    class_count = sampler.background_label
    feature_sums = torch.zeros(class_count, sampler.cache.feature_dim)
    box_counts = torch.zeros(class_count)
    for regions, labels in sampler.iterate_ground_truth():
        feature_sums.index_add_(0, labels, regions.features.float())
        box_counts += labels.bincount(minlength=class_count)
    return (feature_sums / box_counts[:, None])[box_counts > 0].mean(dim=0)


def _select_extra_classes(method_name: str, config: Config, data: CachedTrainingData) -> list[str]:
    """Return the extra classes that have vectors, if the method uses extra classes."""
    if not get_method_class(method_name).uses_extra_classes:
        return []
    embedding_types = data.embeddings.resolve_types(config.vectors)
    return data.embeddings.filter_known(data.extra_cache.annotations.classes, embedding_types)


def _sample_extra_batches(
    data: CachedTrainingData,
    extra_classes: list[str],
    train_config: TrainConfig,
    generator: np.random.Generator,
) -> Iterator[LabeledBatch]:
    """Yield ground-truth boxes of `extra_classes`, whose labels follow the background label."""
    image_indices = np.flatnonzero(data.extra_cache.annotations.find_images_with(extra_classes))
    sampler = RegionSampler(data.extra_cache, image_indices, extra_classes)
    ground_truth_only = replace(train_config, foreground=0, background=0)
    for regions, labels in sampler.sample_batches(ground_truth_only, (0, 0), generator):
        yield regions, labels + len(data.seen) + 1


def _concatenate_batches(*batches: LabeledBatch) -> LabeledBatch:
    regions = Regions.concatenate([regions for regions, _ in batches])
    return regions, torch.cat([labels for _, labels in batches])
