"""Listing image files, and decoding them in the orientation that their boxes refer to."""

import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin
from tqdm import tqdm

from zsd.utils.errors import InputError
from zsd.utils.files import Array
from zsd.utils.limits import MAX_IMAGE_PIXELS, require_file_size

# These files count as images, so that loading one is an error instead of a silent omission.
# Pillow would open a DNG file as a TIFF, and return its thumbnail.
_UNSUPPORTED_FORMATS = {".heic": "HEIC", ".heif": "HEIF", ".dng": "DNG", ".jxl": "JPEG XL"}
# fmt: off
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".dib", ".gif", ".webp",
    ".avif", ".tif", ".tiff", ".jp2", ".j2k", ".jpf", ".jpx", ".jpeg2000", ".pbm", ".pgm", ".ppm",
    ".pnm", ".pfm", ".tga", ".qoi", *_UNSUPPORTED_FORMATS,
)
# fmt: on
ANNOTATED_IMAGE_SUFFIX = ".boxes.jpg"  # the outputs of `zsd detect --draw`

_TRANSPOSE_METHODS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # every other orientation is its own inverse

_MAX_SENSOR_RANGE = 1 << 14  # 16-bit values with a smaller range are scaled by that range
# Pillow keeps the high byte of a 16-bit color value. The opposite byte order selects the low byte.
_OPPOSITE_BYTE_ORDERS = {
    ";16B": ";16L",
    ";16L": ";16B",
    ";16N": ";16B" if sys.byteorder == "little" else ";16L",
}
_MAX_METADATA_BYTES = 256 << 20

if Image.MAX_IMAGE_PIXELS:  # Pillow's default limit is below the resolution of some cameras
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)
# Pillow's default of 1 MiB is below the size of some XMP packets and ICC profiles.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_METADATA_BYTES)
PngImagePlugin.MAX_TEXT_MEMORY = max(PngImagePlugin.MAX_TEXT_MEMORY, _MAX_METADATA_BYTES)


def list_files(directory: Path) -> list[Path]:
    """Return the files under `directory` recursively and sorted, except hidden ones."""
    paths: list[Path] = []
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        paths.extend(Path(parent, name) for name in filenames if not name.startswith("."))
    return sorted(paths)


def is_image_file(path: Path | str) -> bool:
    """Return whether `path` ends with one of `IMAGE_SUFFIXES` and is not a `--draw` output."""
    name = os.fspath(path).lower()
    return name.endswith(IMAGE_SUFFIXES) and not name.endswith(ANNOTATED_IMAGE_SUFFIX)


def is_supported_image_file(path: Path) -> bool:
    """Like `is_image_file`, but false for the suffix of a format that cannot be decoded."""
    return is_image_file(path) and path.suffix.lower() not in _UNSUPPORTED_FORMATS


def load_image(path: Path, annotated_size: Sequence[int] = (0, 0)) -> Image.Image:
    """Load the image at `path` as RGB, and apply its EXIF orientation.

    The orientation is not applied if `annotated_size`, the width and height in the annotations,
    shows that the boxes refer to the unrotated image.
    """
    with _open_image(path) as image:
        orientation = _get_orientation(image)
        is_upright = _resolve_size(image, annotated_size, path) == _get_oriented_size(image)
        rgb_image = _decode_stored_pixels(image, path)
    return _apply_orientation(rgb_image, orientation) if is_upright else rgb_image


def load_thumbnails(
    path: Path, size: int, annotated_size: Sequence[int] = (0, 0)
) -> tuple[list[Image.Image], tuple[int, int]]:
    """Return the image at `path` resized to a square of `size`, and the result of `verify_image`.

    The first thumbnail has the stored pixels. A second is upright, if an EXIF orientation applies.
    """
    with _open_image(path) as image:
        orientation = _get_orientation(image)
        image_size = _resolve_size(image, annotated_size, path)
        draft = image.draft(None, (2 * size, 2 * size))  # JPEG decodes at a reduced scale
        rgb_image = _decode_stored_pixels(image, path)
    box = draft[1] if draft else None  # excludes the padding of a reduced scale
    thumbnails = [rgb_image.resize((size, size), Image.Resampling.BILINEAR, box)]
    if orientation in _TRANSPOSE_METHODS:
        thumbnails.append(_apply_orientation(thumbnails[0], orientation))
    return thumbnails, image_size


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Convert `image` from any mode to 8-bit RGB. Transparent pixels become white."""
    if image.mode.startswith("I;16"):  # Pillow's conversion clips instead of scaling
        return Image.fromarray(_scale_16_bit_values(np.asarray(image))).convert("RGB")
    if image.mode in ("I", "F"):  # these modes have no standard range
        return Image.fromarray(_scale_by_range(np.asarray(image))).convert("RGB")
    if image.has_transparency_data:  # the color of a transparent pixel is arbitrary
        background = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the width and height of the image at `path` after its EXIF orientation."""
    with _open_image(path) as image:
        return _get_oriented_size(image)


