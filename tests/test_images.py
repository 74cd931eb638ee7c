"""Image formats, EXIF orientation, metadata and bit depth."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from tests.builders import create_noise_image, write_file
from zsd import InputError
from zsd.data.images import is_image_file, load_image, read_image_size, verify_image
from zsd.data.readers import read_annotations

STORED_IMAGE = create_noise_image(0).crop((0, 0, 12, 8))


def create_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def write_16_bit_rgb_png(path, values):
    """Pillow cannot write this format."""
    height, width, _ = values.shape
    scanlines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">2I5B", width, height, 16, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(scanlines))
        PngImagePlugin.putchunk(file, b"IEND")


def write_16_bit_rgb_tiff(path, values, is_compressed):
    """Pillow cannot write this format."""
    height, width, _ = values.shape
    data = values.astype("<u2").tobytes()
    if is_compressed:
        data = zlib.compress(data)
    tags = {
        ExifTags.Base.ImageWidth: width,
        ExifTags.Base.ImageLength: height,
        ExifTags.Base.BitsPerSample: 16,
        ExifTags.Base.Compression: 8 if is_compressed else 1,
        ExifTags.Base.PhotometricInterpretation: 2,
        ExifTags.Base.StripOffsets: 8,
        ExifTags.Base.SamplesPerPixel: 3,
        ExifTags.Base.StripByteCounts: len(data),
    }
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(data))
    path.write_bytes(header + data + struct.pack("<H", len(tags)) + entries + bytes(4))


def write_yolo_dataset(directory, filenames):
    (directory / "images/val").mkdir(parents=True)
    for filename in filenames:
        path = directory / "images/val" / filename
        STORED_IMAGE.save(path)
        write_file(directory / f"labels/val/{path.stem}.txt", "0 0.5 0.5 0.5 0.5\n")
    return write_file(directory / "data.yaml", "val: images/val\nnames: [heron]\n")


def test_yolo_dataset_lists_every_decodable_format(tmp_path):
    filenames = ["a.jp2", "b.MPO", "c.ppm", "d.avif", "e.tga", "f.jpe", "g.pgm"]
    annotations = read_annotations(write_yolo_dataset(tmp_path, filenames))
    assert annotations.image_count == len(filenames)
    assert annotations.box_count == len(filenames)


@pytest.mark.parametrize(("filename", "format_name"), [("a.HEIC", "HEIC"), ("a.dng", "DNG")])
def test_undecodable_format_is_named(tmp_path, filename, format_name):
    STORED_IMAGE.save(tmp_path / filename, "TIFF")  # like the thumbnail of a DNG file
    assert is_image_file(filename)
    with pytest.raises(InputError, match=f"{filename}: {format_name} cannot be decoded"):
        load_image(tmp_path / filename)


def test_drawn_images_do_not_join_a_yolo_dataset(tmp_path):
    dataset_path = write_yolo_dataset(tmp_path, ["a.jpg"])
    for filename in ("a.boxes.jpg", "a.2.boxes.jpg"):
        STORED_IMAGE.save(tmp_path / "images/val" / filename)
    assert read_annotations(dataset_path).image_ids == ["a"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        ("tif", "RGB", {}),
        ("tif", "L", {}),  # Pillow maps this mode into memory
        ("tif", "RGB", {"compression": "tiff_lzw"}),
        ("png", "RGB", {}),
        ("webp", "RGB", {"lossless": True}),
        ("avif", "L", {"quality": 100}),
    ],
)
def test_orientation_is_applied_once(tmp_path, orientation, suffix, mode, options):
    path = tmp_path / f"a.{suffix}"
    stored = STORED_IMAGE.convert(mode)
    stored.save(path, exif=create_exif(orientation), **options)
    stored.info["exif"] = create_exif(orientation).tobytes()
    upright = ImageOps.exif_transpose(stored)

    assert read_image_size(path) == upright.size
    assert verify_image(path) == upright.size
    assert np.array_equal(load_image(path), upright.convert("RGB"))
    if upright.size != stored.size:
        assert verify_image(path, stored.size) == stored.size
        assert np.array_equal(load_image(path, stored.size), stored.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg"])
def test_malformed_exif_is_ignored(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    STORED_IMAGE.save(path, exif=b"Exif\0\0not a TIFF header")
    assert verify_image(path) == STORED_IMAGE.size
    assert load_image(path).size == STORED_IMAGE.size


@pytest.mark.parametrize("chunk_type", ["zTXt", "iTXt", "iCCP"])
def test_png_with_large_metadata_is_read(tmp_path, chunk_type):
    text = "x" * (5 << 20)
    png_info = PngImagePlugin.PngInfo()
    if chunk_type == "zTXt":
        png_info.add_text("comment", text, zip=True)
    if chunk_type == "iTXt":
        png_info.add_itxt("XML:com.adobe.xmp", text, zip=True)
    icc_profile = text.encode() if chunk_type == "iCCP" else None
    STORED_IMAGE.save(tmp_path / "a.png", pnginfo=png_info, icc_profile=icc_profile)
    image = load_image(tmp_path / "a.png")
    assert np.array_equal(image, STORED_IMAGE)
    image.save(tmp_path / "a.jpg")  # a JPEG comment is limited to 64 KiB


def test_metadata_over_the_limit_is_an_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 100)
    STORED_IMAGE.save(tmp_path / "a.png", icc_profile=bytes(1000))
    with pytest.raises(InputError, match=r"a\.png: not a readable image.*too large"):
        verify_image(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["png", "tif", "jp2", "pgm"])
@pytest.mark.parametrize(("low", "high"), [(0, 1023), (300, 4095), (0, 16383), (29000, 31000)])
def test_sensor_values_have_equal_contrast_in_16_and_32_bits(tmp_path, suffix, low, high):
    values = np.linspace(low, high, 64).round().reshape(8, 8)
    Image.fromarray(values.astype(np.uint16)).save(tmp_path / f"16.{suffix}")
    Image.fromarray(values.astype(np.int32)).save(tmp_path / "32.tif")
    image = load_image(tmp_path / f"16.{suffix}")
    assert np.array_equal(image, load_image(tmp_path / "32.tif"))
    assert image.getextrema()[0] == (0, 255)


@pytest.mark.parametrize("file_format", ["png", "tiff", "deflate tiff"])
@pytest.mark.parametrize("scale", [4, 16, 257])
def test_16_bit_color_image_keeps_its_contrast(tmp_path, file_format, scale):
    expected = np.linspace(0, 255, 192).round().astype(np.uint16).reshape(8, 8, 3)
    path = tmp_path / "a"
    if file_format == "png":
        write_16_bit_rgb_png(path, expected * scale)
    else:
        write_16_bit_rgb_tiff(path, expected * scale, file_format == "deflate tiff")
    assert np.array_equal(load_image(path), expected)


def test_dark_image_converted_from_8_bits_keeps_its_values(tmp_path):
    expected = np.arange(10, 26, dtype=np.uint16).reshape(4, 4)
    Image.fromarray(expected * 257).save(tmp_path / "a.png")
    assert np.array_equal(load_image(tmp_path / "a.png").convert("L"), expected)
