"""The `training` job: each method on the region cache that `dvc repro` wrote."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Timing, measure_seconds
from zsd.config.loader import load_project_config
from zsd.engine.cached_training import train_predictor
from zsd.engine.method_settings import resolve_method_config
from zsd.pipeline.train import CachedExperiment


def time_training(temporary_directory: Path) -> Iterator[Timing]:
    """Time one seed of each method with its default settings, excluding opening the cache."""
    config = load_project_config()
    for method in config.methods:
        experiment = CachedExperiment(config, method)
        compute_device = experiment.compute_device
        settings = experiment.plan.build_search_space().default_settings
        train_method = partial(
            train_predictor,
            method,
            resolve_method_config(method, settings, experiment.embeddings.sources),
            experiment.training_data,
            config.train,
            compute_device.device,
            seed=0,
        )
        job = f"train {method} on {config.dataset} (Python {compute_device.description})"
        yield Timing(job, measure_seconds(train_method))
