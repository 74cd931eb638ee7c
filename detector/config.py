"""The sections of detector/params.yaml, and the paths of the pipeline's outputs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zsd.config.dataset import AnnotationSource
from zsd.config.loader import load_project_config, read_yaml
from zsd.config.regions import BackboneConfig
from zsd.models.backbone import FrozenBackbone
from zsd.utils.schema import parse_config

PARAMS_PATH = Path("detector/params.yaml")
BUILD_DIRECTORY = Path("build/detector")
DATA_DIRECTORY = BUILD_DIRECTORY / "data"
MANIFEST_PATH = DATA_DIRECTORY / "manifest.json"
NETWORK_PATH = BUILD_DIRECTORY / "network.safetensors"
REGIONS_DIRECTORY = BUILD_DIRECTORY / "regions"
VOCABULARY_PATH = BUILD_DIRECTORY / "vocabulary.safetensors"
MODEL_DIRECTORY = BUILD_DIRECTORY / "model"


@dataclass(frozen=True)
class DataConfig:
    archives: list[str]  # entries under `download` in the project's params.yaml
    train: dict[str, Any]  # an `AnnotationSource` by name
    test: dict[str, Any]

    def parse_sources(self, subset: str) -> dict[str, AnnotationSource]:
        """`subset` is "train" or "test"."""
        return {
            name: parse_config(AnnotationSource, values, f"{PARAMS_PATH}: data.{subset}.{name}")
            for name, values in getattr(self, subset).items()
        }


def read_params() -> dict[str, Any]:
    return read_yaml(PARAMS_PATH)


def read_section[T](name: str, config_type: type[T]) -> T:
    return parse_config(config_type, read_params()[name], f"{PARAMS_PATH}: {name}")


def read_backbone_config() -> BackboneConfig:
    return read_section("backbone", BackboneConfig)


def enable_project_cache(backbone: FrozenBackbone) -> None:
    """Share the benchmark's feature map cache."""
    config = load_project_config()
    backbone.enable_cache(config.paths.feature_map_cache, config.cache.max_bytes)
