"""The `caching` job: from JPEG files to cached regions, on generated images and random weights."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model

from benchmarks.step_inputs import generate_images
from benchmarks.timing import Timing, measure_seconds
from zsd.config.loader import load_project_config
from zsd.config.project import ProjectConfig
from zsd.config.regions import BackboneConfig
from zsd.data.image_dataset import ImageDataset
from zsd.data.images import load_image
from zsd.engine.cache_writer import write_region_cache
from zsd.models.backbone import FeatureMapSource, FrozenBackbone
from zsd.models.device import select_device
from zsd.models.feature_pyramid import PyramidLayout
from zsd.models.frozen_extractor import FrozenBackboneExtractor
from zsd.models.proposal_network import ProposalNetwork
from zsd.utils.files import write_json
from zsd.utils.hub import WEIGHTS_FILENAME

_BACKBONE = "dinov2_small"
_TIMM_ARCHITECTURE = "convnext_tiny"
_TIMM_SIZE = 576
_CPU_IMAGE_COUNTS = (4, 24)
_GPU_IMAGE_COUNTS = (32, 512)
_CACHE_BYTES = 10**10


def time_caching(temporary_directory: Path) -> Iterator[Timing]:
    """Time the default backbone, and the custom one of docs/backbones.md."""
    config = load_project_config()
    directory = temporary_directory / _BACKBONE
    architecture = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    Dinov2Model(architecture).save_pretrained(directory)
    backbone_config = replace(config.backbones[_BACKBONE], weights=str(directory))
    yield from _time_backbone(backbone_config, config, directory)

    directory = temporary_directory / _TIMM_ARCHITECTURE
    write_json(directory / "config.json", {"architecture": _TIMM_ARCHITECTURE})
    save_file(timm.create_model(_TIMM_ARCHITECTURE).state_dict(), directory / WEIGHTS_FILENAME)
    backbone_config = BackboneConfig(_TIMM_ARCHITECTURE, str(directory), _TIMM_SIZE, "imagenet")
    yield from _time_backbone(backbone_config, config, directory)


def _time_backbone(
    backbone_config: BackboneConfig, config: ProjectConfig, output_directory: Path
) -> Iterator[Timing]:
    """Time a pass beside the unoptimized networks, and a pass that hits the feature map cache."""
    compute_device = select_device()
    fp32_device = replace(compute_device, dtype=torch.float32)
    backbone = FrozenBackbone(backbone_config, compute_device)
    baseline_backbone = FrozenBackbone(backbone_config, fp32_device, optimize=False)

    is_cpu = compute_device.device.type == "cpu"
    for image_count in _CPU_IMAGE_COUNTS if is_cpu else _GPU_IMAGE_COUNTS:
        directory = output_directory / str(image_count)
        images = _write_images(image_count, directory / "images")
        extractor = _create_extractor(backbone, images, config)
        baseline_extractor = _create_extractor(baseline_backbone, images, config)
        write_regions = partial(write_region_cache, extractor, images, use_ground_truth=False)
        if not is_cpu:  # select the kernels for each shape
            write_regions(directory / "warmup")
            _extract_serially(baseline_extractor, images)

        backbone.enable_cache(directory / "maps", _CACHE_BYTES)
        miss_seconds = measure_seconds(partial(write_regions, directory / "miss"))
        hit_seconds = measure_seconds(partial(write_regions, directory / "hit"))
        baseline_seconds = measure_seconds(partial(_extract_serially, baseline_extractor, images))
        model = f"{backbone_config.architecture} {compute_device.description}"
        setup = f"{image_count} generated images ({model})"
        peer = "fp32 and one image at a time"
        yield Timing(f"regions of {setup}", miss_seconds, peer, baseline_seconds)
        yield Timing(
            f"regions from cached feature maps of {setup}", hit_seconds, peer, baseline_seconds
        )


def _write_images(image_count: int, directory: Path) -> ImageDataset:
    images = generate_images(image_count)
    directory.mkdir(parents=True)
    for index in range(image_count):
        images.load_image(index).save(directory / f"{index}.jpg")
    return replace(images, load_image=lambda index: load_image(directory / f"{index}.jpg"))


def _create_extractor(
    backbone: FrozenBackbone, images: ImageDataset, config: ProjectConfig
) -> FrozenBackboneExtractor:
    torch.manual_seed(0)
    (feature_maps,) = backbone([images.load_image(0)])
    network = ProposalNetwork(PyramidLayout.from_example(feature_maps), config.propose)
    network = network.to(backbone.compute_device.device).to(memory_format=torch.channels_last)
    return FrozenBackboneExtractor(FeatureMapSource(backbone), network.eval(), config.features)


@torch.inference_mode()
def _extract_serially(extractor: FrozenBackboneExtractor, images: ImageDataset) -> None:
    for image in images.get_images(range(len(images))):
        extractor.extract_proposals([image]).features.cpu()
