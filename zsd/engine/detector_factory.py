"""Building an untrained `ZeroShotRCNN` for a method and a preset."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.end_to_end_data import DetectionDataset
from zsd.methods.shared.method import Config
from zsd.methods.shared.registry import get_method_class
from zsd.models.device import ComputeDevice
from zsd.models.extractor_config import FasterRCNNConfig, HeadRequirements
from zsd.models.faster_rcnn import FasterRCNN
from zsd.models.predictor import ZeroShotPredictor
from zsd.models.zero_shot_rcnn import ZeroShotRCNN
from zsd.utils.hub import WEIGHTS_FILENAME, resolve_model_directory

_FEATURE_MEAN_IMAGE_COUNT = 32


def build_detector(
    method_name: str,
    config: Config,
    dataset: DetectionDataset,
    unseen: Sequence[str],
    embeddings: ClassEmbeddings,
    compute_device: ComputeDevice,
    seed: int,
) -> ZeroShotRCNN:
    """Build the detector of `dataset.preset`, with a pretrained backbone."""
    method_class = get_method_class(method_name)
    stage_count = len(method_class.cascade)
    seen = dataset.images.annotations.classes

    def create_predictor(feature_dim: int) -> ZeroShotPredictor:
        feature_mean = torch.zeros(feature_dim, device=compute_device.device)
        return ZeroShotPredictor.create(
            method_name,
            config,
            embeddings,
            feature_mean,
            seen,
            unseen,
            stage_count=stage_count,
            map_channels=dataset.preset.map_channels,
        )

    # The network and the method each need a dimension of the other, so probe a minimal method.
    probe = create_predictor(feature_dim=stage_count).method
    background_vector = probe.background_vector()
    requirements = HeadRequirements(
        cascade_iou_thresholds=list(method_class.cascade),
        uses_context=method_class.uses_context,
        background_vector_dim=0 if background_vector is None else len(background_vector),
        fuses_context=probe.fuses_context(),
    )
    weights_path = resolve_model_directory(dataset.preset.weights) / WEIGHTS_FILENAME
    torch.manual_seed(seed)
    network_config = FasterRCNNConfig(dataset.preset, requirements)
    network = FasterRCNN(network_config, weights_path, compute_device)
    predictor = create_predictor(network.feature_dim)
    predictor.feature_mean.copy_(_estimate_feature_mean(network, dataset))
    return ZeroShotRCNN(network, predictor)


@torch.no_grad()
def _estimate_feature_mean(network: FasterRCNN, dataset: DetectionDataset) -> Tensor:
    """Average the untrained features of some ground-truth boxes. Methods expect centered input."""
    features = []
    for index in np.random.default_rng(0).permutation(len(dataset))[:_FEATURE_MEAN_IMAGE_COUNT]:
        example = dataset[int(index), 0]
        boxes = example.boxes.to(network.compute_device.device)
        features.append(network.run_roi_heads(network([example.image]), boxes[None]).features[0])
    return torch.cat(features).mean(dim=0)
