"""`zsd compare`."""

import os
import subprocess
import sys

import pytest
from pytest import approx

from tests.builders import REPOSITORY_ROOT
from tests.result_projects import (
    run_for_error,
    run_for_json,
    write_cached_record,
    write_params,
    write_results_project,
)
from zsd.cli import main
from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import DatasetState


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_results_project()


def test_compare_gives_paired_difference_of_each_headline_metric(capsys):
    result = run_for_json(capsys, "compare", "ms_zero", "ridge")
    assert result["a"]["row"] == "dinov2_small/ms_zero"
    assert result["notes"] == []
    assert list(result["metrics"]) == list(HEADLINE_METRICS)
    recall = result["metrics"]["zsd_recall50"]
    assert [recall["a"], recall["b"], recall["difference"]] == [65, 45, 20]
    # The rows differ on 12 of 60 objects. Unpaired, the margin would be 19 points.
    expected_margin = 1.1 * 1.96 * 100 * (0.2 * 0.8 / 60) ** 0.5
    assert [recall["low"], recall["high"]] == approx(
        [20 - expected_margin, 20 + expected_margin], abs=2
    )


def test_equal_detections_of_different_backbones_differ_by_zero_and_tracks_are_named(capsys):
    result = run_for_json(capsys, "compare", "ridge", "resnet50/ridge")
    assert result["metrics"]["zsd_map50"]["low"] == result["metrics"]["zsd_map50"]["high"] == 0
    assert "A is label_free and B is imagenet" in result["notes"][0]


@pytest.mark.parametrize(
    ("name", "row_id", "expected_difference", "expected_note"),
    [
        ("devise", "end_to_end/ms_zero_voc/devise", 0, "tracks differ"),
        ("owl_vit", "siglip/owl_vit", 55, "trained on boxes of the unseen classes"),
        ("external/theirs", "external/theirs", 55, "Not measured for both rows: gzsd_seen_map50"),
    ],
)
def test_compare_accepts_every_row_type(capsys, name, row_id, expected_difference, expected_note):
    result = run_for_json(capsys, "compare", name, "ridge")
    assert result["a"]["row"] == row_id
    assert result["metrics"]["zsd_recall50"]["difference"] == expected_difference
    assert expected_note in " ".join(result["notes"])


def test_compare_accepts_variant(capsys):
    result = run_for_json(capsys, "compare", "ms_zero_max", "ridge")
    assert result["metrics"]["zsd_recall50"]["difference"] == -20


def test_text_output_says_whether_interval_excludes_zero(capsys):
    main(["compare", "ridge", "ms_zero"])
    lines = capsys.readouterr().out.splitlines()
    (cells,) = [line.split() for line in lines if line.startswith("zsd_recall50")]
    assert cells[1:4] == ["45.0", "65.0", "-20.0"]
    assert cells[-1] == "yes"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rigde ms_zero", "unknown row 'rigde'. Did you mean 'ridge'?"),
        ("resnet/ridge ms_zero", "Did you mean 'resnet50/ridge'"),
        ("sb ridge", "Choose from: resnet50/sb, siglip/sb."),
        ("ridge dinov2_small/ridge", "are the same row"),
        ("ridge sb --dataset shapes", "no results; run `dvc exp run -S dataset=shapes`"),
        ("ridge sb --dataset shape", "unknown dataset 'shape'"),
    ],
)
def test_compare_rejects_invalid_names(capsys, arguments, message):
    assert message in run_for_error(capsys, "compare", *arguments.split())


def test_compare_rejects_stale_row(capsys):
    write_params(seed=1)
    error = run_for_error(capsys, "compare", "ms_zero", "ridge")
    assert "dinov2_small/ms_zero is stale (changed: seed); run `dvc exp run" in error


def test_compare_rejects_rows_of_different_splits(capsys, config):
    config.paths.records.dataset_state.unlink()  # so that neither row is known to be stale
    write_cached_record(config, "resnet50", {"ridge": 54}, DatasetState("other", "images hash", {}))
    assert "different splits" in run_for_error(capsys, "compare", "ridge", "resnet50/ridge")


def test_compare_outside_project_names_params_file(capsys, tmp_path):
    (tmp_path / "params.yaml").unlink()
    assert "params.yaml not found" in run_for_error(capsys, "compare", "a", "b")


def test_compare_and_table_do_not_import_torch():
    code = (
        "import sys; from zsd.cli import main; main(['compare', 'ms_zero', 'ridge']); "
        "main(['table']); print(*sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert b"zsd.commands.table" in output.split()
    assert b"torch" not in output.split()
