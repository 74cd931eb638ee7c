"""The `zsd evaluate` command."""

import json
import os
import subprocess
import sys

import pytest

from tests.builders import (
    REPOSITORY_ROOT,
    create_coco_annotations,
    create_coco_results,
    write_file,
)
from zsd.cli import main


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    write_file(tmp_path / "annotations.json", create_coco_annotations())
    write_file(tmp_path / "results.json", create_coco_results())
    monkeypatch.chdir(tmp_path)


def test_json_output_has_class_and_mean_metrics(capsys):
    options = ["--unseen", "dog", "--ap", "voc", "--json"]
    main(["evaluate", "annotations.json", "results.json", *options])
    result = json.loads(capsys.readouterr().out)
    assert result["per_class"]["dog"]["ap50"] == 50
    assert result["seen"]["map50"] == 100


def test_text_output_ends_with_mean_over_all_classes(capsys):
    main(["evaluate", "annotations.json", "results.json", "--ap", "voc"])
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert last_line.split()[:2] == ["[all]", "75.00"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["results.json", "annotations.json"], "results.json: not a COCO annotation file"),
        (["annotations.json", "results.json", "--unseen", "dgo"], "Did you mean 'dog'"),
    ],
)
def test_invalid_input_exits_2_with_message(capsys, arguments, message):
    with pytest.raises(SystemExit) as exit_info:
        main(["evaluate", *arguments])
    output = capsys.readouterr()
    assert exit_info.value.code == 2
    assert message in output.err
    assert not output.out


def test_evaluate_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "zsd"]
    command += ["evaluate", "annotations.json", "results.json"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0
    assert "zsd.cli" in process.stderr
    assert "torch" not in process.stderr
