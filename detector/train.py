"""The `train` stage: train the scorer, choose the threshold, and write the model directory."""

import shutil
from functools import partial
from importlib.metadata import version
from typing import Any

import torch

from detector.config import (
    MODEL_DIRECTORY,
    NETWORK_PATH,
    VOCABULARY_PATH,
    read_backbone_config,
    read_params,
    read_section,
)
from detector.data import load_annotations
from detector.metrics import ScoredImages, find_min_score
from detector.regions import RegionsConfig, iterate_regions
from detector.scorer_training import ScorerConfig, TrainingSource, train_scorer
from zsd import __version__
from zsd.config.training import PostprocessConfig
from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.embeddings.name_queries import build_queries
from zsd.evaluation.metrics import round_metrics
from zsd.models.device import select_device
from zsd.models.model_directory import NETWORK_FILENAME
from zsd.models.open_vocabulary_directory import (
    SCORER_FILENAME,
    VOCABULARY_FILENAME,
    OpenVocabularyMetadata,
)
from zsd.utils.errors import run_command


def build_model() -> None:
    params = read_params()
    config = read_section("scorer", ScorerConfig)
    backbone = read_backbone_config()
    vocabulary = ConceptVocabulary.load(VOCABULARY_PATH)
    sources = {
        name: TrainingSource(
            annotations,
            build_queries(annotations.classes, vocabulary, backbone.weights),
            partial(iterate_regions, name),
        )
        for name, annotations in load_annotations("train").items()
    }
    torch.manual_seed(params["seed"])
    scorer, outputs = train_scorer(list(sources.values()), vocabulary, config)

    postprocessing = PostprocessConfig(nms=config.nms)
    validation = {
        name: ScoredImages(source.annotations, boxes, scores, postprocessing)
        for (name, source), (boxes, scores) in zip(sources.items(), outputs, strict=True)
    }
    min_score = round(find_min_score(list(validation.values()), config.absent_fraction), 3)
    metadata = OpenVocabularyMetadata(
        backbone=backbone,
        proposal_count=read_section("regions", RegionsConfig).per_image,
        postprocessing=postprocessing,
        min_score=min_score,
        provenance=_build_provenance(validation, min_score),
    )
    metadata.save(MODEL_DIRECTORY)
    scorer.save(MODEL_DIRECTORY / SCORER_FILENAME)
    shutil.copyfile(NETWORK_PATH, MODEL_DIRECTORY / NETWORK_FILENAME)
    shutil.copyfile(VOCABULARY_PATH, MODEL_DIRECTORY / VOCABULARY_FILENAME)


def _build_provenance(validation: dict[str, ScoredImages], min_score: float) -> dict[str, Any]:
    params = read_params()
    return {
        "command": "dvc repro detector/dvc.yaml",
        "params": {name: value for name, value in params.items() if name != "probes"},
        "training_sets": {
            name: {
                "images": annotations.image_count,
                "boxes": annotations.box_count,
                "sha256": annotations.compute_content_hash(),
            }
            for name, annotations in load_annotations("train").items()
        },
        "cross_validation": {
            name: round_metrics(images.compute_map() | images.compute_operating_point(min_score))
            for name, images in validation.items()
        },
        "hardware": select_device().description,
        "versions": {"zsd": __version__, "torch": version("torch")},
    }


if __name__ == "__main__":
    run_command(build_model)
