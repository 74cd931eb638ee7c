"""The interface of a pretrained image encoder, and what its implementations share."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from zsd.models.device import ComputeDevice

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class ImageEncoder(nn.Module):
    """Maps pixels [B, 3, H, W] to the feature maps [B, h, w, D] of some of its layers."""

    layer_count: int  # of blocks, or of stages if `is_hierarchical`
    is_hierarchical: bool
    stride: int  # of the last layer; an input's sides are multiples of it
    accepts_rectangles = True
    pixel_mean: Sequence[float] = IMAGENET_MEAN
    pixel_std: Sequence[float] = IMAGENET_STD

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """`layers` count from 1, in ascending order."""
        raise NotImplementedError

    def set_image_size(self, image_size: int) -> None:
        """Adapt an architecture that only accepts one square size to `image_size`."""

    def optimize_for_inference(self, compute_device: ComputeDevice) -> None:
        """Speed up inference, with the same output."""


def normalize_features(features: Tensor) -> Tensor:
    """Apply a layer norm without parameters, for layers that the model's own norm does not fit."""
    return functional.layer_norm(features, features.shape[-1:])
