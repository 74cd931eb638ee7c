"""The entry point that every stage shares."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from zsd.config.loader import load_project_config
from zsd.config.project import ProjectConfig
from zsd.utils.errors import run_command

_LAUNCHED_VARIABLE = "ZSD_LAUNCHED"


def run_stage(function: Callable[..., None], *arguments: str) -> None:
    """Call `function` with the project's config and `arguments`."""
    run_command(lambda: function(load_project_config(), *arguments))


def create_empty_outputs(*directories: Path) -> None:
    """Create outputs without files, for a stage that the params give no work.

    DVC has no conditional stages. It needs each output to exist, and warns about a directory
    without entries, so each gets an empty subdirectory.
    """
    for directory in directories:
        (directory / "empty").mkdir(parents=True, exist_ok=True)


def run_distributed_stage(function: Callable[[ProjectConfig], None], module_name: str) -> None:
    """Like `run_stage`, but restart `module_name` under the `launcher` param if it names one.

    The launcher is not in the stage's `cmd`, so that changing it does not invalidate the outputs.
    """

    def launch(config: ProjectConfig) -> None:
        is_launched = _LAUNCHED_VARIABLE in os.environ or "LOCAL_RANK" in os.environ
        if is_launched or config.launcher == "python":
            function(config)
            return
        environment = os.environ | {_LAUNCHED_VARIABLE: "1"}
        sys.exit(
            subprocess.call(f"{config.launcher} -m {module_name}", shell=True, env=environment)
        )

    run_stage(launch)
