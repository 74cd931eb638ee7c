"""torchvision's compiled operators. Importing its Python package would take over a second."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zsd.layers.roi_align import SAMPLING_RATIO, build_image_indices, pool_bins


def apply_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Equals `torchvision.ops.nms`."""
    return _load_operators().nms(boxes.float(), scores.float(), iou_threshold)


def apply_roi_align(maps: Tensor, boxes: Tensor, bin_count: int) -> Tensor:
    """Equals the aligned `torchvision.ops.roi_align` of `maps` [B, D, H, W], `boxes` [B, R, 4]."""
    image_indices = build_image_indices(boxes)
    boxes = boxes.flatten(0, 1)
    if maps.is_cpu:  # where torchvision's kernel is not vectorized
        height, width = maps.shape[2:]
        vectors = maps.movedim(1, 3).flatten(0, 2)
        map_sizes = torch.tensor([width, height]).expand(len(boxes), 2)
        first_indices = image_indices * height * width
        return pool_bins(vectors, first_indices, map_sizes, boxes - 0.5, bin_count).movedim(3, 1)
    if maps.requires_grad:
        import_module("torchvision")  # registers the backward pass
    rois = torch.cat([image_indices[:, None], boxes], dim=1)
    return _load_operators().roi_align(maps, rois, 1.0, bin_count, bin_count, SAMPLING_RATIO, True)


@cache
def _load_operators() -> Any:
    spec = find_spec("torchvision")
    assert spec is not None and spec.origin is not None
    for path in Path(spec.origin).parent.glob("_C*.so"):
        torch.ops.load_library(str(path))
    if not hasattr(torch.ops.torchvision, "nms"):  # the library has another name, as on Windows
        import_module("torchvision")
    return torch.ops.torchvision
