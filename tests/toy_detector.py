"""A tiny end-to-end detector and dataset. As a script, it trains in a separate process."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from tests.builders import create_annotations
from tests.toy import CPU
from zsd.config.end_to_end import EndToEndConfig, PresetConfig
from zsd.data.image_dataset import ImageDataset
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.checkpoint import Checkpointer
from zsd.engine.detector_factory import build_detector
from zsd.engine.distributed import init_process_group, is_main_process
from zsd.engine.end_to_end_data import DetectionDataset
from zsd.engine.end_to_end_trainer import EndToEndTrainer
from zsd.methods.shared.registry import parse_method_config
from zsd.models.faster_rcnn_extractor import FasterRCNNExtractor
from zsd.models.faster_rcnn_inputs import TrainingBatch
from zsd.utils.files import save_arrays

PRESET = PresetConfig(
    architecture="resnet18",
    weights="",
    pooling="c5",
    epochs=2,
    lr=0.01,
    batch=4,
    min_size=64,
    max_size=64,
    first_trained_stage=4,
    rpn_post_nms_top_n_train=20,
    box_batch_size_per_image=8,
    rpn_post_nms_top_n_test=5,
)
CONFIG = EndToEndConfig(images_at_once=4, workers=1)
SEEN = ["red", "green", "blue"]
UNSEEN = ["yellow"]
_OUTSIDE_WORDS = ["sky", "mud"]
EMBEDDINGS = ClassEmbeddings(
    names={"attributes": SEEN + UNSEEN + _OUTSIDE_WORDS},
    vectors={"attributes": np.random.default_rng(0).normal(size=(6, 4))},
    sources={"attributes": ""},
    resolved_names={"attributes": {}},
    outside_words=_OUTSIDE_WORDS,
)

# Six steps. The process is killed during the warmup, before the milestone.
KILLED_RUN_SETTINGS = {"optimizer": "adamw", "epochs": 3, "warmup_steps": 4, "lr_milestones": [2.5]}
STEPS_BEFORE_KILL = 3

_BOXES = [(index, index % 3, 10 + 3 * index, 20, 40, 50) for index in range(8)]


def load_image(image_index):
    """Return dark noise, with the color channel of the object's label saturated in its box."""
    pixels = np.random.default_rng(image_index).integers(0, 99, (100, 100, 3), np.uint8)
    _, label, x, y, width, height = _BOXES[image_index]
    pixels[y : y + height, x : x + width, label] = 255
    return Image.fromarray(pixels)


IMAGES = ImageDataset(create_annotations(SEEN, _BOXES), list("abcdefgh"), load_image)


def create_dataset(weights_directory, images=IMAGES, **preset_overrides):
    preset = replace(PRESET, weights=str(weights_directory), **preset_overrides)
    return DetectionDataset(images, preset)


def create_batch(dataset, image_count=1):
    return TrainingBatch.collate([dataset[index, 1] for index in range(image_count)])


def create_detector(name, dataset, compute_device=CPU, **settings):
    config = parse_method_config(name, settings, name)
    return build_detector(name, config, dataset, UNSEEN, EMBEDDINGS, compute_device, seed=0)


def create_trainer(name, dataset, config=CONFIG, **settings):
    return EndToEndTrainer(create_detector(name, dataset, **settings), dataset, config, seed=0)


def train_detector(name, dataset, checkpoint_path, config=CONFIG, **settings):
    trainer = create_trainer(name, dataset, config, **settings)
    trainer.train_detector(checkpoint_path)
    return trainer.model


def copy_parameters(model):
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in model.named_parameters()}


def train_until_killed(weights_directory, output_directory):
    """Checkpoint after every step, and send this process SIGKILL after `STEPS_BEFORE_KILL`."""
    save_checkpoint = Checkpointer.save

    def save_or_kill(self, loss_history):
        if len(loss_history) > STEPS_BEFORE_KILL:
            os.kill(os.getpid(), signal.SIGKILL)
        save_checkpoint(self, loss_history)

    Checkpointer.save = save_or_kill
    dataset = create_dataset(weights_directory, **KILLED_RUN_SETTINGS)
    config = replace(CONFIG, checkpoint_seconds=0)
    train_detector("lab", dataset, output_directory / "checkpoint", config)


def train_distributed(weights_directory, output_directory):
    """Train under torchrun, with gradient accumulation, and write the parameters and a cache."""
    with init_process_group():
        dataset = create_dataset(weights_directory, epochs=1)
        config = replace(CONFIG, images_at_once=1)
        model = train_detector("mlc", dataset, output_directory / "checkpoint", config)
        extractor = FasterRCNNExtractor(model.network)
        write_region_cache(extractor, IMAGES, output_directory / "cache", use_ground_truth=True)
        if is_main_process():
            save_arrays(output_directory / "parameters", copy_parameters(model), {})


if __name__ == "__main__":
    commands = {"train_until_killed": train_until_killed, "train_distributed": train_distributed}
    commands[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
