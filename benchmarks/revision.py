"""The `revision` job: DVC commands in the working tree, compared with an earlier git revision."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.project_copy import ProjectCopy
from benchmarks.timing import Timing
from zsd.config.loader import PARAMS_PATH
from zsd.utils.errors import InputError

BASELINE_REVISION = "a8fe566"  # the last commit of release 0.3.0
BASELINE_LABEL = "zsd 0.3.0"
_NO_OP_RUN_COUNT = 3


def time_revision(temporary_directory: Path) -> Iterator[Timing]:
    """Time three DVC commands at `BASELINE_REVISION`, and then in a copy of the working tree."""
    baseline = _clone_baseline(temporary_directory / "baseline")
    current = _copy_working_tree(temporary_directory / "current")
    for project in (baseline, current):
        project.run_python("-m", "compileall", "-q", "zsd", "stages")
        _require_own_package(project)

    baseline_seconds = _time_commands(baseline)
    current_seconds = _time_commands(current)
    for job, seconds in current_seconds.items():
        yield Timing(job, seconds, BASELINE_LABEL, baseline_seconds[job])


def _clone_baseline(directory: Path) -> ProjectCopy:
    """Clone the repository into `directory`, and check out `BASELINE_REVISION`."""
    directory.mkdir()
    project = ProjectCopy(directory)
    project.run_git("clone", "--quiet", "--no-checkout", str(Path.cwd()), ".")
    project.run_git("checkout", "--quiet", "-B", "baseline", BASELINE_REVISION)
    # Its requirements lack ruamel.yaml.clib, so hide that module from its DVC.
    (directory / "_ruamel_yaml.py").write_text("raise ModuleNotFoundError\n")
    return project


def _copy_working_tree(directory: Path) -> ProjectCopy:
    """Commit the tracked files, with their uncommitted edits, to a repository in `directory`.

    The params are those of HEAD, since `dvc exp run -S` leaves its overrides in the working tree.
    """
    tracked_names = subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")
    for path in map(Path, tracked_names):
        if path.is_file():  # git also lists the files whose deletion is not staged
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, directory / path)
    params = subprocess.check_output(["git", "show", f"HEAD:{PARAMS_PATH}"])
    (directory / PARAMS_PATH).write_bytes(params)
    project = ProjectCopy(directory)
    project.run_git("init", "--quiet", "--initial-branch", "current")
    project.run_git("add", "--all", "--force")
    project.run_git("commit", "--quiet", "--message", "Copy the working tree")
    return project


def _require_own_package(project: ProjectCopy) -> None:
    """Raise `InputError` unless a process in `project` imports the zsd package of `project`."""
    module_path = Path(project.run_python("-c", "import zsd; print(zsd.__file__)").strip())
    if not module_path.resolve().is_relative_to(project.directory.resolve()):
        raise InputError(f"{project.directory}: imports zsd from {module_path}, not its own copy")


def _time_commands(project: ProjectCopy) -> dict[str, float]:
    """Return the seconds of each command by job label. `project` has no artifacts or cache yet."""
    cold_seconds = project.time_dvc("repro")
    project.run_git("add", "--all")
    project.run_git("commit", "--quiet", "--allow-empty", "--message", "Reproduce the pipeline")
    no_op_seconds = median(project.time_dvc("repro") for _ in range(_NO_OP_RUN_COUNT))
    experiment_seconds = project.time_dvc("exp", "run", "-S", "method=mlc")
    return {
        "a cold run with the default params (DVC)": cold_seconds,
        "nothing to do with the default params (DVC)": no_op_seconds,
        "a change of method to mlc with the default params (DVC)": experiment_seconds,
    }
