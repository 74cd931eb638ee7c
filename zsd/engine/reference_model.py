"""Running the reference detector, OWL-ViT, on any images and class names."""

from functools import partial

from zsd.config.training import PostprocessConfig
from zsd.engine.detection_model import DetectionModel, ImagePredictor
from zsd.models.device import ComputeDevice
from zsd.models.owlvit import OwlViT

WEIGHTS = "google/owlvit-base-patch32"
_PROMPT = "a photo of a"


class ReferenceModel(DetectionModel):
    postprocessing = PostprocessConfig()
    min_score = 0.1

    def __init__(self, compute_device: ComputeDevice) -> None:
        self.compute_device = compute_device
        self._network = OwlViT(WEIGHTS, compute_device)

    def create_predictor(self, names: list[str]) -> ImagePredictor:
        return partial(self._network, queries=self._network.embed_names(names, _PROMPT))
