"""The `zsd inspect` command."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from tests.builders import REPOSITORY_ROOT, create_coco_annotations, write_file
from zsd.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    write_file(tmp_path / "annotations.json", create_coco_annotations())
    monkeypatch.chdir(tmp_path)


def run_inspect(capsys, *options):
    """Return the parsed JSON output for annotations.json."""
    main(["inspect", "annotations.json", *options, "--json"])
    return json.loads(capsys.readouterr().out)


def test_inspect_counts_images_and_boxes(capsys):
    assert run_inspect(capsys) == {"images": 2, "boxes": 3, "classes": {"cat": 1, "dog": 2}}


def test_inspect_reports_problems_and_previews_split(capsys, tmp_path):
    coco = create_coco_annotations()
    degenerate_xywh = [0, 0, 0, 5]
    out_of_bounds_xywh = [90, 0, 30, 5]
    duplicate_xywh = [20, 20, 40, 40]
    for box_xywh in (degenerate_xywh, out_of_bounds_xywh, duplicate_xywh):
        coco["annotations"].append({"image_id": 2, "category_id": 2, "bbox": box_xywh})
    write_file(tmp_path / "annotations.json", coco)
    Image.new("RGB", (100, 80)).save(tmp_path / "1.jpg")  # 2.jpg is missing

    report = run_inspect(capsys, "--unseen", "cat")
    assert {name: problem["count"] for name, problem in report["problems"].items()} == {
        "unusable_images": 1,
        "boxes_without_area": 1,
        "boxes_outside_their_image": 1,
        "repeated_boxes": 1,
    }
    assert report["split"]["images"] == 1
    assert report["split"]["classes"] == {"dog": 3}

    report = run_inspect(capsys, "--unseen", "dog")
    assert report["split"]["seen_without_boxes"] == ["cat"]


def test_missing_dataset_exits_2_with_a_message(capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(["inspect", "none.json"])
    output = capsys.readouterr()
    assert exit_info.value.code == 2
    assert "none.json: no such file" in output.err
    assert output.out == ""


def test_inspect_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "zsd", "inspect", "annotations.json"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0
    assert "zsd.cli" in process.stderr
    assert "torch" not in process.stderr
