"""Training, storing and running the predictors of one method on a region cache."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zsd import __version__
from zsd.config.methods import MethodPlan, Settings
from zsd.config.paths import ArtifactPaths
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cached_training import CachedTrainingData, UnlabeledImages, train_predictor
from zsd.engine.inference import TestSetInference
from zsd.engine.method_settings import resolve_method_config
from zsd.engine.region_cache import RegionCache
from zsd.models.device import select_device
from zsd.models.model_directory import (
    NETWORK_FILENAME,
    VECTORS_FILENAME,
    ModelMetadata,
    get_predictor_path,
)
from zsd.models.predictor import ZeroShotPredictor
from zsd.structures.split import Split

_DEFAULT_MIN_SCORE = 0.05


@dataclass(frozen=True)
class StoredExtractor:
    """What a model directory stores about the extractor that made the cache."""

    regime: str
    track: str
    config_record: dict[str, Any]
    network_path: Path


class Experiment:
    """`cache_directory` holds a region cache for each subset of the split, from either regime."""

    def __init__(self, plan: MethodPlan, paths: ArtifactPaths, cache_directory: Path) -> None:
        self.plan = plan
        self.paths = paths
        self.cache_directory = cache_directory
        self.compute_device = select_device()
        self.split = Split.load(paths.split)
        self.embeddings = ClassEmbeddings.load(paths.class_embeddings)

    @cached_property
    def training_data(self) -> CachedTrainingData:
        return CachedTrainingData(
            cache=self._open_cache("train"),
            image_indices=np.arange(self.split.train.image_count),
            seen=self.split.seen,
            unseen=self.split.unseen,
            embeddings=self.embeddings,
            extra_cache=self._open_cache("extra"),
            unlabeled=self.open_unlabeled_images(),
        )

    @cached_property
    def inference(self) -> TestSetInference:
        cache = self._open_cache("test")
        return TestSetInference(self.split, cache, self.embeddings, self.plan.evaluate)

    def open_unlabeled_images(self) -> UnlabeledImages | None:
        """Return None if the regime caches no regions of unlabeled images."""
        return None

    def train_predictor(self, settings: Settings, seed: int) -> ZeroShotPredictor:
        plan = self.plan
        config = resolve_method_config(plan.method, settings, self.embeddings.sources)
        device = self.compute_device.method_device
        return train_predictor(plan.method, config, self.training_data, plan.train, device, seed)

    def save_model(
        self,
        directory: Path,
        predictors: Sequence[ZeroShotPredictor],
        extractor: StoredExtractor,
        min_score: float | None = None,
    ) -> None:
        """Write a model directory that `zsd detect` can run, with a predictor for each seed."""
        for seed_index, predictor in enumerate(predictors):
            predictor.save(get_predictor_path(directory, seed_index))
        shutil.copyfile(extractor.network_path, directory / NETWORK_FILENAME)
        embedding_types = self.embeddings.resolve_types(predictors[0].method.config.vectors)
        embeddings = self.embeddings.select_types(embedding_types)
        embeddings.save(directory / VECTORS_FILENAME)
        provenance = {
            "unseen": self.split.unseen,
            "seed": self.plan.seeds[0],
            "training_images": self.split.train.image_count,
            "training_set_sha256": self.split.train.compute_content_hash(),
            "hardware": self.compute_device.description,
            "versions": {"zsd": __version__, "torch": torch.__version__.partition("+")[0]},
        }
        metadata = ModelMetadata(
            method=self.plan.method,
            regime=extractor.regime,
            track=extractor.track,
            dataset=self.paths.dataset,
            seen_classes=self.split.seen,
            extractor=extractor.config_record,
            postprocessing=self.plan.evaluate,
            min_score=_DEFAULT_MIN_SCORE if min_score is None else min_score,
            vector_sources=embeddings.sources,
            provenance=provenance,
        )
        metadata.save(directory)

    def _open_cache(self, subset: str) -> RegionCache:
        return RegionCache(self.cache_directory / subset, self.split.subsets[subset])
