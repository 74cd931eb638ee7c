"""The `features` job: the optimized backbone and the unoptimized one, on the ZSD test images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import Timing, measure_seconds, time_call
from zsd.config.loader import load_project_config
from zsd.config.regions import CacheConfig
from zsd.data.images import load_image
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.feature_map_store import open_feature_maps, write_feature_maps
from zsd.engine.inference import detect_in_cache
from zsd.engine.region_cache import RegionCache
from zsd.evaluation.metrics import average_class_metrics, compute_class_metrics
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.models.backbone import FeatureMaps, FeatureMapSource, FrozenBackbone
from zsd.models.device import ComputeDevice
from zsd.models.frozen_extractor import FrozenBackboneExtractor
from zsd.models.model_directory import get_predictor_path
from zsd.models.predictor import ZeroShotPredictor
from zsd.models.proposal_network import load_proposal_network
from zsd.pipeline.regions import RegionBuilder
from zsd.structures.annotations import Annotations

_IMAGE_COUNTS = (8, 100)
_MATMUL_REPEAT_COUNT = 10


def time_features(temporary_directory: Path) -> Iterator[Timing]:
    """Time both backbones, and print the selected method's ZSD mAP50 on the features of each.

    Both timings include decoding the images. That of zsd also includes verifying their hashes and
    writing the feature maps to disk.
    """
    config = replace(load_project_config(), cache=CacheConfig(gigabytes=0))
    builder = RegionBuilder(config)
    backbone = builder.backbone
    baseline_backbone = FrozenBackbone(
        config.backbone_config,
        replace(backbone.compute_device, dtype=torch.float32),
        config.dataset_config.resolution,
        optimize=False,
    )
    flops_per_second = _measure_peak_flops_per_second(backbone.compute_device)
    min_seconds_per_image = _count_flops_per_image(baseline_backbone) / flops_per_second

    maps_directory = temporary_directory / "maps"
    for max_image_count in _IMAGE_COUNTS:
        annotations = _select_zsd_images(builder, max_image_count)
        images = builder.open_images(annotations)
        seconds = measure_seconds(partial(write_feature_maps, backbone, images, maps_directory))
        baseline_seconds, baseline_maps = time_call(
            partial(_compute_baseline_maps, baseline_backbone, config.data_directory, annotations)
        )
        setup = f"{config.backbone} {backbone.compute_device.description}"
        job = f"features of {len(images)} {config.dataset} images ({setup})"
        yield Timing(job, seconds, "fp32 and one image at a time", baseline_seconds)
        min_seconds = min_seconds_per_image * len(images)
        yield Timing(job, seconds, "its products at the measured peak", min_seconds)

    # These use the images and the feature maps of the last, largest size.
    outputs_by_name = {
        "optimized": (backbone, open_feature_maps(maps_directory)),
        "baseline": (baseline_backbone, baseline_maps),
    }
    for name, (source_backbone, feature_maps) in outputs_by_name.items():
        map50 = _evaluate_feature_maps(
            builder, source_backbone, feature_maps, annotations, temporary_directory / name
        )
        print(f"{config.method} on the {name} features: {map50:.2f} ZSD mAP50")


def _select_zsd_images(builder: RegionBuilder, max_image_count: int) -> Annotations:
    """Return the unseen objects of the first `max_image_count` images of the ZSD setting."""
    split = builder.split
    zsd_mask = EvaluationProtocol(split).settings["zsd"].image_mask
    image_mask = zsd_mask & (zsd_mask.cumsum() <= max_image_count)
    return split.test.select_images(image_mask).select_classes(split.unseen)


@torch.inference_mode()
def _compute_baseline_maps(
    backbone: FrozenBackbone, data_directory: Path, annotations: Annotations
) -> list[FeatureMaps]:
    """Run `backbone` on one image of `annotations` at a time."""
    feature_maps = []
    for file, image_size in zip(annotations.image_files, annotations.image_sizes, strict=True):
        image = load_image(data_directory / file, image_size)
        feature_maps += backbone([image])
    return feature_maps


def _evaluate_feature_maps(
    builder: RegionBuilder,
    backbone: FrozenBackbone,
    feature_maps: Sequence[FeatureMaps],
    annotations: Annotations,
    cache_directory: Path,
) -> float:
    """Return the trained method's mAP50 on `feature_maps`, one for each image of `annotations`."""
    config = builder.config
    paths = config.paths
    device = backbone.compute_device.device
    images = builder.open_images(annotations)
    source = FeatureMapSource(backbone, dict(zip(images.image_hashes, feature_maps, strict=True)))
    proposal_network = load_proposal_network(paths.proposal_network, device)
    extractor = FrozenBackboneExtractor(source, proposal_network, config.features)
    write_region_cache(extractor, images, cache_directory, use_ground_truth=False)

    predictor_path = get_predictor_path(paths.get_model(config.method, config.method))
    predictor = ZeroShotPredictor.load(predictor_path, builder.split.seen, device)
    embeddings = ClassEmbeddings.load(paths.class_embeddings)
    detections = detect_in_cache(
        predictor,
        RegionCache(cache_directory, annotations),
        np.arange(annotations.image_count),
        predictor.build_candidates(embeddings, annotations.classes),
        config.evaluate,
    )
    ap_rule = EvaluationProtocol(builder.split).ap_rule
    class_metrics = compute_class_metrics(annotations, detections, ap_rule)
    return average_class_metrics(class_metrics, annotations.classes)["map50"]


def _count_flops_per_image(backbone: FrozenBackbone) -> int:
    """Count the floating-point operations in the matrix products and convolutions of `backbone`."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        backbone([Image.new("RGB", (64, 64))])
    return counter.get_total_flops()


def _measure_peak_flops_per_second(compute_device: ComputeDevice) -> float:
    """Return the throughput of the fastest of several large matrix products on `compute_device`."""
    size = 8192 if compute_device.device.type == "cuda" else 2048
    matrix = torch.randn(size, size).to(compute_device.device, compute_device.dtype)

    def multiply_matrices() -> None:
        (matrix @ matrix)[0, 0].item()  # `item` synchronizes with the device

    min_seconds = min(measure_seconds(multiply_matrices) for _ in range(_MATMUL_REPEAT_COUNT))
    return 2 * size**3 / min_seconds
