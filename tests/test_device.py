"""Selecting the device and its precision."""

import pytest
import torch

from zsd import InputError
from zsd.models.device import select_device


@pytest.fixture(autouse=True)
def hide_accelerators(monkeypatch):
    monkeypatch.delenv("ZSD_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


@pytest.mark.parametrize(
    ("capability", "expected"),
    [((8, 0), "cuda bfloat16"), ((7, 5), "cuda float16"), ((6, 1), "cuda float32")],
)
def test_cuda_uses_native_16_bit_type(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= (8, 0))
    compute_device = select_device()
    assert compute_device.description == expected
    assert compute_device.create_gradient_scaler().is_enabled() == (expected == "cuda float16")


def test_mps_runs_networks_but_not_closed_forms(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert select_device().description == "mps float32"
    assert select_device().method_device.type == "cpu"


@pytest.mark.parametrize(("variable", "value"), [("ZSD_DEVICE", "cpu"), ("WORLD_SIZE", "2")])
def test_cpu_replaces_mps_on_request_and_for_several_processes(monkeypatch, variable, value):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setenv(variable, value)
    assert select_device().device.type == "cpu"


def test_unavailable_device_is_rejected(monkeypatch):
    monkeypatch.setenv("ZSD_DEVICE", "cuda")
    with pytest.raises(InputError, match="ZSD_DEVICE is 'cuda'; the available devices are cpu"):
        select_device()
