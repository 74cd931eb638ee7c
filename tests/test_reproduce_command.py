"""`zsd reproduce`, with a fake `dvc`. tests/test_pipeline.py runs it with the real one."""

import subprocess

import pytest
from dvc.utils.hydra import apply_overrides

from tests.builders import write_file
from tests.result_projects import run_for_error, run_for_json, write_params
from zsd.config.loader import PARAMS_PATH, load_project_config

TABLES = {
    "first": {"dataset": "voc07_val", "backbone": "resnet50"},
    "end_to_end": {"base": "first", "preset": "mlc_cpu", "methods": "mlc, mlc_zsh"},
    "last": {"dataset": "coco_48_17", "backbone": "dinov2_small"},
}
EXPECTED_RUNS = [
    ("voc07_val", "resnet50", "cached", "ms_zero"),
    ("voc07_val", "resnet50", "end_to_end", "mlc"),
    ("voc07_val", "resnet50", "end_to_end", "mlc_zsh"),
    ("coco_48_17", "dinov2_small", "cached", "ms_zero"),
    ("voc", "dinov2_small", "cached", "ms_zero"),  # restores the selection
]


class FakeDvc:
    """Applies `-S` to params.yaml as DVC does, and fails once for `failing_method`."""

    def __init__(self):
        self.runs = []
        self.failing_method = None

    def __call__(self, command, **options):
        apply_overrides(PARAMS_PATH, command[4::2])
        config = load_project_config()
        if config.method == self.failing_method:
            self.failing_method = None
            return 255
        self.runs.append((config.dataset, config.backbone, config.regime, config.method))
        return 0


@pytest.fixture
def dvc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_params(tables=TABLES)
    fake = FakeDvc()
    monkeypatch.setattr(subprocess, "call", fake)
    return fake


def test_tables_run_in_order_and_selection_is_restored(dvc, capsys):
    original_config = load_project_config()
    assert run_for_json(capsys, "reproduce")["tables"] == list(TABLES)
    assert dvc.runs == EXPECTED_RUNS
    assert load_project_config() == original_config
    run_for_json(capsys, "reproduce", "last")
    assert dvc.runs[len(EXPECTED_RUNS) :] == EXPECTED_RUNS[-2:]


def test_second_call_resumes_at_the_failed_run(dvc, capsys):
    dvc.failing_method = "mlc_zsh"
    assert "method=mlc_zsh` exited with 255" in run_for_error(capsys, "reproduce")
    run_for_json(capsys, "reproduce")
    assert dvc.runs == EXPECTED_RUNS


@pytest.mark.parametrize("changed", ["params", "source"])
def test_changed_project_repeats_finished_runs(dvc, capsys, tmp_path, changed):
    dvc.failing_method = "mlc_zsh"
    run_for_error(capsys, "reproduce")
    if changed == "params":
        apply_overrides(PARAMS_PATH, ["evaluate.nms=0.6"])
    else:
        write_file(tmp_path / "zsd/methods/new.py", "")
    run_for_json(capsys, "reproduce")
    assert dvc.runs == EXPECTED_RUNS[:2] + EXPECTED_RUNS


def test_dry_run_only_prints_commands(dvc, capsys):
    (command,) = run_for_json(capsys, "reproduce", "first", "--dry-run")["commands"]
    assert command.startswith("dvc exp run -S dataset=voc07_val -S backbone=resnet50 ")
    assert dvc.runs == []


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"dataset": "voc07val"}, "tables.last: unknown dataset 'voc07val'"),
        ({"preset": "small"}, "needs both `preset` and `methods`"),
        ({"preset": "small", "methods": "mlk"}, "tables.last: unknown method 'mlk'"),
    ],
)
def test_invalid_entry_is_refused_before_any_run(dvc, capsys, overrides, expected_message):
    apply_overrides(PARAMS_PATH, [f"++tables.last.{k}={v}" for k, v in overrides.items()])
    assert expected_message in run_for_error(capsys, "reproduce")
    assert dvc.runs == []
