"""The feature maps of the training images on disk, which the proposal networks train on.

Their shapes follow each image's aspect ratio, so they are stored flat, beside their shapes.
"""

import math
import warnings
from pathlib import Path

import torch
from torch import Tensor

from zsd.data.image_dataset import ImageDataset
from zsd.engine.cache_writer import write_image_arrays
from zsd.models.backbone import FeatureMaps, FrozenBackbone
from zsd.utils.array_store import open_array


def write_feature_maps(backbone: FrozenBackbone, dataset: ImageDataset, directory: Path) -> None:
    """Write the arrays that `open_feature_maps` reads."""
    level_count = len(backbone.proposal_encoder.proposal_layers)
    region_map_count = len(backbone.region_encoder.region_layers)
    layout = {
        "pixels": ("u1", (None,)),
        "maps": ("f2", (None,)),
        # The shapes of the pixels, of each proposal map and of each region map, ...
        "shapes": ("i4", (len(dataset), 1 + level_count + region_map_count, 3)),
        # ... and the index of each region map, which is not stored again if it is a proposal map.
        "region_indices": ("i4", (len(dataset), region_map_count)),
    }

    def compute_batch(indices: range) -> list[dict[str, Tensor]]:
        return list(map(_flatten_maps, backbone([dataset.load_image(index) for index in indices])))

    batch_size = backbone.compute_device.inference_batch_size
    write_image_arrays(
        dataset, directory, layout, batch_size, backbone.compute_hash(), compute_batch
    )


def open_feature_maps(directory: Path) -> list[FeatureMaps]:
    """Return each image's feature maps, as views of memory-mapped files."""
    pixels = _open_tensor(directory / "pixels.npy")
    maps = _open_tensor(directory / "maps.npy")
    all_shapes = open_array(directory / "shapes.npy").tolist()
    all_region_indices = open_array(directory / "region_indices.npy").tolist()
    results = []
    for (pixel_shape, *shapes), region_indices in zip(all_shapes, all_region_indices, strict=True):
        level_count = len(shapes) - len(region_indices)
        stored_shapes = shapes[:level_count] + [
            shape
            for index, shape in zip(region_indices, shapes[level_count:], strict=True)
            if index >= level_count
        ]
        (image_pixels,), pixels = _take_tensors(pixels, [pixel_shape])
        image_maps, maps = _take_tensors(maps, stored_shapes)
        region_maps = [image_maps[index] for index in region_indices]
        results.append(FeatureMaps(image_pixels, image_maps[:level_count], region_maps))
    return results


def _open_tensor(path: Path) -> Tensor:
    # A writable mapping would be charged to the memory limit, and torch has no read-only tensors.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(open_array(path))


def _flatten_maps(image: FeatureMaps) -> dict[str, Tensor]:
    all_maps = [*image.proposal_maps, *image.region_maps]
    maps_by_id = {id(feature_map): feature_map for feature_map in all_maps}
    stored_ids = list(maps_by_id)
    return {
        "pixels": image.pixels,
        "maps": torch.cat([feature_map.flatten() for feature_map in maps_by_id.values()]).cpu(),
        "shapes": torch.tensor([tensor.shape for tensor in (image.pixels, *all_maps)]),
        "region_indices": torch.tensor([stored_ids.index(id(item)) for item in image.region_maps]),
    }


def _take_tensors(values: Tensor, shapes: list[list[int]]) -> tuple[list[Tensor], Tensor]:
    """Return views with `shapes` of the first of `values`, and the remaining values."""
    sizes = list(map(math.prod, shapes))
    *parts, remainder = values.split([*sizes, len(values) - sum(sizes)])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)], remainder