def verify_image(path: Path, annotated_size: Sequence[int] = (0, 0)) -> tuple[int, int]:
    """Decode the whole file at `path`, and return the size that `load_image` would give."""
    with _open_image(path) as image:
        size = _resolve_size(image, annotated_size, path)
        image.draft("L", (1, 1))  # selects the cheapest decoding that the format supports
        image.load()
        return size


def map_images[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to `items` in threads, with a progress bar. Decoding releases the GIL."""
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        results = executor.map(function, items)
        return list(tqdm(results, "checking images", len(items), delay=2, disable=None))


@contextmanager
def _open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Yield the image at `path`. A decoding error, also in the block, becomes `InputError`."""
    try:
        require_file_size(path)
        if path.suffix.lower() in _UNSUPPORTED_FORMATS:
            format_name = _UNSUPPORTED_FORMATS[path.suffix.lower()]
            raise InputError(f"{path}: {format_name} cannot be decoded; convert it to JPEG or PNG")
        with Image.open(path) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except FileNotFoundError:
        raise InputError(f"{path}: this image is missing") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path}: over the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not a readable image ({error})") from None


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation of `image`. Call this before decoding, which removes a TIFF's."""
    try:
        orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # viewers ignore malformed EXIF data too
        return 1
    return orientation


def _apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    method = _TRANSPOSE_METHODS.get(orientation)
    return image if method is None else image.transpose(method)


def _get_stored_size(image: Image.Image) -> tuple[int, int]:
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` is already oriented
        return image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
    return image.size


def _get_oriented_size(image: Image.Image) -> tuple[int, int]:
    width, height = _get_stored_size(image)
    if _get_orientation(image) in _TRANSPOSED_ORIENTATIONS:
        return height, width
    return width, height


def _decode_stored_pixels(image: Image.Image, path: Path) -> Image.Image:
    """Return `image`, opened from `path`, as RGB without its EXIF orientation or any metadata."""
    orientation = _get_orientation(image)
    rgb_image = convert_to_rgb(_rescale_16_bit_color(image, path))
    rgb_image.info = {}
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # Pillow orients a TIFF as it decodes
        return _apply_orientation(rgb_image, _INVERSE_ORIENTATIONS.get(orientation, orientation))
    return rgb_image


def _rescale_16_bit_color(image: Image.Image, path: Path) -> Image.Image:
    """Scale a color PNG or TIFF with 16 bits per channel like a grayscale one."""
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return image
    with Image.open(path) as low_byte_image:
        tiles = [_select_low_bytes(tile) for tile in low_byte_image.tile]
        if tiles == low_byte_image.tile:
            return image
        low_byte_image.tile = tiles
        low_bytes = np.asarray(low_byte_image)[..., :3]
    pixels = np.array(image)
    pixels[..., :3] = _scale_16_bit_values(pixels[..., :3].astype(np.uint16) << 8 | low_bytes)
    return Image.fromarray(pixels)


def _select_low_bytes(tile: ImageFile._Tile) -> ImageFile._Tile:
    """Return `tile` with the opposite byte order if its raw mode is 16-bit RGB or RGBA."""
    raw_mode, *other_arguments = tile.args if isinstance(tile.args, tuple) else (tile.args,)
    for byte_order, opposite_order in _OPPOSITE_BYTE_ORDERS.items():
        if raw_mode in (f"RGB{byte_order}", f"RGBA{byte_order}", f"RGBX{byte_order}"):
            opposite_mode = raw_mode.replace(byte_order, opposite_order)
            return tile._replace(args=(opposite_mode, *other_arguments))
    return tile


def _scale_16_bit_values(values: Array) -> Array:
    """Return 8-bit `values`. The high byte alone would make 10- to 14-bit data almost flat."""
    is_narrow = 0 < np.ptp(values) < _MAX_SENSOR_RANGE
    if is_narrow and (values % 257).any():  # multiples of 257 were converted from 8 bits
        return _scale_by_range(values)
    return (values >> 8).astype(np.uint8)


def _scale_by_range(values: Array) -> Array:
    """Return `values` scaled so that their minimum is 0 and their maximum 255."""
    values = np.nan_to_num(values.astype(np.float32))
    value_range = np.ptp(values) or 1
    return ((values - values.min()) * (255 / value_range)).round().astype(np.uint8)


def _resolve_size(image: Image.Image, annotated_size: Sequence[int], path: Path) -> tuple[int, int]:
    """Return `annotated_size` after validating it, or the oriented size if it contains a 0."""
    width, height = map(int, annotated_size)
    if width == 0 or height == 0:
        return _get_oriented_size(image)
    if (width, height) not in (_get_stored_size(image), _get_oriented_size(image)):
        raise InputError(
            f"{path}: the image is {image.width}x{image.height} but its annotations say "
            f"{width}x{height}, so its boxes would be misplaced"
        )
    return width, height
