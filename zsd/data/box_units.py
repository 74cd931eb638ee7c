"""Rejecting normalized coordinates in the formats that require pixels."""

import numpy as np

from zsd.utils.errors import InputError
from zsd.utils.files import Array

# A box may extend past the image's border, but a value far above 1 is in pixels.
MAX_NORMALIZED_COORDINATE = 1.5


def require_pixel_coordinates(boxes: Array, error_context: object) -> None:
    """Raise `InputError` if all of `boxes` [B, 4], in any box format, are fractions of an image."""
    if boxes.max(initial=0) <= MAX_NORMALIZED_COORDINATE and (boxes != np.round(boxes)).any():
        raise InputError(
            f"{error_context}: every box is under one pixel, such as {boxes[0].tolist()}, so the "
            "coordinates look normalized; multiply them by the image's width and height"
        )
