"""Running a model directory: a region extractor and a method."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor

from zsd.data.image_dataset import LazyImage
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.embeddings.vocabulary import ModelVocabulary
from zsd.engine.detection_model import DetectionModel, ImagePredictor
from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FasterRCNNConfig, FrozenExtractorConfig
from zsd.models.frozen_extractor import FrozenBackboneExtractor
from zsd.models.model_directory import (
    METADATA_FILENAME,
    NETWORK_FILENAME,
    VECTORS_FILENAME,
    ModelMetadata,
    get_predictor_path,
)
from zsd.models.predictor import ZeroShotPredictor
from zsd.models.region_extractor import RegionExtractor
from zsd.structures.class_names import canonicalize_name


class StoredModel(DetectionModel):
    def __init__(
        self,
        directory: Path,
        vectors: str | Mapping[str, str] | None,
        compute_device: ComputeDevice,
    ) -> None:
        metadata = ModelMetadata.load(directory)
        self.compute_device = compute_device
        self.postprocessing = metadata.postprocessing
        self.min_score = metadata.min_score
        seen_classes = metadata.seen_classes
        self._seen_indices = {name: index for index, name in enumerate(seen_classes)}
        self._seen_by_key = {canonicalize_name(name): name for name in reversed(seen_classes)}
        self._predictor = ZeroShotPredictor.load(
            get_predictor_path(directory), seen_classes, compute_device.method_device
        )
        embeddings = ClassEmbeddings.load(directory / VECTORS_FILENAME)
        sources = metadata.vector_sources
        self._vocabulary = ModelVocabulary(embeddings, sources, seen_classes, vectors)
        self._extractor = _load_extractor(metadata, directory, compute_device)

    def identify_class(self, name: str) -> str:
        """The key of a seen class is its stored name."""
        key = canonicalize_name(name)
        return name if name in self._seen_indices else self._seen_by_key.get(key, key)

    def create_predictor(self, names: list[str]) -> ImagePredictor:
        seen_indices = [self._seen_indices.get(self.identify_class(name), -1) for name in names]
        vectors = self._vocabulary.get_vectors(names)
        candidates = self._predictor.prepare_candidates(vectors, seen_indices)

        def predict_boxes_and_scores(images: Sequence[Image.Image]) -> tuple[Tensor, Tensor]:
            regions = self._extractor.extract_proposals(list(map(LazyImage.from_image, images)))
            return self._predictor.forward(regions, candidates)

        return predict_boxes_and_scores


def _load_extractor(
    metadata: ModelMetadata, directory: Path, compute_device: ComputeDevice
) -> RegionExtractor:
    error_context = str(directory / METADATA_FILENAME)
    network_path = directory / NETWORK_FILENAME
    if metadata.regime == "cached":
        frozen_config = FrozenExtractorConfig.from_record(metadata.extractor, error_context)
        return FrozenBackboneExtractor.load(frozen_config, network_path, compute_device)

    from zsd.models.faster_rcnn_extractor import FasterRCNNExtractor  # a slow import

    config = FasterRCNNConfig.from_record(metadata.extractor, error_context)
    return FasterRCNNExtractor.load(config, network_path, compute_device)
