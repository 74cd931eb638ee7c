"""The files of a stored model. This module does not import torch."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from zsd.config.training import PostprocessConfig
from zsd.embeddings.source_names import is_text_encoder
from zsd.utils.errors import InputError
from zsd.utils.files import read_record, write_record
from zsd.utils.hub import list_local_model_files
from zsd.utils.schema import parse_config

METADATA_FILENAME = "model.json"
VECTORS_FILENAME = "vectors.safetensors"
NETWORK_FILENAME = "network.safetensors"
_PRETRAINED_PREFIX = "./pretrained/"


def get_predictor_path(model_directory: Path, seed_index: int = 0) -> Path:
    return model_directory / f"seed{seed_index}.safetensors"


@dataclass(frozen=True)
class ModelMetadata:
    method: str
    regime: str
    track: str
    dataset: str
    seen_classes: list[str]
    extractor: dict[str, Any]  # a record from `extractor_config.py`; `regime` says which
    postprocessing: PostprocessConfig
    min_score: float  # the default of `zsd detect --min-score`
    vector_sources: dict[str, str]  # by embedding type
    provenance: dict[str, Any]

    def save(self, model_directory: Path) -> None:
        """Write model.json. Pretrained weights from a local directory are copied beside it."""
        copies: dict[str, str] = {}

        def copy_local_weights(weights: str) -> str:
            files = list_local_model_files(weights)
            if files and weights not in copies:
                copies[weights] = f"{_PRETRAINED_PREFIX}{len(copies) + 1}"
                (model_directory / copies[weights]).mkdir(parents=True, exist_ok=True)
                for file in files:
                    shutil.copyfile(file, model_directory / copies[weights] / file.name)
            return copies.get(weights, weights)

        portable = self._map_weights(copy_local_weights)
        record = {
            "method": self.method,
            "regime": self.regime,
            "track": self.track,
            "dataset": self.dataset,
            "seen": self.seen_classes,
            "regions": portable.extractor,
            "detection": asdict(self.postprocessing),
            "min_score": self.min_score,
            "sources": portable.vector_sources,
            "provenance": self.provenance,
        }
        write_record(model_directory / METADATA_FILENAME, record)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        path = model_directory / METADATA_FILENAME
        if not path.is_file():
            raise InputError(f"{model_directory}: not a model directory: it has no {path.name}")
        record = read_record(path)
        try:
            values = {
                "method": record["method"],
                "regime": record["regime"],
                "track": record["track"],
                "dataset": record["dataset"],
                "seen_classes": record["seen"],
                "extractor": record["regions"],
                "postprocessing": record["detection"],
                "min_score": record["min_score"],
                "vector_sources": record["sources"],
                "provenance": record["provenance"],
            }
        except KeyError as error:
            raise InputError(f"{path}: the key {error} is missing") from None

        def resolve_copied_weights(weights: str) -> str:
            is_copy = weights.startswith(_PRETRAINED_PREFIX)
            return str(model_directory / weights) if is_copy else weights

        return parse_config(cls, values, str(path))._map_weights(resolve_copied_weights)

    def _map_weights(self, transform: Callable[[str], str]) -> Self:
        """Apply `transform` to the name of each pretrained backbone and text encoder."""

        def map_record(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            return {
                key: transform(value) if key == "weights" else map_record(value)
                for key, value in record.items()
            }

        def map_source(source: str) -> str:
            encoder, _, weights = source.partition(":")
            if weights and is_text_encoder(source):
                return f"{encoder}:{transform(weights)}"
            return source

        vector_sources = {name: map_source(source) for name, source in self.vector_sources.items()}
        return replace(self, extractor=map_record(self.extractor), vector_sources=vector_sources)
