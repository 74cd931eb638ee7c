"""The pipeline under DVC, with a tiny backbone and the manual's example as a new method."""

import json
import shlex

import pytest

from tests.builders import write_file
from tests.projects import (
    clone_project,
    copy_project,
    read_csv_rows,
    read_json,
    run_dvc,
    run_process,
    write_params,
)
from zsd.cli import main
from zsd.config.loader import read_params
from zsd.evaluation.predictions import Predictions
from zsd.structures.split import Split

IDLE_STAGES = {"end_to_end", "end_to_end_row"}  # they do nothing in the cached regime
END_TO_END_DIRECTORY = "artifacts/shapes/end_to_end/small/bilinear"
LAUNCHER_SCRIPT = 'echo "$@" >> ../launcher.log\nexec python "$@"\n'


@pytest.fixture
def project_copy(project, tmp_path):
    return copy_project(project, tmp_path)


@pytest.fixture(scope="module")
def clone(project, tmp_path_factory):
    """A fresh clone, after its first command. Its tests continue in it, in file order."""
    clone = clone_project(project, tmp_path_factory.mktemp("clone"))
    run_process(clone, "dvc exp run -S method=bilinear report")
    return clone


@pytest.fixture(scope="module")
def end_to_end_project(project, tmp_path_factory):
    """A copy of the project, after an end-to-end experiment under a launcher that logs."""
    copy = copy_project(project, tmp_path_factory.mktemp("end_to_end"))
    write_file(copy.parent / "launcher.sh", LAUNCHER_SCRIPT)
    launcher = shlex.quote("launcher='sh ../launcher.sh'")
    run_process(copy, f"dvc exp run -S regime=end_to_end -S method=bilinear -S {launcher}")
    return copy


def read_metrics_files(project):
    paths = (project / "metrics").rglob("*.*")
    return {path.relative_to(project): path.read_bytes() for path in paths}


def read_leaderboard(project):
    return read_csv_rows(project / "metrics/shapes/leaderboard.csv")


def load_end_to_end_detections(project):
    predictions = Predictions.load(project / END_TO_END_DIRECTORY / "detections")
    return predictions.seeds[0].detections["all"]


def test_every_method_and_variant_has_a_row(project):
    rows = {row["method"]: row for row in read_leaderboard(project)}
    assert set(rows) == {"ridge", "bilinear", "ridge_regularized"}
    for row in rows.values():
        assert (row["track"], row["regime"], row["seeds"]) == ("label_free", "cached", "2")
        assert 0 < float(row["zsd_map50_low"]) < float(row["zsd_map50"])
        assert float(row["zsd_map50"]) < float(row["zsd_map50_high"])
    assert rows["ridge_regularized"]["zsd_map50"] != rows["ridge"]["zsd_map50"]
    assert float(rows["bilinear"]["zsd_map50_std"]) > 0


def test_example_method_has_under_40_lines(project):
    assert len((project / "zsd/methods/bilinear.py").read_text().splitlines()) < 40


def test_summary_has_held_out_metrics_from_model_selection(project):
    summary = read_json(project / "metrics/summary.json")
    selection = read_json(project / "artifacts/shapes/dinov2_small/train/ridge/selection.json")
    assert summary["held_out_zsd_map50"] == selection["held_out_metrics"]["zsd_map50"]
    assert 0 < summary["held_out_zsd_map50"] != summary["zsd_map50"]


def test_second_repro_runs_no_stage(project):
    assert run_dvc(project, "dvc repro") == set()


def test_experiment_in_fresh_clone_writes_summary(project, clone):
    (expected,) = (row for row in read_leaderboard(project) if row["method"] == "bilinear")
    summary = read_json(clone / "metrics/summary.json")
    assert summary["method"] == "bilinear"
    assert summary["zsd_map50"] == float(expected["zsd_map50"])


def test_fresh_clone_reproduces_identical_bytes(project, clone):
    executed_stages = run_dvc(clone, "dvc exp run -S method=ridge")
    assert {"train@ridge", "collect", "leaderboard"} <= executed_stages
    assert read_metrics_files(clone) == read_metrics_files(project)
    for name in ("report.html", "dinov2_small/train/bilinear/seed1.safetensors"):
        path = f"artifacts/shapes/{name}"
        assert (clone / path).read_bytes() == (project / path).read_bytes()


def test_detect_names_command_that_restores_removed_model(project, clone, monkeypatch, capsys):
    model = "artifacts/shapes/dinov2_small/train/ridge"
    run_process(clone, "dvc exp run -S backbone=second -S method=ridge -S ~methods.bilinear")
    monkeypatch.chdir(clone)
    image = "artifacts/shapes/generate/images/test_0001.jpg"
    arguments = ["detect", image, "--classes", "plain cross", "--model", model, "--min-score", "0"]
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    restore_command = capsys.readouterr().err.rpartition(": ")[2]

    assert run_dvc(clone, restore_command) <= {"check"}
    weights_path = f"{model}/seed0.safetensors"
    assert (clone / weights_path).read_bytes() == (project / weights_path).read_bytes()
    main(arguments)
    assert "plain cross" in capsys.readouterr().out


def test_selecting_another_method_retrains_nothing(project_copy):
    executed_stages = run_dvc(project_copy, "dvc exp run -S method=bilinear")
    assert executed_stages == {"check", "report", *IDLE_STAGES}
    changes = json.loads(run_process(project_copy, "dvc metrics diff --json").stdout)
    assert changes["metrics/summary.json"]["zsd_map50"]["diff"] != 0


