"""The `regions` stage: store the regions of the training images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import torch
from torch import Tensor

from detector.config import (
    BUILD_DIRECTORY,
    NETWORK_PATH,
    REGIONS_DIRECTORY,
    enable_project_cache,
    read_backbone_config,
    read_section,
)
from detector.data import load_annotations, open_images
from zsd.data.image_dataset import ImageDataset
from zsd.engine.cache_writer import write_image_arrays
from zsd.models.backbone import FrozenBackbone
from zsd.models.device import select_device
from zsd.models.open_vocabulary_regions import OpenVocabularyRegions, extract_regions
from zsd.models.proposal_network import load_proposal_network
from zsd.utils.array_store import finalize_cache, open_array
from zsd.utils.errors import run_command
from zsd.utils.hashing import compute_hash, hash_file


@dataclass(frozen=True)
class RegionsConfig:
    per_image: int


def write_regions() -> None:
    compute_device = select_device()
    backbone = FrozenBackbone(read_backbone_config(), compute_device)
    enable_project_cache(backbone)
    network = load_proposal_network(NETWORK_PATH, compute_device.device)
    network.proposal_count = read_section("regions", RegionsConfig).per_image
    model_hash = compute_hash(backbone.compute_hash(), hash_file(NETWORK_PATH))
    work_directory = BUILD_DIRECTORY / "work" / "regions"

    def compute_regions(images: ImageDataset, indices: Sequence[int]) -> list[dict[str, Tensor]]:
        batch = extract_regions(backbone, network, list(map(images.load_image, indices)))
        return [vars(regions) for regions in batch]

    for source, annotations in load_annotations("train").items():
        images = open_images(annotations)
        compute_batch = partial(compute_regions, images)
        with torch.inference_mode():
            (example,) = compute_batch([0])
        layout = {
            name: ("f2" if name == "embedding_map" else "f4", (len(images), *tensor.shape))
            for name, tensor in example.items()
        }
        batch_size = compute_device.inference_batch_size
        write_image_arrays(images, work_directory, layout, batch_size, model_hash, compute_batch)
        finalize_cache(work_directory, REGIONS_DIRECTORY / source)


def iterate_regions(source: str) -> Iterator[OpenVocabularyRegions]:
    paths = [REGIONS_DIRECTORY / source / f"{f.name}.npy" for f in fields(OpenVocabularyRegions)]
    for arrays in zip(*map(open_array, paths), strict=True):
        yield OpenVocabularyRegions(*(torch.tensor(array).float() for array in arrays))


if __name__ == "__main__":
    run_command(write_regions)
