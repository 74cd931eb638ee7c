"""A full disk, corrupt array stores, and files that are modified in place."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.builders import create_coco_annotations, create_noise_image, limit_file_size, write_file
from tests.projects import create_small_params
from zsd import InputError
from zsd.config.loader import parse_project_config
from zsd.pipeline.download import download_inputs
from zsd.utils.array_store import finalize_cache, open_array, write_arrays
from zsd.utils.files import write_text


def test_full_disk_error_names_the_file_and_keeps_its_content(tmp_path):
    path = write_file(tmp_path / "table.csv", "old")
    with limit_file_size(100_000), pytest.raises(OSError, match=r"/table\.csv'"):
        write_text(path, "new" * 100_000)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_array_store_recovers_from_a_full_disk(tmp_path):
    rows = np.random.default_rng(0).random((9, 4000))

    def generate_batches(first_index):
        return ({"rows": row} for row in rows[first_index:])

    def write_rows():
        write_arrays(tmp_path, "key", {"rows": ("f8", rows.shape)}, len(rows), generate_batches)

    with limit_file_size(100_000), pytest.raises(OSError, match=tmp_path.name):
        write_rows()
    with pytest.raises(InputError, match=r"rows\.npy: corrupt or truncated"):
        open_array(tmp_path / "rows.npy")
    write_rows()
    assert np.array_equal(open_array(tmp_path / "rows.npy"), rows)


def test_finalized_cache_holds_only_arrays(tmp_path):
    write_file(tmp_path / "work/.progress.json.7.tmp", "left by a killed run")
    batches = [{"a": np.ones(1)}]
    write_arrays(tmp_path / "work", "key", {"a": ("f4", (1,))}, 1, lambda _: iter(batches))
    finalize_cache(tmp_path / "work", tmp_path / "output")
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["a.npy"]


@pytest.fixture
def run_download(tmp_path, monkeypatch):
    """A function that runs the `download` stage on a small project, and returns its outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZSD_DATA", raising=False)
    monkeypatch.setattr("zsd.utils.file_cache._MIN_FILE_AGE_SECONDS", -1)
    params = create_small_params("weights") | {"dataset": "custom", "vectors": "paper"}
    sources = [{"annotations": "annotations.json"}]
    params["datasets"]["custom"] = {
        "train": sources,
        "test": sources,
        "unseen": [],
        "vectors": {"words": "words.txt"},
    }
    write_file(Path("data/annotations.json"), create_coco_annotations())
    write_file(Path("data/words.txt"), "cat 1 0\n")
    write_file(Path("weights/model.safetensors"), "10")
    for image_id in (1, 2):  # a BMP stays readable after any of its pixel bytes changes
        create_noise_image(image_id).resize((100, 80)).save(f"data/{image_id}.jpg", "BMP")

    def run_download():
        download_inputs(parse_project_config(params))
        return {path.stem: path.read_bytes() for path in Path("artifacts/custom").rglob("*.json")}

    return run_download


@pytest.mark.parametrize(
    ("file_name", "expected_outputs"),
    [
        ("data/2.jpg", {"manifest"}),
        ("data/annotations.json", {"manifest"}),
        ("data/words.txt", {"vectors", "files"}),
        ("weights/model.safetensors", {"backbone", "files"}),
    ],
)
def test_edit_with_same_size_and_mtime_changes_only_its_outputs(
    run_download, file_name, expected_outputs
):
    original_outputs = run_download()
    path = Path(file_name)
    original_stat = path.stat()
    prefix, _, suffix = path.read_bytes().rpartition(b"0")
    while path.stat().st_ctime_ns == original_stat.st_ctime_ns:  # the clock may be coarse
        path.write_bytes(prefix + b"1" + suffix)
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    outputs = run_download()
    assert {name for name in outputs if outputs[name] != original_outputs[name]} == expected_outputs


def test_unchanged_image_is_not_decoded_again(run_download, monkeypatch):
    original_outputs = run_download()
    monkeypatch.setattr("zsd.data.sources.load_thumbnails", None)
    assert run_download() == original_outputs
