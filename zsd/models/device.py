"""Selecting the device and precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from zsd.utils.errors import InputError


@dataclass(frozen=True)
class ComputeDevice:
    device: torch.device
    dtype: torch.dtype  # of the backbone and the proposal network

    @property
    def inference_batch_size(self) -> int:
        """Images per backbone call. On a CPU, a larger batch overflows the core's cache."""
        if self.device.type != "cpu":
            return 16
        return 2 if self.dtype == torch.bfloat16 else 1

    @property
    def method_device(self) -> torch.device:
        """Where a method runs on extracted regions. Closed forms need float64, which MPS lacks."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    @property
    def training_memory_format(self) -> torch.memory_format:
        """In fp32 on a CPU, channels-last slows a convolution's backward pass by half."""
        if self.device.type == "cpu" and self.dtype == torch.float32:
            return torch.contiguous_format
        return torch.channels_last

    @property
    def description(self) -> str:
        return f"{self.device.type} {str(self.dtype).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.dtype == torch.float16 else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.dtype != torch.float32)

    def create_gradient_scaler(self) -> torch.amp.GradScaler:
        """Return a scaler that is enabled only in fp16, where small gradients underflow."""
        return torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)


def select_device() -> ComputeDevice:
    """Use CUDA, MPS or the CPU, whichever is available first, or the one that $ZSD_DEVICE names.

    A 16-bit type is used only where it is native: emulation is slower than fp32.
    """
    device_type = _select_device_type()
    if device_type == "mps":
        return ComputeDevice(torch.device("mps"), torch.float32)
    if device_type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        has_bf16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
        return ComputeDevice(torch.device("cpu"), torch.bfloat16 if has_bf16 else torch.float32)
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))  # set by torchrun
    torch.cuda.set_device(device)
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return ComputeDevice(device, torch.bfloat16)
    has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
    return ComputeDevice(device, torch.float16 if has_tensor_cores else torch.float32)


def _select_device_type() -> str:
    is_distributed = int(os.environ.get("WORLD_SIZE", 1)) > 1  # MPS has no collective operations
    availability = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available() and not is_distributed,
        "cpu": True,
    }
    available_types = [name for name, is_available in availability.items() if is_available]
    device_type = os.environ.get("ZSD_DEVICE") or available_types[0]
    if device_type not in available_types:
        raise InputError(
            f"ZSD_DEVICE is {device_type!r}; the available devices are {', '.join(available_types)}"
        )
    return device_type


@contextmanager
def use_onednn_matmul() -> Iterator[None]:
    """Run fp32 matrix products in oneDNN, which is twice as fast as MKL on AMD's AVX-512 CPUs.

    Permitting bf16 is torch's only switch for that. oneDNN uses the permission only with AMX, so
    without AMX the products keep fp32 precision.
    """
    capabilities = torch.cpu.get_capabilities()
    matmul_backend = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    previous_precision = matmul_backend.fp32_precision
    if capabilities.get("avx512_bf16") and not capabilities.get("amx_bf16"):
        matmul_backend.fp32_precision = "bf16"
    try:
        yield
    finally:
        matmul_backend.fp32_precision = previous_precision
