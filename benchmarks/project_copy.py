"""Running git and DVC in a temporary copy of the project."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import measure_seconds, run_python
from zsd.utils.workspace import get_data_directory

_GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "benchmarks",
    "GIT_AUTHOR_EMAIL": "benchmarks@example.com",
    "GIT_COMMITTER_NAME": "benchmarks",
    "GIT_COMMITTER_EMAIL": "benchmarks@example.com",
}


@dataclass(frozen=True)
class ProjectCopy:
    """The project in `directory`, whose processes import its own zsd and use its own DVC state."""

    directory: Path

    def run_git(self, *arguments: str) -> None:
        subprocess.run(
            ["git", *arguments], cwd=self.directory, env=self._build_environment(), check=True
        )

    def run_python(self, *arguments: str) -> str:
        return run_python(
            *arguments, working_directory=self.directory, environment=self._build_environment()
        )

    def run_dvc(self, *arguments: str) -> None:
        self.run_python("-m", "dvc", *arguments)

    def time_dvc(self, *arguments: str) -> float:
        """Run DVC with `arguments`, and return the elapsed seconds."""
        return measure_seconds(lambda: self.run_dvc(*arguments))

    def _build_environment(self) -> dict[str, str]:
        environment = os.environ | _GIT_IDENTITY
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        # The commands in dvc.yaml start with `python`, which must be the current interpreter.
        search_path = [str(Path(sys.executable).parent), *os.get_exec_path()]
        environment["PATH"] = os.pathsep.join(search_path)
        environment["PYTHONPATH"] = str(self.directory)
        environment["DVC_SITE_CACHE_DIR"] = f"{self.directory}_site_cache"
        environment["ZSD_DATA"] = str(get_data_directory().absolute())
        return environment
