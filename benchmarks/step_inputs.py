"""Generated images, class vectors and weights, with which a training step needs no download."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import get_model

from zsd.data.image_dataset import ImageDataset
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.structures.annotations import Annotations
from zsd.utils.hub import WEIGHTS_FILENAME

_CLASSES = [f"class{index}" for index in range(48)]
_VECTOR_DIM = 300
_IMAGE_SIZES = ((640, 480), (640, 427), (480, 640))  # the most frequent ones in COCO
_MEAN_OBJECT_COUNT = 7  # as in COCO


def generate_images(image_count: int) -> ImageDataset:
    """Return noise images with random boxes."""
    generator = np.random.default_rng(0)
    image_sizes = generator.choice(_IMAGE_SIZES, image_count)
    object_counts = generator.geometric(1 / _MEAN_OBJECT_COUNT, image_count)
    image_indices = np.repeat(np.arange(image_count), object_counts)
    box_count = len(image_indices)
    box_sizes = generator.uniform(0.15, 0.9, (box_count, 1)) ** 2
    box_sizes = box_sizes * generator.uniform(0.6, 1, (box_count, 2))
    corners = generator.random((box_count, 2)) * (1 - box_sizes)
    image_ids = list(map(str, range(image_count)))
    annotations = Annotations(
        classes=_CLASSES,
        class_ids=_CLASSES,
        image_ids=image_ids,
        image_files=image_ids,
        image_sizes=image_sizes,
        image_indices=image_indices,
        labels=generator.integers(len(_CLASSES), size=box_count),
        boxes_xywh=np.hstack([corners, box_sizes]) * np.tile(image_sizes[image_indices], 2),
        is_difficult=np.zeros(box_count, bool),
        is_crowd=np.zeros(box_count, bool),
    )

    def load_image(index: int) -> Image.Image:
        width, height = image_sizes[index]
        pixels = np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)
        return Image.fromarray(pixels)

    return ImageDataset(annotations, image_ids, load_image)


def generate_embeddings() -> ClassEmbeddings:
    """Return a random vector for each class of `generate_images`."""
    return ClassEmbeddings(
        names={"random": _CLASSES},
        vectors={"random": np.random.default_rng(0).normal(size=(len(_CLASSES), _VECTOR_DIM))},
        sources={"random": ""},
        resolved_names={"random": {}},
        outside_words=[],
    )


def write_untrained_resnet(architecture: str, directory: Path) -> Path:
    """Its batch norms have statistics of noise, which keep its feature maps in range."""
    torch.manual_seed(0)
    norm_layer = partial(torch.nn.BatchNorm2d, momentum=None)
    resnet = get_model(architecture, norm_layer=norm_layer).requires_grad_(False)
    for name, parameter in resnet.named_parameters():
        if name.endswith("bn3.weight"):
            parameter *= 0.1
    resnet(torch.randn(4, 3, 64, 64))
    save_file(resnet.state_dict(), directory / WEIGHTS_FILENAME)
    return directory
