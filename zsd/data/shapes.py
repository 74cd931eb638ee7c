"""The generator of the `shapes` smoke benchmark, in which a class is a pattern and a form."""

import math
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from zsd.utils.files import write_json, write_text

PATTERNS = ("plain", "striped", "dotted")
FORMS = ("circle", "square", "triangle", "cross", "star")
CLASSES = [f"{pattern} {form}" for pattern, form in product(PATTERNS, FORMS)]

_IMAGE_COUNTS = {"train": 400, "test": 150}
_IMAGE_SIZE = 192
_QUADRANT_SIZE = _IMAGE_SIZE // 2


def generate_shapes(directory: Path) -> None:
    """Write the images, COCO annotations and class attributes to `directory`.

    Both subsets contain every class. The split removes the unseen ones from training.
    """
    (directory / "images").mkdir(parents=True, exist_ok=True)
    for seed, (subset, image_count) in enumerate(_IMAGE_COUNTS.items()):
        _generate_subset(directory, subset, image_count, np.random.default_rng(seed))
    _write_attributes(directory / "attributes.csv")


def _generate_subset(
    directory: Path, subset: str, image_count: int, rng: np.random.Generator
) -> None:
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, image_count + 1):
        file_name = f"images/{subset}_{image_id:04}.jpg"
        image, objects = _draw_image(rng)
        image.save(directory / file_name, quality=90)
        images.append(
            {"id": image_id, "file_name": file_name, "width": _IMAGE_SIZE, "height": _IMAGE_SIZE}
        )
        for label, box_xywh in objects:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": box_xywh,
                "area": box_xywh[2] * box_xywh[3],
                "iscrowd": 0,
            }
            annotations.append(annotation)
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    write_json(directory / f"{subset}.json", coco)


def _write_attributes(path: Path) -> None:
    """Write a CSV file with a one-hot pattern and a one-hot form for each class."""
    attributes = (*PATTERNS, *FORMS)
    lines = [",".join(["class", *attributes])]
    for name in CLASSES:
        values = ["1" if attribute in name.split() else "0" for attribute in attributes]
        lines.append(",".join([name, *values]))
    write_text(path, "\n".join(lines) + "\n")


def _draw_image(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    """Return an image with 1 to 3 objects, one per quadrant, and their labels and xywh boxes."""
    background = rng.integers(170, 256, (4, 4, 3), dtype=np.uint8)
    image = Image.fromarray(background).resize((_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.BICUBIC)
    quadrants = rng.permutation(4).tolist()
    object_count = rng.integers(1, 4)
    objects = []
    for quadrant in quadrants[:object_count]:
        label = int(rng.integers(len(CLASSES)))
        size = int(rng.integers(_QUADRANT_SIZE // 2, _QUADRANT_SIZE - 3))
        column, row = divmod(quadrant, 2)
        x = column * _QUADRANT_SIZE + int(rng.integers(_QUADRANT_SIZE - size))
        y = row * _QUADRANT_SIZE + int(rng.integers(_QUADRANT_SIZE - size))
        pattern, form = CLASSES[label].split()
        mask = _draw_form_mask(form, size)
        image.paste(_draw_pattern(pattern, size, rng), (x, y), mask)
        left, top, right, bottom = mask.getbbox() or (0, 0, size, size)
        objects.append((label, [x + left, y + top, right - left, bottom - top]))
    return image, objects


def _draw_form_mask(form: str, size: int) -> Image.Image:
    mask = Image.new("L", (size, size))
    draw = ImageDraw.Draw(mask)
    center = size / 2
    if form == "circle":
        draw.ellipse((0, 0, size - 1, size - 1), fill=255)
    elif form == "square":
        draw.rectangle((0, 0, size, size), fill=255)
    elif form == "triangle":
        draw.polygon([(0, size), (center, 0), (size, size)], fill=255)
    elif form == "cross":
        draw.rectangle((size / 3, 0, size * 2 / 3, size), fill=255)
        draw.rectangle((0, size / 3, size, size * 2 / 3), fill=255)
    else:
        draw.polygon(_compute_star_vertices(center), fill=255)
    return mask


def _compute_star_vertices(outer_radius: float) -> list[tuple[float, float]]:
    """Return the vertices of a five-pointed star centered at (`outer_radius`, `outer_radius`)."""
    vertices = []
    for index in range(10):
        radius = outer_radius if index % 2 == 0 else outer_radius / 2
        angle = index * math.pi / 5
        x = outer_radius + radius * math.sin(angle)
        y = outer_radius - radius * math.cos(angle)
        vertices.append((x, y))
    return vertices


def _draw_pattern(pattern: str, size: int, rng: np.random.Generator) -> Image.Image:
    y, x = np.mgrid[:size, :size]
    if pattern == "striped":
        is_highlighted = (x + y) % 12 < 4
    elif pattern == "dotted":
        is_highlighted = (x % 10 - 4.5) ** 2 + (y % 10 - 4.5) ** 2 < 7
    else:
        is_highlighted = np.zeros((size, size), dtype=bool)
    color = rng.integers(0, 130, 3)  # not an attribute, so a method must learn to ignore it
    pixels = np.where(is_highlighted[..., None], color + 125, color)
    return Image.fromarray(pixels.astype(np.uint8))
