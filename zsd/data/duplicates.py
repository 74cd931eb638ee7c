"""Finding the training images that are test images in another format, quality or size.

Perceptual hashes select the candidates, thumbnails pair them, and decoded pixels decide. A hash
alone cannot separate the frames of a fixed camera, or flat images of different colors.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from zsd.data.image_hashing import THUMBNAIL_SIZE, find_near_hashes
from zsd.data.images import load_thumbnails, map_images
from zsd.data.manifest import Manifest
from zsd.utils.files import Array

_PROJECTION_DIM = 32
_SEARCH_EPSILON = 2  # makes the nearest-neighbor search approximate, and sublinear
_SHORTLIST_LENGTH = 64  # the test images whose thumbnails are compared with one candidate's
_NEIGHBOR_COUNT = 3  # the test images whose pixels are compared with one candidate's
_MAX_COMPARISON_SIZE = 2048
_BLOCK_SIZE = 8
_DETAIL_SIZE = 2  # the side of the smaller blocks, which show small objects
# The tolerances are in 8-bit levels. A block's tolerance grows by a fraction of its contrast,
# since compression and resizing alter edges most.
_THUMBNAIL_TOLERANCE = 32  # for any pixel
_MEAN_TOLERANCES = (3, 5, 5)  # for the mean over all blocks of Y, Cb and Cr
_BLOCK_TOLERANCES = (10, 20, 20)  # encoders preserve Cb and Cr less accurately than Y
_BLOCK_CONTRAST_FRACTION = 0.1
_DETAIL_TOLERANCE = 30
_DETAIL_CONTRAST_FRACTION = 0.25
_MIN_TEXTURE_VARIANCE = 9  # of the luminance in a block
_MIN_TEXTURED_FRACTION = 0.25  # of the blocks
_MIN_TEXTURE_CORRELATION = 0.3


class _ImageView(NamedTuple):
    """An image file in one orientation."""

    file: str
    orientation_index: int  # into the result of `load_thumbnails`
    perceptual_hash: str


def find_test_copies(
    train_files: Iterable[str], test_files: Sequence[str], manifest: Manifest, data_directory: Path
) -> dict[str, str]:
    """Map each of `train_files` that is a copy of one of `test_files` to that test file."""
    test_files_by_hash = {manifest.images[file][0]: file for file in test_files}
    copies = {}
    remaining_files = []
    for file in dict.fromkeys(train_files):
        sha256, _, _ = manifest.images[file]
        if sha256 in test_files_by_hash:
            copies[file] = test_files_by_hash[sha256]
        else:
            remaining_files.append(file)

    test_views = _list_views(test_files_by_hash.values(), manifest)
    train_views = _select_near_views(_list_views(remaining_files, manifest), test_views)
    if not train_views:
        return copies
    test_views = _select_near_views(test_views, train_views)
    neighbors = _find_neighbors(train_views, test_views, data_directory)

    def find_original(view: _ImageView) -> str | None:
        for neighbor in neighbors[view]:
            sizes = (*manifest.images[view.file][1:], *manifest.images[neighbor.file][1:])
            size = min(*sizes, _MAX_COMPARISON_SIZE)
            image = _load_view(view, size, data_directory)
            if _have_same_content(image, _load_view(neighbor, size, data_directory)):
                return neighbor.file
        return None

    for view, original in zip(train_views, map_images(find_original, train_views), strict=True):
        if original is not None:
            copies.setdefault(view.file, original)
    return copies


def _list_views(files: Iterable[str], manifest: Manifest) -> list[_ImageView]:
    return [
        _ImageView(file, orientation_index, perceptual_hash)
        for file in files
        for orientation_index, perceptual_hash in enumerate(manifest.get_perceptual_hashes(file))
    ]


def _select_near_views(views: list[_ImageView], references: list[_ImageView]) -> list[_ImageView]:
    """Return the `views` whose perceptual hash is near that of any of `references`."""
    is_near = find_near_hashes(
        [view.perceptual_hash for view in views], [view.perceptual_hash for view in references]
    )
    return [views[index] for index in np.flatnonzero(is_near)]


def _find_neighbors(
    train_views: list[_ImageView], test_views: list[_ImageView], data_directory: Path
) -> dict[_ImageView, list[_ImageView]]:
    """Return the `test_views` with the nearest thumbnails for each of `train_views`."""
    from scipy.spatial import KDTree  # slow to import, and most datasets have no candidate

    def load_luminance(view: _ImageView) -> Array:
        return np.asarray(_load_view(view, THUMBNAIL_SIZE, data_directory).convert("L")).ravel()

    test_thumbnails = np.array(map_images(load_luminance, test_views))
    # A k-d tree of whole thumbnails would be as slow as a linear search, so it holds projections.
    projection_shape = (THUMBNAIL_SIZE**2, _PROJECTION_DIM)
    projection = np.random.default_rng(0).standard_normal(projection_shape, np.float32)
    tree = KDTree(test_thumbnails @ projection)
    ranks = range(1, min(_SHORTLIST_LENGTH, len(test_views)) + 1)

    def query_tree(view: _ImageView) -> list[_ImageView]:
        thumbnail = load_luminance(view).astype(np.int16)
        _, indices = tree.query(thumbnail @ projection, k=ranks, eps=_SEARCH_EPSILON)
        distances = np.abs(test_thumbnails[indices] - thumbnail).max(axis=1)
        nearest = np.argsort(distances, kind="stable")[:_NEIGHBOR_COUNT]
        nearest = nearest[distances[nearest] <= _THUMBNAIL_TOLERANCE]
        return [test_views[index] for index in indices[nearest]]

    return dict(zip(train_views, map_images(query_tree, train_views), strict=True))


def _load_view(view: _ImageView, size: int, data_directory: Path) -> Image.Image:
    thumbnails, _ = load_thumbnails(data_directory / view.file, size)
    return thumbnails[view.orientation_index]


def _have_same_content(first: Image.Image, second: Image.Image) -> bool:
    """Return whether two images of equal size differ only by compression and resampling errors.

    Those errors cancel within a block of pixels, whereas an added or moved object does not.
    """
    contrast = np.minimum(_compute_block_contrast(first), _compute_block_contrast(second))
    block_errors = _compute_mean_differences(first, second, _BLOCK_SIZE)
    if (block_errors.mean(axis=(0, 1)) > _MEAN_TOLERANCES).any():
        return False
    if (block_errors > _BLOCK_CONTRAST_FRACTION * contrast[..., None] + _BLOCK_TOLERANCES).any():
        return False
    if _have_independent_textures(first, second):
        return False
    luminance_errors = _compute_mean_differences(first, second, _DETAIL_SIZE)[..., 0]
    detail_errors = _max_pool(luminance_errors, _BLOCK_SIZE // _DETAIL_SIZE)
    return bool((detail_errors <= _DETAIL_TOLERANCE + _DETAIL_CONTRAST_FRACTION * contrast).all())


def _have_independent_textures(first: Image.Image, second: Image.Image) -> bool:
    """Return whether both images have fine texture, such as noise, that they do not share.

    Compression and resampling weaken a texture, but do not replace it with another.
    """
    first_texture = _extract_block_textures(first)
    second_texture = _extract_block_textures(second)
    first_variances = np.square(first_texture).mean(axis=1)
    second_variances = np.square(second_texture).mean(axis=1)
    is_textured = np.minimum(first_variances, second_variances) >= _MIN_TEXTURE_VARIANCE
    if is_textured.sum() <= _MIN_TEXTURED_FRACTION * len(is_textured):
        return False
    covariances = (first_texture * second_texture).mean(axis=1)[is_textured]
    correlations = covariances / np.sqrt(first_variances * second_variances)[is_textured]
    return bool(np.median(correlations) < _MIN_TEXTURE_CORRELATION)


def _extract_block_textures(image: Image.Image) -> Array:
    """Return [blocks, values] the luminance of each block's details, minus the block's mean."""
    luminance = np.asarray(image.convert("L").reduce(_DETAIL_SIZE), dtype=np.float32)
    side = _BLOCK_SIZE // _DETAIL_SIZE
    count = len(luminance) // side
    blocks = luminance[: count * side, : count * side].reshape(count, side, count, side)
    values = blocks.swapaxes(1, 2).reshape(count * count, side * side)
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def _compute_mean_differences(first: Image.Image, second: Image.Image, block_size: int) -> Array:
    """Return [H, W, 3] the absolute difference of the YCbCr means of each block of two images."""
    first_means = first.reduce(block_size).convert("YCbCr")
    second_means = second.reduce(block_size).convert("YCbCr")
    return np.asarray(ImageChops.difference(first_means, second_means))


def _compute_block_contrast(image: Image.Image) -> Array:
    """Return [H, W] the largest range of an RGB channel in each block of `image`."""
    pixels = np.asarray(image)
    minima = 255 - _max_pool(255 - pixels, _BLOCK_SIZE)
    return (_max_pool(pixels, _BLOCK_SIZE) - minima).max(axis=2)


def _max_pool(values: Array, block_size: int) -> Array:
    """Return the maximum of each block of `values`, whose first two axes have equal length."""
    offsets = np.arange(0, len(values), block_size)
    return np.maximum.reduceat(np.maximum.reduceat(values, offsets, axis=0), offsets, axis=1)
