"""The labels on annotated images."""

import numpy as np
import pytest
from PIL import Image

from zsd.reporting.drawing import write_annotated_image
from zsd.structures.detections import Detections

IMAGE_SIZE = (200, 120)


def draw_detection(path, label, box_xywh, background):
    """Return the grayscale pixels of an image with one detection."""
    image = Image.new("RGB", IMAGE_SIZE, background)
    detections = Detections(np.zeros(1, int), np.array([label]), np.array([box_xywh]), np.ones(1))
    write_annotated_image(path, image, detections, ["zebra"] * (label + 1))
    return np.array(image.convert("L"), int)


@pytest.mark.parametrize("label", range(13))
def test_label_has_contrast_and_does_not_depend_on_the_image(tmp_path, label):
    on_black, on_white = (
        draw_detection(tmp_path / "a.jpg", label, [20, 20, 150, 80], background)[24:34, 24:90]
        for background in ("black", "white")
    )
    assert np.array_equal(on_black, on_white)
    assert np.ptp(on_black) > 100


def test_label_at_the_corner_stays_inside_the_image(tmp_path):
    in_center, in_corner = (
        np.count_nonzero(draw_detection(tmp_path / "a.jpg", 0, [x, y, 4, 4], "black"))
        for x, y in [(50, 50), (195, 115)]
    )
    assert in_corner == pytest.approx(in_center, rel=0.05)
