"""The limits on image size, file size and class count."""

import pytest

from tests.builders import create_coco_annotations, write_file
from zsd import InputError
from zsd.data.images import load_image, read_image_size
from zsd.data.readers import read_annotations
from zsd.utils.limits import MAX_CLASS_COUNT, MAX_FILE_BYTES


def write_ppm_header(path, width, height):
    return write_file(path, f"P6 {width} {height} 255\n")


@pytest.mark.filterwarnings("error")
def test_200_megapixel_image_is_accepted(tmp_path):
    path = write_ppm_header(tmp_path / "a.ppm", 16320, 12240)
    assert read_image_size(path) == (16320, 12240)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side_length", [16_000, 100_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side_length):
    path = write_ppm_header(tmp_path / "a.ppm", side_length, side_length)
    with pytest.raises(InputError, match=r"a\.ppm: over the limit of 250,000,000 pixels"):
        load_image(path)


def test_oversized_file_is_rejected_before_reading(tmp_path):
    path = tmp_path / "a.json"
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 4 GiB"):
        read_annotations(path)


def test_too_many_classes_are_rejected(tmp_path):
    coco = create_coco_annotations()
    coco["categories"] = [{"id": label, "name": str(label)} for label in range(MAX_CLASS_COUNT + 1)]
    with pytest.raises(InputError, match="25,001 classes"):
        read_annotations(write_file(tmp_path / "a.json", coco))
