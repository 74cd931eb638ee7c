"""The `pipeline` job: common DVC commands, in a copy of the project as `dvc repro` left it."""

import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.project_copy import ProjectCopy
from benchmarks.step import METHODS_BY_PRESET, get_step_seconds, load_timed_preset
from benchmarks.timing import Timing
from zsd.config.loader import PARAMS_PATH, load_project_config, read_params
from zsd.config.paths import ARTIFACTS_DIRECTORY
from zsd.config.project import ProjectConfig
from zsd.structures.split import Split

_COPIED_DIRECTORIES = (".dvc", ".git", "metrics", "stages", "zsd")


def time_pipeline(temporary_directory: Path) -> Iterator[Timing]:
    """Time three DVC commands, and compare adding a method with training it end to end."""
    config = load_project_config()
    # Hard links need the file system of the artifacts, which `temporary_directory` may not be on.
    with TemporaryDirectory(dir=ARTIFACTS_DIRECTORY) as directory:
        project = _copy_project(config.dataset, Path(directory, "project").absolute())
        yield from _time_commands(project, config)


def _time_commands(project: ProjectCopy, config: ProjectConfig) -> Iterator[Timing]:
    project.run_dvc("repro")  # not timed, because DVC first hashes the copied files

    other_method = next(name for name in config.methods if name != config.method)
    arguments_by_label = {
        "nothing to do": ["repro"],
        "a change of method": ["exp", "run", "-S", f"method={other_method}"],
        "the report": ["repro", "--force", "--single-item", "leaderboard"],
    }
    for label, arguments in arguments_by_label.items():
        job = f"{label} on {config.dataset} with {len(config.methods)} methods (DVC)"
        yield Timing(job, project.time_dvc(*arguments))

    job = f"one more method on {config.dataset} ({config.method} DVC)"
    seconds = _time_one_method(project, config)
    image_count = Split.load(config.paths.split).train.image_count
    for preset_name in METHODS_BY_PRESET:
        step_count = load_timed_preset(preset_name).count_steps(image_count)
        peer = f"its end-to-end training ({preset_name}; {step_count} times the measured step)"
        yield Timing(job, seconds, peer, step_count * get_step_seconds(preset_name))


def _copy_project(dataset: str, directory: Path) -> ProjectCopy:
    """Copy the project to `directory`, with the selected dataset's artifacts and the DVC cache."""
    for name in (*_COPIED_DIRECTORIES, Path(ARTIFACTS_DIRECTORY, dataset)):
        shutil.copytree(name, directory / name, copy_function=_link_or_copy_file)
    for path in Path().iterdir():
        if path.is_file():
            shutil.copy(path, directory)
    return ProjectCopy(directory)


def _link_or_copy_file(source: str, destination: str) -> None:
    """Link a read-only file. Those are DVC's cache and its links, which can be many gigabytes."""
    if Path(source).stat().st_mode & stat.S_IWUSR:
        shutil.copy2(source, destination)
    else:
        Path(destination).hardlink_to(source)


def _time_one_method(project: ProjectCopy, config: ProjectConfig) -> float:
    """Return the seconds to select, train and evaluate `config.method` again in `project`."""
    method = config.method
    params_path = project.directory / PARAMS_PATH
    params = read_params(params_path)
    params["variants"] = {}  # the method's stages would also train and evaluate its variants
    params_path.write_text(yaml.safe_dump(params, sort_keys=False))

    # Retraining gives identical detections, so each stage must be invalidated separately.
    with (project.directory / f"zsd/methods/{method}.py").open("a") as source_file:
        source_file.write("# changed\n")
    shutil.rmtree(project.directory / config.paths.get_evaluation(method, method))
    # Without the variants no row reads unlabeled images, so `split` and `propose` would run too.
    stages = ("check", f"train@{method}", f"evaluate@{method}")
    return project.time_dvc("repro", "--no-run-cache", "--single-item", *stages)
