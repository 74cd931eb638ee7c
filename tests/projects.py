"""Test projects, and two ways to run them: with DVC, and by calling the stages in this process."""

import csv
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from graphlib import TopologicalSorter
from pathlib import Path
from unittest.mock import patch

import yaml

from tests.builders import REPOSITORY_ROOT, read_default_params, write_file

TINY_PRESET = {
    "min_size": 64,
    "max_size": 64,
    "epochs": 0.2,
    "rpn_post_nms_top_n_train": 20,
    "box_batch_size_per_image": 4,
    "rpn_post_nms_top_n_test": 5,
}

_SOURCE_DIRECTORIES = ("zsd", "stages", "docs")
_SOURCE_FILES = (
    *("pyproject.toml", "README.md", "LICENSE", "dvc.yaml", "params.yaml"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
)
_PIP_OPTIONS = "-q --no-deps --no-build-isolation --no-index"


def read_code_blocks(page, language):
    """Return the fenced code blocks of `language` in the documentation file `page`."""
    text = (REPOSITORY_ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def create_small_params(backbone_directory):
    """Return params with one method, backbone, preset and dataset. DVC parses them repeatedly."""
    params = read_default_params()
    params.update(method="ridge", dataset="shapes", backbone="dinov2_small", regime="cached")
    params.update(methods={"ridge": {"vectors": "attributes"}}, variants={}, figures=["ridge"])
    params.update(folds={"count": 1}, tune={}, external={}, download={}, tables={}, means={})
    backbone = params["backbones"]["dinov2_small"]
    backbone.update(weights=str(backbone_directory), size=192, layers=1, proposal_layers=[1])
    params["backbones"] = {"dinov2_small": backbone}
    params["presets"] = {"small": params["presets"]["small"]}
    params["datasets"] = {"shapes": params["datasets"]["shapes"]}
    params["end_to_end"]["preset"] = "small"
    params["propose"].update(per_image=10, channels=16)
    params["train"].update(seeds=2)
    return params


def write_params(project, params):
    write_file(project / "params.yaml", yaml.safe_dump(params, sort_keys=False))


def run_process(directory, command, expected_exit_code=0, **variables):
    """Run `command` in `directory`, with the environment `variables` added."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {
        "PATH": search_path,
        "DVC_SITE_CACHE_DIR": str(directory.parent / "site"),
    }
    environment.pop("ZSD_DATA", None)
    process = subprocess.run(
        shlex.split(command),
        cwd=directory,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process


def run_dvc(project, command):
    """Return the stages that `command` executed, except `download`, which always runs."""
    output = run_process(project, command).stdout
    return set(re.findall(r"Running stage '(.*)'", output)) - {"download"}


def create_initialized_project(directory, package_type):
    """Install zsd outside the checkout, from a "wheel" or from "git", and run `zsd init`."""
    source_directory = directory / "source"
    ignore = shutil.ignore_patterns("__pycache__")
    for name in _SOURCE_DIRECTORIES:
        shutil.copytree(REPOSITORY_ROOT / name, source_directory / name, ignore=ignore)
    (source_directory / ".dvc").mkdir()
    for name in _SOURCE_FILES:
        shutil.copyfile(REPOSITORY_ROOT / name, source_directory / name)
    if package_type == "wheel":
        run_process(directory, f"python -m pip wheel {_PIP_OPTIONS} ./source")
        (package,) = (wheel.name for wheel in directory.glob("zsd-*.whl"))
    else:
        run_process(source_directory, "git init -q")
        _set_git_identity(source_directory)
        commit_all(source_directory)
        package = f"git+{source_directory.as_uri()}"
    install_options = f"{_PIP_OPTIONS} --no-compile --target installed"
    run_process(directory, f"python -m pip install {install_options} {package}")
    shutil.rmtree(source_directory)

    # The marker shows that `zsd init` copied the installed package, and not the checkout.
    write_file(directory / "installed/zsd/origin.txt", package_type)
    python_path = str(directory / "installed")
    run_process(directory, "installed/bin/zsd init project", PYTHONPATH=python_path)
    assert (directory / "project/zsd/origin.txt").read_text() == package_type
    return directory / "project"


def create_reproduced_project(directory, tiny_backbone, tiny_resnet):
    """Return a project after `dvc repro` and a commit. A test that changes it must use a copy."""
    project = create_initialized_project(directory, "wheel")
    (method_source,) = read_code_blocks("docs/add-a-method.md", "python")
    write_file(project / "zsd/methods/bilinear.py", method_source)
    params = create_small_params(tiny_backbone)
    params["methods"] |= yaml.safe_load(read_code_blocks("docs/add-a-method.md", "yaml")[0])
    params["variants"] = {"ridge_regularized": {"method": "ridge", "alpha": 30}}
    params["backbones"]["second"] = params["backbones"]["dinov2_small"] | {"size": 84}
    params["datasets"]["shapes"].update(smoke=False, vectors={"attributes": "attributes.csv"})
    params["presets"]["small"].update(TINY_PRESET, weights=str(tiny_resnet))
    write_params(project, params)
    run_process(project, "dvc repro")
    commit_all(project)
    return project


def copy_project(project, directory):
    """Copy `project` with its DVC cache and outputs."""
    return shutil.copytree(project, directory / "project")


def clone_project(project, directory):
    """Clone `project`, which leaves out its DVC cache and outputs."""
    run_process(project, f"git clone -q . {shlex.quote(str(directory / 'project'))}")
    _set_git_identity(directory / "project")
    return directory / "project"


def commit_all(repository):
    run_process(repository, "git add .")
    run_process(repository, "git commit -qm 'Add all files'")


def _set_git_identity(repository):
    run_process(repository, "git config user.name test")
    run_process(repository, "git config user.email test@example.org")


def run_stages_in_process(project):
    """Run every stage of dvc.yaml in dependency order, as `dvc repro -f` does but much faster."""
    stages = _expand_stages(yaml.safe_load((project / "params.yaml").read_text()))
    producers = {
        command: [
            other_command
            for other_command, (_, outputs) in stages.items()
            if any(_paths_overlap(dep, output) for dep in deps for output in outputs)
        ]
        for command, (deps, _) in stages.items()
    }
    with chdir(project), patch.dict(os.environ):
        os.environ.pop("ZSD_DATA", None)
        for command in TopologicalSorter(producers).static_order():
            _, outputs = stages[command]
            for output in outputs:
                _remove_path(output)
            _, _, module_name, *arguments = command.split()
            script = REPOSITORY_ROOT / f"{module_name.replace('.', '/')}.py"
            with patch.object(sys, "argv", [module_name, *arguments]):
                runpy.run_path(str(script), run_name="__main__")
            assert [output for output in outputs if not output.exists()] == []


def _expand_stages(params):
    """Return the deps and the outputs of each stage instance, by its command."""
    definitions = yaml.safe_load((REPOSITORY_ROOT / "dvc.yaml").read_text())["stages"]
    stages = {}
    for definition in definitions.values():
        keys = params[definition["foreach"].strip("${}")] if "foreach" in definition else [""]
        for key in keys:
            template = json.dumps(definition.get("do", definition))
            stage = json.loads(_interpolate(template, params | {"key": key}))
            entries = [*stage.get("outs", []), *stage.get("metrics", [])]
            outputs = [entry if isinstance(entry, str) else next(iter(entry)) for entry in entries]
            stages[stage["cmd"]] = (list(map(Path, stage["deps"])), list(map(Path, outputs)))
    return stages


def _interpolate(template, params):
    def get_value(match):
        value = params
        for key in match[1].split("."):
            value = value[key]
        return value

    return re.sub(r"\$\{(.*?)\}", get_value, template)


def _paths_overlap(first, second):
    return first.is_relative_to(second) or second.is_relative_to(first)


def _remove_path(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
