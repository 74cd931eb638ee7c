"""Resumable passes over a dataset's images that write arrays, such as its regions, to disk."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import zsd.data.images
import zsd.engine
import zsd.models
from zsd.data.image_dataset import ImageDataset
from zsd.engine.distributed import is_main_process, map_across_processes
from zsd.engine.parallel import map_on_cores
from zsd.models.box_ops import match_boxes, split_boxes_by_image
from zsd.models.region_extractor import RegionExtractor
from zsd.utils.array_store import ArrayLayout, write_arrays
from zsd.utils.files import Array
from zsd.utils.hashing import compute_hash, hash_source_code


def write_region_cache(
    extractor: RegionExtractor, dataset: ImageDataset, directory: Path, use_ground_truth: bool
) -> None:
    """Write the arrays that `RegionCache` reads.

    With `use_ground_truth`, also pool the ground-truth boxes and match the proposals to them.
    Without it, as for test images, the extractor is given no box.
    """
    shapes = extractor.shapes
    image_count = len(dataset)
    proposal_shape = (image_count, shapes.proposal_count)
    context_size = shapes.context_grid_size
    dense_size = shapes.dense_grid_size
    layout = {
        "boxes": ("f4", (*proposal_shape, 4)),
        "objectness": ("f4", proposal_shape),
        "features": ("f2", (*proposal_shape, shapes.feature_dim)),
        "context": ("f2", (image_count, context_size, context_size, shapes.feature_dim)),
        "dense_predictions": ("f2", (image_count, dense_size, dense_size, 5)),
    }
    ground_truth: Sequence[Tensor] = [torch.zeros(0, 4)] * image_count
    if use_ground_truth:
        ground_truth = split_boxes_by_image(dataset.annotations)
        layout |= {
            "max_iou": ("f4", proposal_shape),
            "matched_indices": ("i4", proposal_shape),
            "ground_truth_features": ("f2", (dataset.annotations.box_count, shapes.feature_dim)),
        }

    def compute_batch(indices: range) -> list[dict[str, Tensor]]:
        batch_ground_truth = [ground_truth[index] for index in indices]
        results = extractor.extract_regions(dataset.get_images(indices), batch_ground_truth)
        batch = []
        for regions, boxes in zip(results, batch_ground_truth, strict=True):
            arrays = dict(vars(regions))
            if use_ground_truth:
                max_iou, matched_indices = match_boxes(regions.boxes.cpu(), boxes)
                arrays |= {"max_iou": max_iou, "matched_indices": matched_indices}
            batch.append(arrays)
        return batch

    batch_size = extractor.compute_device.inference_batch_size
    model_hash = extractor.compute_hash()
    write_image_arrays(dataset, directory, layout, batch_size, model_hash, compute_batch)


def write_image_arrays(
    dataset: ImageDataset,
    directory: Path,
    layout: ArrayLayout,
    batch_size: int,
    model_hash: str,
    compute_batch: Callable[[range], Sequence[Mapping[str, Tensor]]],
) -> None:
    """Append the tensors of `compute_batch(image indices)` to the arrays in `layout`.

    Batches run on every core of every process. An interrupted pass resumes if `model_hash`, the
    dataset and the code are unchanged.
    """
    batch_count = math.ceil(len(dataset) / batch_size)

    def compute_arrays(batch_index: int) -> dict[str, Array]:
        start = batch_index * batch_size
        results = compute_batch(range(start, min(start + batch_size, len(dataset))))
        return {
            name: torch.cat([result[name].flatten() for result in results]).cpu().numpy()
            for name in layout
        }

    def generate_batches(first_batch_index: int) -> Iterator[dict[str, Array]]:
        compute_shard = partial(map_on_cores, compute_arrays)
        return map_across_processes(compute_shard, first_batch_index, batch_count)

    if not is_main_process():
        list(generate_batches(0))
        return
    code_hash = hash_source_code(zsd.models, zsd.engine, zsd.data.images)
    resume_key = compute_hash(
        model_hash, dataset.compute_content_hash(), layout, batch_size, code_hash, torch.__version__
    )
    write_arrays(directory, resume_key, layout, batch_count, generate_batches)
