"""The `end_to_end` stage. In the cached regime it does nothing, and does not import torch."""

from zsd.config.project import ProjectConfig
from zsd.config.stage_runner import create_empty_outputs


def train_end_to_end(config: ProjectConfig) -> None:
    if config.regime == "cached":
        create_empty_outputs(config.paths.end_to_end_detector.directory)
        return

    from zsd.engine.detector_training import train_and_cache_detector

    train_and_cache_detector(config)
