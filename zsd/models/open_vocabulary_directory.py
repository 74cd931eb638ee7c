"""The files of a model that detector/dvc.yaml builds. This module does not import torch."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from zsd.config.regions import BackboneConfig
from zsd.config.training import PostprocessConfig
from zsd.utils.files import read_record, write_record
from zsd.utils.schema import parse_config

METADATA_FILENAME = "open_vocabulary.json"
SCORER_FILENAME = "scorer.safetensors"
VOCABULARY_FILENAME = "vocabulary.safetensors"


@dataclass(frozen=True)
class OpenVocabularyMetadata:
    backbone: BackboneConfig
    proposal_count: int
    postprocessing: PostprocessConfig
    min_score: float  # the default of `zsd detect --min-score`
    provenance: dict[str, Any]

    def save(self, model_directory: Path) -> None:
        write_record(model_directory / METADATA_FILENAME, asdict(self))

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        path = model_directory / METADATA_FILENAME
        return parse_config(cls, read_record(path), str(path))


def is_open_vocabulary_model(directory: Path) -> bool:
    return (directory / METADATA_FILENAME).is_file()