def test_removing_a_method_needs_no_other_edit_and_report_follows_exp_apply(project_copy):
    """`variants` and `figures` still name the removed method."""
    report_path = project_copy / "artifacts/shapes/report.html"
    original_report = report_path.read_bytes()
    run_process(project_copy, "dvc exp run -n removed -S method=bilinear -S ~methods.ridge")
    assert [row["method"] for row in read_leaderboard(project_copy)] == ["bilinear"]
    experiment_report = report_path.read_bytes()
    assert experiment_report != original_report

    run_process(project_copy, "git reset -q --hard")
    run_process(project_copy, "dvc checkout")
    assert report_path.read_bytes() == original_report
    run_process(project_copy, "dvc exp apply removed")
    assert report_path.read_bytes() == experiment_report


def test_reproduce_adds_a_table_and_restores_the_selection(project_copy):
    params = read_params(project_copy / "params.yaml")
    params["tables"] = {"second": {"dataset": "shapes", "backbone": "second"}}
    params["methods"] = {"ridge": params["methods"]["ridge"]}
    write_params(project_copy, params)
    output = run_process(project_copy, "python -m zsd reproduce --json").stdout
    assert json.loads(output)["tables"] == ["second"]
    assert {row["backbone"] for row in read_leaderboard(project_copy)} == {"dinov2_small", "second"}
    assert read_params(project_copy / "params.yaml") == params


def test_editing_a_method_reruns_only_that_method(project_copy):
    path = project_copy / "zsd/methods/bilinear.py"
    write_file(path, path.read_text().replace("= 0.1", "= 0.5"))
    executed_stages = run_dvc(project_copy, "dvc repro evaluate")
    assert executed_stages == {"check", "train@bilinear", "evaluate@bilinear"}


def test_editing_shared_layers_invalidates_training_but_not_features(project_copy):
    path = project_copy / "zsd/methods/shared/layers.py"
    write_file(path, path.read_text() + "# edited\n")
    changed_stages = set(json.loads(run_process(project_copy, "dvc status --json").stdout))
    assert {"train@ridge", "train@bilinear"} <= changed_stages
    assert not {"propose", "features", "folds"} & changed_stages


def test_launcher_starts_the_distributed_stage(end_to_end_project):
    assert (end_to_end_project.parent / "launcher.log").read_text() == "-m stages.end_to_end\n"


def test_end_to_end_adds_a_row_and_keeps_cached_rows(project, end_to_end_project):
    assert read_json(end_to_end_project / "metrics/summary.json")["regime"] == "end_to_end"
    *cached_rows, row = read_leaderboard(end_to_end_project)
    assert (row["method"], row["regime"], row["backbone"]) == ("bilinear", "end_to_end", "small")
    assert cached_rows == read_leaderboard(project)


def test_dvc_renders_the_plots(end_to_end_project):
    output = run_process(end_to_end_project, "dvc plots show --json --out ../plots").stdout
    plots = json.loads(output)
    assert "errors" not in plots
    curves = plots["data"]["metrics/shapes/dinov2_small/plots/precision_recall.csv"]
    assert "bilinear" in json.dumps(curves)
    assert "bilinear (small)" in json.dumps(plots["data"]["metrics/shapes/losses.csv"])


def test_end_to_end_model_gives_stored_detections(end_to_end_project):
    stored = load_end_to_end_detections(end_to_end_project)
    test = Split.load(end_to_end_project / "artifacts/shapes/split").test
    image_index = stored.image_indices[0]
    image = f"artifacts/shapes/generate/{test.image_files[image_index]}"
    options = f"--classes '{','.join(test.classes)}' --model bilinear --min-score 0 --json"
    process = run_process(end_to_end_project, f"python -m zsd detect {image} {options}")
    scores = [entry["score"] for entry in json.loads(process.stdout)]
    assert scores == pytest.approx(stored.scores[stored.image_indices == image_index], rel=0.05)


def test_changing_launcher_reruns_only_check(end_to_end_project, tmp_path):
    copy = copy_project(end_to_end_project, tmp_path)
    assert run_dvc(copy, "dvc exp run -S launcher=python") == {"check"}


@pytest.mark.parametrize("override", ["evaluate.nms=0.01", "+methods.bilinear.seen_weight=0.1"])
def test_inference_setting_rescores_without_retraining(end_to_end_project, tmp_path, override):
    copy = copy_project(end_to_end_project, tmp_path)
    assert run_dvc(copy, f"dvc exp run -S {override} end_to_end_row") == {"check", "end_to_end_row"}
    original_scores = load_end_to_end_detections(end_to_end_project).scores
    assert load_end_to_end_detections(copy).scores.tolist() != original_scores.tolist()


def test_end_to_end_row_remains_in_the_cached_regime(end_to_end_project, tmp_path):
    copy = copy_project(end_to_end_project, tmp_path)
    executed_stages = run_dvc(copy, "dvc exp run -S regime=cached -S launcher=python")
    assert "train@bilinear" not in executed_stages
    assert read_json(copy / "metrics/summary.json")["regime"] == "cached"
    assert (copy / "metrics/runs/shapes/end_to_end/small/bilinear/record.json").is_file()
    assert "small, end_to_end" in (copy / "metrics/shapes/leaderboard.md").read_text()
