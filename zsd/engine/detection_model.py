"""The interface of the models that `zsd.Detector` runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from PIL import Image
from torch import Tensor

from zsd.config.training import PostprocessConfig
from zsd.models.device import ComputeDevice
from zsd.structures.class_names import canonicalize_name

ImagePredictor = Callable[[Sequence[Image.Image]], tuple[Tensor, Tensor]]
"""Maps B images to normalized xyxy boxes [B, K, 4] and scores [B, K, C]. It is thread-safe."""


class DetectionModel(ABC):
    compute_device: ComputeDevice
    postprocessing: PostprocessConfig
    min_score: float  # the default of `zsd detect --min-score`

    def identify_class(self, name: str) -> str:
        """Return a key that is equal for the spellings of one class."""
        return canonicalize_name(name)

    @abstractmethod
    def create_predictor(self, names: list[str]) -> ImagePredictor:
        """Return a predictor for `names`, which are C distinct classes."""
