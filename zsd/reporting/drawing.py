"""Drawing detections and ground-truth boxes on images."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from zsd.data.images import load_image
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import convert_xywh_to_xyxy
from zsd.structures.detections import Detections
from zsd.utils.files import Array, write_atomically

_THUMBNAIL_HEIGHT = 256
_MAX_GRID_COLUMNS = 6
_TARGET_AREA_FRACTION = 0.3
_PIXELS_PER_LINE_SCALE = 500  # lines and text grow with the shorter side of the image
_GOLDEN_ANGLE = 137.5  # degrees; separates the hues of consecutive labels
_GROUND_TRUTH_COLOR = "#00e070"
_DETECTION_COLOR = "#ffb000"
_SRGB_GAMMA = 2.2
_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
_EQUAL_CONTRAST_LUMINANCE = 0.179


def write_detection_grid(
    path: Path,
    ground_truth: Annotations,
    data_directory: Path,
    detections_by_method: Mapping[str, Detections],
) -> None:
    """Write a JPEG with a row for each of `detections_by_method`, and a column for each image.

    A cell shows the image's boxes in `ground_truth`, and as many of its top-scoring detections.
    If `ground_truth` has no box, the grid shows the first image.
    """
    image_indices = _select_grid_images(ground_truth) or [0]
    grid_rows = []
    for method, detections in detections_by_method.items():
        cells = [
            _render_grid_cell(ground_truth, image_index, detections, data_directory, method)
            for image_index in image_indices
        ]
        grid_rows.append(np.hstack(cells))
    with write_atomically(path) as temporary_path:
        Image.fromarray(np.vstack(grid_rows)).save(temporary_path, "JPEG", quality=90)


def write_annotated_image(
    path: Path, image: Image.Image, detections: Detections, class_names: Sequence[str]
) -> None:
    """Draw `detections` on `image` in place, with a color for each class, and save it as JPEG.

    `detections` are drawn in reverse order, so that the first is on top.
    """
    for _, label, box_xywh, score in reversed(list(detections.iterate_rows())):
        hue = (42 + label * _GOLDEN_ANGLE) % 360
        caption = f"{class_names[label]} {score:.2f}"
        _draw_boxes(image, np.array([box_xywh]), [caption], f"hsv({hue:.0f},80%,100%)")
    with write_atomically(path) as temporary_path:
        image.save(temporary_path, "JPEG", quality=90, comment=b"")


def render_thumbnail(
    ground_truth: Annotations, image_index: int, detections: Detections, data_directory: Path
) -> Image.Image:
    """Return a resized copy of image `image_index` with its ground truth and all `detections`."""
    width, height = ground_truth.image_sizes[image_index].tolist()
    scale = _THUMBNAIL_HEIGHT / height
    image = load_image(data_directory / ground_truth.image_files[image_index], (width, height))
    thumbnail = image.resize((max(1, round(width * scale)), _THUMBNAIL_HEIGHT))

    ground_truth_xywh = ground_truth.boxes_xywh[ground_truth.image_indices == image_index]
    empty_captions = [""] * len(ground_truth_xywh)
    _draw_boxes(thumbnail, ground_truth_xywh * scale, empty_captions, _GROUND_TRUTH_COLOR)
    captions = [
        f"{ground_truth.classes[label]} {score:.2f}"
        for _, label, _, score in detections.iterate_rows()
    ]
    _draw_boxes(thumbnail, detections.boxes_xywh * scale, captions, _DETECTION_COLOR)
    return thumbnail


def _select_grid_images(ground_truth: Annotations) -> list[int]:
    """Return for each class the image in which its box is closest to `_TARGET_AREA_FRACTION`.

    The selection does not depend on any detections, so it favors no method.
    """
    box_areas = ground_truth.boxes_xywh[:, 2:].prod(axis=1)
    image_areas = ground_truth.image_sizes[ground_truth.image_indices].prod(axis=1)
    box_order = np.abs(box_areas / image_areas - _TARGET_AREA_FRACTION).argsort(kind="stable")
    _, first_of_class = np.unique(ground_truth.labels[box_order], return_index=True)
    image_indices = ground_truth.image_indices[box_order[first_of_class]]
    return list(dict.fromkeys(image_indices.tolist()))[:_MAX_GRID_COLUMNS]


def _render_grid_cell(
    ground_truth: Annotations,
    image_index: int,
    detections: Detections,
    data_directory: Path,
    caption: str,
) -> Array:
    box_count = np.count_nonzero(ground_truth.image_indices == image_index)
    ranked = detections.select(detections.image_indices == image_index).sort_by_score()
    top_detections = ranked.select(np.arange(len(ranked)) < box_count)
    thumbnail = render_thumbnail(ground_truth, image_index, top_detections, data_directory)
    _draw_text(ImageDraw.Draw(thumbnail), (4, _THUMBNAIL_HEIGHT - 20), caption, "white")
    return np.asarray(thumbnail)


def _draw_boxes(image: Image.Image, boxes_xywh: Array, captions: Sequence[str], color: str) -> None:
    """Draw `boxes_xywh` [N, 4], in the pixels of `image`, each with one of `captions`."""
    draw = ImageDraw.Draw(image)
    scale = max(1, round(min(image.size) / _PIXELS_PER_LINE_SCALE))
    boxes_xyxy = convert_xywh_to_xyxy(boxes_xywh).tolist()
    for (x1, y1, x2, y2), caption in zip(boxes_xyxy, captions, strict=True):
        draw.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=color, width=2 * scale)
        _draw_text(draw, (x1, y1), caption, color, scale)


def _draw_text(
    draw: ImageDraw.ImageDraw, position: tuple[float, float], text: str, color: str, scale: int = 1
) -> None:
    """Draw `text` on a patch of `color`, moved inside the image if `position` would cut it off."""
    if not text:
        return
    font = _load_font(14 * scale)
    padding = 2 * scale
    _, _, text_width, text_height = draw.textbbox((0, 0), text, font)
    size = np.array([text_width, text_height]) + 2 * padding
    top_left = np.minimum(position, draw.im.size - size).clip(min=0)
    draw.rectangle([*top_left.tolist(), *(top_left + size - 1).tolist()], fill=color)
    draw.text(tuple((top_left + padding).tolist()), text, select_text_color(color), font)


def select_text_color(background: str) -> str:
    """Return black or white, whichever has the higher WCAG contrast ratio on `background`."""
    linear_rgb = (np.array(ImageColor.getrgb(background)) / 255) ** _SRGB_GAMMA
    return "black" if linear_rgb @ _LUMINANCE_WEIGHTS > _EQUAL_CONTRAST_LUMINANCE else "white"


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    """Load matplotlib's DejaVu Sans, which has the accents and scripts that Pillow's font lacks."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)
