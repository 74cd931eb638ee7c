"""The `step` job: one end-to-end training step of zsd and of torchvision's Faster R-CNN."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.step_inputs import generate_embeddings, generate_images, write_untrained_resnet
from benchmarks.synchronization import count_synchronizations
from benchmarks.timing import Timing, measure_seconds
from benchmarks.torchvision_trainer import TorchvisionTrainer
from zsd.config.end_to_end import EndToEndConfig, PresetConfig
from zsd.config.loader import load_project_config
from zsd.engine.detector_factory import build_detector
from zsd.engine.end_to_end_data import DetectionDataset, GroupedBatchSampler, collate_micro_batches
from zsd.engine.end_to_end_trainer import EndToEndTrainer
from zsd.methods.shared.registry import parse_method_config
from zsd.models.device import select_device

METHODS_BY_PRESET = {"small": "ms_zero", "ms_zero_voc": "ms_zero", "mlc_coco": "mlc"}

_CPU_STEP_COUNTS = {"small": 6, "ms_zero_voc": 2, "mlc_coco": 2}
_GPU_STEP_COUNT = 20
_IMAGE_COUNT = 512
_LR_FACTOR = 1e-3  # replaces the warmup schedule, without which the losses could diverge
_OUR_TRAINER = "zsd"


@dataclass(frozen=True)
class StepMeasurement:
    seconds: float
    synchronization_count: int


def time_step(temporary_directory: Path) -> Iterator[Timing]:
    """Time a step under each preset. Also print each side's throughput and synchronizations."""
    for preset_name, method in METHODS_BY_PRESET.items():
        batch_size = load_timed_preset(preset_name).batch
        measurements = measure_preset_step(preset_name)
        setup = f"{preset_name} batch {batch_size} generated images {select_device().description}"
        job = f"an end-to-end step of {method} ({setup})"
        for name, measurement in measurements.items():
            print(
                f"{preset_name}, {name}: {batch_size / measurement.seconds:.3g} images per second, "
                f"{measurement.synchronization_count} synchronizations in a step"
            )
            if name != _OUR_TRAINER:
                yield Timing(job, get_step_seconds(preset_name), name, measurement.seconds)


def get_step_seconds(preset_name: str) -> float:
    return measure_preset_step(preset_name)[_OUR_TRAINER].seconds


@cache
def measure_preset_step(preset_name: str) -> dict[str, StepMeasurement]:
    """Measure each trainer on the same decoded batches, with the same type of optimizer."""
    config = load_project_config().end_to_end
    with TemporaryDirectory() as directory:
        preset = load_timed_preset(preset_name)
        weights_directory = write_untrained_resnet(preset.architecture, Path(directory))
        preset = replace(preset, weights=str(weights_directory), lr=preset.lr * _LR_FACTOR)
        trainer = _create_trainer(METHODS_BY_PRESET[preset_name], preset, config)
        device = trainer.compute_device.device
        peers = {"torchvision's Faster R-CNN in fp32": TorchvisionTrainer(trainer.model, False)}
        if device.type == "cuda":
            peers["torchvision's Faster R-CNN with AMP"] = TorchvisionTrainer(trainer.model, True)

    dataset = trainer.dataset
    step_count = _CPU_STEP_COUNTS[preset_name] if device.type == "cpu" else _GPU_STEP_COUNT
    batch_sampler = GroupedBatchSampler(dataset.images.annotations.image_sizes, preset, seed=0)
    steps = []
    for example_keys in islice(batch_sampler, step_count):
        examples = [dataset[key] for key in example_keys]
        batches = collate_micro_batches(examples, config.images_at_once)
        steps.append([batch.pin_memory() if device.type == "cuda" else batch for batch in batches])
    trainers: dict[str, EndToEndTrainer | TorchvisionTrainer] = {_OUR_TRAINER: trainer, **peers}
    return {
        name: _measure_steps([partial(item.train_step, batches) for batches in steps], device)
        for name, item in trainers.items()
    }


def _measure_steps(steps: Sequence[Callable[[], object]], device: torch.device) -> StepMeasurement:
    def run_steps() -> None:
        for step in steps:
            step()
        torch.ones((), device=device).item()  # waits for the device

    if device.type != "cpu":
        run_steps()  # selects the kernels for each shape
    synchronization_count = count_synchronizations(steps[0], device)
    return StepMeasurement(measure_seconds(run_steps) / len(steps), synchronization_count)


def load_timed_preset(preset_name: str) -> PresetConfig:
    preset = load_project_config().presets[preset_name]
    if preset_name != "small" and select_device().device.type == "cpu":
        return replace(preset, batch=1)  # a full batch would take minutes per step
    return preset


def _create_trainer(method: str, preset: PresetConfig, config: EndToEndConfig) -> EndToEndTrainer:
    method_config = parse_method_config(method, {}, method)
    one_image = DetectionDataset(generate_images(1), preset)  # enough for the feature mean
    embeddings = generate_embeddings()
    model = build_detector(method, method_config, one_image, [], embeddings, select_device(), 0)
    dataset = DetectionDataset(generate_images(_IMAGE_COUNT), preset)
    return EndToEndTrainer(model, dataset, config, seed=0)
