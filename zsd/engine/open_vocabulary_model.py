"""Running the default detector, or another model that detector/dvc.yaml has built."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.embeddings.name_queries import build_queries
from zsd.engine.detection_model import DetectionModel, ImagePredictor
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import ComputeDevice
from zsd.models.model_directory import NETWORK_FILENAME
from zsd.models.name_scorer import NameScorer
from zsd.models.open_vocabulary_directory import (
    SCORER_FILENAME,
    VOCABULARY_FILENAME,
    OpenVocabularyMetadata,
)
from zsd.models.open_vocabulary_regions import extract_regions
from zsd.models.proposal_network import load_proposal_network


class OpenVocabularyModel(DetectionModel):
    def __init__(self, directory: Path, compute_device: ComputeDevice) -> None:
        metadata = OpenVocabularyMetadata.load(directory)
        device = compute_device.device
        self.compute_device = compute_device
        self.postprocessing = metadata.postprocessing
        self.min_score = metadata.min_score
        self.backbone = FrozenBackbone(metadata.backbone, compute_device)
        self._network = load_proposal_network(directory / NETWORK_FILENAME, device)
        self._network.proposal_count = metadata.proposal_count
        self._vocabulary = ConceptVocabulary.load(directory / VOCABULARY_FILENAME)
        entry_embeddings = torch.from_numpy(self._vocabulary.embeddings)
        self._scorer = NameScorer.load(directory / SCORER_FILENAME, entry_embeddings).to(device)

    def create_predictor(self, names: list[str]) -> ImagePredictor:
        queries = build_queries(names, self._vocabulary, self.backbone.config.weights)
        queries = queries.to(self.compute_device.device)

        def predict_boxes_and_scores(images: Sequence[Image.Image]) -> tuple[Tensor, Tensor]:
            batch = extract_regions(self.backbone, self._network, images)
            scores = [self._scorer(regions, queries) for regions in batch]
            return torch.stack([regions.boxes for regions in batch]), torch.stack(scores)

        return predict_boxes_and_scores
