"""`zsd init`: a git and DVC project with its own copy of the pipeline and of zsd's source."""

import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import zsd
from zsd.commands.output import CommandOutput
from zsd.utils.errors import InputError

# pyproject.toml puts these in the wheel, under zsd/_project.
_TEMPLATE_PATHS = (
    "stages",
    "docs",
    "dvc.yaml",
    "params.yaml",
    "LICENSE",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
)
_DEFAULT_GIT_IDENTITY = {"user.name": "zsd", "user.email": "zsd@localhost"}


def run(args: Namespace) -> CommandOutput:
    directory = args.directory
    top_level_names = sorted({"zsd", ".git", *(Path(path).parts[0] for path in _TEMPLATE_PATHS)})
    existing_names = [name for name in top_level_names if (directory / name).exists()]
    if existing_names:
        raise InputError(
            f"{directory}: already holds {', '.join(existing_names)}; name a new directory"
        )
    if not shutil.which("git"):
        raise InputError("git is not installed, and DVC needs it")
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".") as temporary_name:
        staging_directory = Path(temporary_name)
        _copy_template(staging_directory)
        _create_repository(staging_directory)
        for name in top_level_names:
            (staging_directory / name).rename(directory / name)
    next_steps = f"  cd {shlex.quote(str(directory))}\n  dvc repro"
    text = f"Created a project. To run the benchmark:\n\n{next_steps}"
    return CommandOutput({"project": str(directory)}, text)


def _copy_template(destination: Path) -> None:
    package = Path(zsd.__file__).parent
    template_root = package / "_project" if (package / "_project").is_dir() else package.parent
    sources = {"zsd": package} | {path: template_root / path for path in _TEMPLATE_PATHS}
    ignore = shutil.ignore_patterns("__pycache__", "_project")
    (destination / ".dvc").mkdir()
    for path, source in sources.items():
        if source.is_dir():
            shutil.copytree(source, destination / path, ignore=ignore)
        else:
            shutil.copyfile(source, destination / path)


def _create_repository(directory: Path) -> None:
    """`dvc exp run` needs a commit, and an identity for its own commits."""

    def run_git(*arguments: str, check: bool = True) -> str:
        result = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True)
        if check and result.returncode != 0:
            raise InputError(f"git {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout.strip()

    run_git("init")
    for key, default_value in _DEFAULT_GIT_IDENTITY.items():
        if not run_git("config", key, check=False):
            run_git("config", key, default_value)
    run_git("add", ".")
    run_git("commit", "-m", f"Start from zsd {zsd.__version__}")
