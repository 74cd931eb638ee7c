"""Running an encoder on uint8 images, in the precision and memory format of a device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zsd.models.device import ComputeDevice
from zsd.models.encoders import ImageEncoder
from zsd.utils.files import Array


class PreprocessingEncoder(nn.Module):
    """With `optimize=False`, `encoder` runs as its library builds it, for the benchmarks."""

    def __init__(
        self, encoder: ImageEncoder, compute_device: ComputeDevice, optimize: bool
    ) -> None:
        super().__init__()
        device = compute_device.device
        self.compute_device = compute_device
        self.pixel_mean = torch.tensor(encoder.pixel_mean, device=device) * 255
        self.pixel_std = torch.tensor(encoder.pixel_std, device=device) * 255
        self.memory_format = torch.channels_last if optimize else torch.contiguous_format
        encoder.eval().requires_grad_(False)
        if optimize:
            encoder.optimize_for_inference(compute_device)
        self.encoder = encoder.to(device, compute_device.dtype).to(memory_format=self.memory_format)

    def forward(self, images: Array, layers: Sequence[int]) -> list[Tensor]:
        """Return the fp16 feature maps [B, h, w, D] of `layers`, for `images` [B, H, W, 3]."""
        pixels = torch.from_numpy(images).to(self.compute_device.device)
        pixels = ((pixels - self.pixel_mean) / self.pixel_std).permute(0, 3, 1, 2)
        pixels = pixels.to(self.compute_device.dtype, memory_format=self.memory_format)
        return [feature_map.half().contiguous() for feature_map in self.encoder(pixels, layers)]
