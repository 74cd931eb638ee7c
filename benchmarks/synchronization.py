"""Counting the points at which the host waits for the device."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_VALUE_DEPENDENT_OPERATORS = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2", "nms")


def count_synchronizations(function: Callable[[], object], device: torch.device) -> int:
    """Call `function`, and count its synchronizations and blocking copies as CUDA reports them.

    On another device, count the operators whose result the host must read. That omits copies.
    """
    if device.type != "cuda":
        with _HostReadCounter() as counter:
            function()
        return counter.read_count
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            function()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(item.message) for item in caught_warnings)


class _HostReadCounter(TorchDispatchMode):
    read_count = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        has_mask_index = name == "index" and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if name in _VALUE_DEPENDENT_OPERATORS or has_mask_index:
            self.read_count += 1
        return func(*args, **(kwargs or {}))
