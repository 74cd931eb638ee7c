"""A user's YOLO dataset, local weights and external results, in a project installed from git."""

import shlex
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.builders import write_file
from tests.projects import (
    copy_project,
    create_initialized_project,
    create_small_params,
    read_code_blocks,
    read_csv_rows,
    read_json,
    run_dvc,
    run_process,
    write_params,
)
from zsd.cli import main
from zsd.structures.split import Split

SCRIPT_TAG = "<script>alert(1)</script>"
CLASSES = ["heron", "puffin", SCRIPT_TAG, "=1+1", "$(touch x)", "mésange"]


def write_yolo_dataset(directory):
    """Image N has one centered object of class N modulo 6."""
    rng = np.random.default_rng(0)
    description = {"train": "images/train", "val": "images/val", "names": CLASSES}
    write_file(directory / "data.yaml", description)
    for subset, image_count in (("train", 36), ("val", 12)):
        (directory / "images" / subset).mkdir(parents=True)
        for index in range(image_count):
            label = index % len(CLASSES)
            pixels = rng.integers(0, 60, (80, 100, 3), np.uint8)
            pixels[20:60, 25:75] += np.uint8([60 * (label % 3), 150 * (label // 3), 150])
            Image.fromarray(pixels).save(directory / f"images/{subset}/{subset} {index}.JPG")
            label_path = directory / f"labels/{subset}/{subset} {index}.txt"
            write_file(label_path, f"{label} .5 .5 .5 .5\r\n")


def create_external_results():
    """Return an exact detection of every validation object except the herons, with ids from 1."""
    return [
        {
            "image_id": f"val {index}",
            "category_id": index % len(CLASSES) + 1,
            "bbox": [25, 20, 50, 40],
            "score": 0.5,
        }
        for index in range(12)
        if CLASSES[index % len(CLASSES)] != "heron"
    ]


@pytest.fixture(scope="module")
def birds_project(tmp_path_factory, tiny_backbone):
    """Git tracks none of data/, weights/ and results.json."""
    project = create_initialized_project(tmp_path_factory.mktemp("git"), "git")
    write_yolo_dataset(project / "data/birds")
    write_file(project / "results.json", create_external_results())
    shutil.copytree(tiny_backbone, project / "weights")
    params = create_small_params("weights")
    for block in read_code_blocks("docs/data.md", "yaml"):
        for section, entries in yaml.safe_load(block).items():
            params[section] |= entries
    params["datasets"]["birds"]["unseen"] = ["heron", "puffin", SCRIPT_TAG]
    params["external"]["their_detector"]["category_offset"] = 1
    write_params(project, params | {"dataset": "birds"})
    run_process(project, "dvc repro")
    return project


def test_leaderboard_has_method_and_external_detector(birds_project):
    ridge, external = read_csv_rows(birds_project / "metrics/birds/leaderboard.csv")
    assert (ridge["method"], ridge["vectors"]) == ("ridge", "sentence")
    assert float(ridge["zsd_recall50"]) > 0
    assert (external["method"], external["track"]) == ("their_detector", "external")
    assert (external["zsd_map50"], external["test_seen_map50"]) == ("66.67", "100.0")


def test_report_escapes_class_names(birds_project):
    report = (birds_project / "artifacts/birds/report.html").read_text(encoding="utf-8")
    assert SCRIPT_TAG not in report
    assert "&lt;script&gt;alert(1)" in report


def test_documented_commands_run_and_new_class_needs_no_file(birds_project, monkeypatch, capsys):
    monkeypatch.chdir(birds_project)
    monkeypatch.delenv("ZSD_DATA", raising=False)
    for line in "".join(read_code_blocks("docs/data.md", "sh")).splitlines():
        main(shlex.split(line)[1:])
    output = capsys.readouterr().out
    assert "24 images" in output
    assert "bird 0." in output
    assert ".JPG  kiwi" in output


def test_edited_labels_and_images_rerun_split(birds_project, tmp_path):
    project = copy_project(birds_project, tmp_path)
    label_path = project / "data/birds/labels/val/val 3.txt"
    image_path = project / "data/birds/images/val/val 3.JPG"
    split_directory = project / "artifacts/birds/split"
    original_hashes = read_json(split_directory / "hashes.json")
    write_file(label_path, label_path.read_text() + "3 .2 .2 .1 .1\n")
    Image.open(image_path).rotate(180).save(image_path)

    assert run_dvc(project, "dvc repro split") == {"split"}
    assert Split.load(split_directory).test.box_count == 13
    assert read_json(split_directory / "hashes.json")["images"] != original_hashes["images"]


def test_temp_experiment_reads_untracked_data_and_weights(birds_project, tmp_path):
    project = copy_project(birds_project, tmp_path)
    original_params = (project / "params.yaml").read_text()
    executed_stages = run_dvc(project, "dvc exp run --temp -n sweep -S propose.epochs=1 propose")
    assert "propose" in executed_stages
    assert "split" not in executed_stages  # the run cache has it, so the data's hashes are equal
    assert (project / "params.yaml").read_text() == original_params
    assert "sweep" in run_process(project, "dvc exp list --name-only").stdout


def test_init_does_not_overwrite_a_project(birds_project, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["init", str(birds_project)])
    assert "already holds" in capsys.readouterr().err
