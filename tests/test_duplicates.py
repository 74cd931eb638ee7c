"""The search for copies of test images among the training images."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.builders import create_coco_annotations, create_noise_image, write_file
from zsd import InputError
from zsd.config.dataset import AnnotationSource
from zsd.data import sources
from zsd.data.duplicates import find_test_copies
from zsd.data.image_hashing import find_near_hashes
from zsd.data.shapes import generate_shapes
from zsd.utils import file_cache


def create_scene(seed):
    return create_noise_image(seed).crop((0, 0, 12, 9)).resize((320, 240))


def create_centered_rectangle():
    image = Image.new("RGB", (320, 240), "gray")
    image.paste("navy", (80, 60, 240, 180))
    return image


def build_directory_manifest(directory, cache=None):
    paths = sorted(directory.glob("t*.*"))
    images = [{"id": index, "file_name": path.name} for index, path in enumerate(paths)]
    write_file(
        directory / "a.json", create_coco_annotations() | {"images": images, "annotations": []}
    )
    return sources.build_manifest([AnnotationSource("a.json")], directory, cache)


def find_copies(directory, manifest=None):
    """Compare the files of `directory` that are named train* with those named test*."""
    manifest = manifest or build_directory_manifest(directory)
    train_files = [file for file in manifest.images if "train" in file]
    test_files = [file for file in manifest.images if "test" in file]
    return find_test_copies(train_files, test_files, manifest, directory)


@pytest.mark.parametrize(
    "original",
    [create_scene(0), create_centered_rectangle(), Image.new("RGB", (320, 240), "teal")],
    ids=["scene", "symmetric", "flat"],
)
@pytest.mark.parametrize(
    ("suffix", "size", "options"),
    [
        ("png", (320, 240), {}),
        ("bmp", (320, 240), {}),
        ("jpg", (320, 240), {"quality": 50}),
        ("webp", (320, 240), {}),
        ("jpg", (160, 120), {}),
        ("jpg", (416, 416), {}),
    ],
)
def test_copy_is_found(tmp_path, original, suffix, size, options):
    original.save(tmp_path / "test.png")
    create_scene(1).save(tmp_path / "test_other.png")
    create_scene(2).save(tmp_path / "train_other.png")
    original.resize(size).save(tmp_path / f"train.{suffix}", **options)
    assert find_copies(tmp_path) == {f"train.{suffix}": "test.png"}


def test_copy_without_the_exif_orientation_is_found(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    create_scene(0).save(tmp_path / "test.jpg", exif=exif)
    with Image.open(tmp_path / "test.jpg") as image:
        image.save(tmp_path / "train_stored.bmp")
        ImageOps.exif_transpose(image).save(tmp_path / "train_upright.bmp")
    assert set(find_copies(tmp_path)) == {"train_stored.bmp", "train_upright.bmp"}


def test_only_the_copy_is_found_among_frames_of_a_fixed_camera(tmp_path):
    for index in range(20):
        frame = create_scene(0)
        frame.paste("black", (15 * index, 100, 15 * index + 10, 110))
        subset = "train" if index % 2 == 0 else "test"
        frame.save(tmp_path / f"{subset}_{index}.png")
        if index == 7:
            frame.save(tmp_path / "train_copy.jpg")
    assert find_copies(tmp_path) == {"train_copy.jpg": "test_7.png"}


@pytest.mark.parametrize("color", [(106, 106, 106), (160, 70, 100), (0, 0, 0)])
def test_flat_images_of_different_colors_are_distinct(tmp_path, color):
    Image.new("RGB", (64, 64), (100, 100, 100)).save(tmp_path / "test.png")
    Image.new("RGB", (64, 64), color).save(tmp_path / "train.png")
    assert find_copies(tmp_path) == {}


def test_images_that_share_a_layout_but_not_their_texture_are_distinct(tmp_path):
    for seed, subset in enumerate(("train", "test")):
        pixels = np.random.default_rng(seed).integers(0, 60, (80, 100, 3), np.uint8)
        pixels[20:60, 25:75] += 150
        image = Image.fromarray(pixels)
        image.save(tmp_path / f"{subset}_image.png")
    image.save(tmp_path / "train_copy.jpg")
    assert find_copies(tmp_path) == {"train_copy.jpg": "test_image.png"}


def test_generated_shapes_have_no_copies(tmp_path):
    generate_shapes(tmp_path)
    subsets = [AnnotationSource("train.json"), AnnotationSource("test.json")]
    assert find_copies(tmp_path, sources.build_manifest(subsets, tmp_path)) == {}


def test_cached_perceptual_hashes_need_no_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(file_cache, "_MIN_FILE_AGE_SECONDS", -1)
    create_scene(0).save(tmp_path / "test.png")
    cache = file_cache.FileResultCache()
    manifest = build_directory_manifest(tmp_path, cache)
    monkeypatch.setattr(sources, "load_thumbnails", None)
    assert build_directory_manifest(tmp_path, cache) == manifest


def test_manifest_without_perceptual_hashes_is_rejected(tmp_path):
    create_scene(0).save(tmp_path / "test.png")
    manifest = replace(build_directory_manifest(tmp_path), perceptual_hashes={})
    with pytest.raises(InputError, match=r"test\.png: has no perceptual hash"):
        find_copies(tmp_path, manifest)


def test_hash_search_equals_brute_force():
    rng = np.random.default_rng(0)

    def flip_bits(value, bit_count):
        return value ^ sum(1 << bit for bit in rng.choice(64, bit_count, replace=False).tolist())

    references = [flip_bits(0, 10) for _ in range(200)]  # many share a chunk
    queries = [flip_bits(value, index % 12) for index, value in enumerate(references)]
    expected = [any((query ^ value).bit_count() <= 7 for value in references) for query in queries]
    is_near = find_near_hashes(
        [f"{value:x}" for value in queries], [f"{value:x}" for value in references]
    )
    assert is_near.tolist() == expected
