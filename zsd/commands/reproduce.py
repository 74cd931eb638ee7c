"""`zsd reproduce`: the `dvc exp run` of each entry under `tables` in params.yaml, in turn."""

import logging
import shlex
import subprocess
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec

from zsd.commands.output import CommandOutput
from zsd.commands.project import load_dataset_config
from zsd.config.loader import PARAMS_PATH
from zsd.config.paths import REPRODUCTION_PROGRESS_PATH
from zsd.config.project import ProjectConfig
from zsd.evaluation.records import StoredRecord
from zsd.utils.errors import InputError, require_known
from zsd.utils.hashing import compute_hash, hash_files

logger = logging.getLogger(__name__)

Overrides = dict[str, str]
"""The value of each `-S` of one `dvc exp run`."""


class Progress(StoredRecord, frozen=True):
    """What an interrupted `zsd reproduce` needs in order to resume."""

    original_selection: Overrides  # `dvc exp run` overwrites it in params.yaml
    project_hash: str
    finished_runs: list[Overrides]

    @classmethod
    def load_or_create(cls, config: ProjectConfig) -> Self:
        """Load the stored progress. Its runs count as finished if the project is unchanged."""
        project_hash = _hash_project(config)
        if not REPRODUCTION_PROGRESS_PATH.is_file():
            return cls(_get_selection(config), project_hash, [])
        stored = cls.load(REPRODUCTION_PROGRESS_PATH)
        if stored.project_hash == project_hash:
            return stored
        return cls(stored.original_selection, project_hash, [])


def run(args: Namespace) -> CommandOutput:
    config = load_dataset_config(None)
    table_names = list(dict.fromkeys(args.tables or config.tables))
    if not table_names:
        raise InputError(f"{PARAMS_PATH}: `tables` has no entry")
    require_known(table_names, config.tables, "table", str(PARAMS_PATH))
    progress = Progress.load_or_create(config)
    original = progress.original_selection
    runs = [run for name in table_names for run in _list_table_runs(config, name, original)]
    commands = [shlex.join(_build_command(overrides)) for overrides in runs]
    if args.dry_run:
        return CommandOutput({"tables": table_names, "commands": commands}, "\n".join(commands))

    progress.save(REPRODUCTION_PROGRESS_PATH)
    for overrides in runs:
        if overrides not in progress.finished_runs:
            _run_experiment(overrides)
            finished_runs = [*progress.finished_runs, overrides]
            progress = msgspec.structs.replace(progress, finished_runs=finished_runs)
            progress.save(REPRODUCTION_PROGRESS_PATH)
    _run_experiment(original)
    REPRODUCTION_PROGRESS_PATH.unlink()
    text = f"Reproduced {', '.join(table_names)}. The tables are under metrics/."
    return CommandOutput({"tables": table_names, "commands": commands}, text)


def _list_table_runs(
    config: ProjectConfig, table_name: str, original: Overrides
) -> list[Overrides]:
    """Return the runs of one table. Each sets every key, since `-S` persists in params.yaml."""
    table = config.tables[table_name]
    context = f"{PARAMS_PATH}: tables.{table_name}"
    require_known([table.dataset], config.datasets, "dataset", context)
    require_known([table.backbone], config.backbones, "backbone", context)
    overrides = original | {"dataset": table.dataset, "backbone": table.backbone}
    if table.preset is None:
        method = config.methods_by_row.get(original["method"], next(iter(config.methods)))
        return [overrides | {"regime": "cached", "method": method}]
    require_known([table.preset], config.presets, "preset", context)
    require_known(table.methods, config.end_to_end_row_names, "method", context)
    overrides |= {"regime": "end_to_end", "end_to_end.preset": table.preset}
    return [overrides | {"method": method} for method in table.methods]


def _get_selection(config: ProjectConfig) -> Overrides:
    return {
        "dataset": config.dataset,
        "backbone": config.backbone,
        "regime": config.regime,
        "end_to_end.preset": config.end_to_end.preset,
        "method": config.method,
    }


def _hash_project(config: ProjectConfig) -> str:
    """Hash the project's source, and all params except those of `_get_selection`."""
    end_to_end = replace(config.end_to_end, preset="")
    params = replace(
        config, dataset="", backbone="", regime="cached", method="", end_to_end=end_to_end
    )
    return compute_hash(params, hash_files(sorted(Path("zsd").rglob("*.py"))))


def _build_command(overrides: Overrides) -> list[str]:
    options = [part for key, value in overrides.items() for part in ("-S", f"{key}={value}")]
    return ["dvc", "exp", "run", *options]


def _run_experiment(overrides: Overrides) -> None:
    command = _build_command(overrides)
    logger.info("%s", shlex.join(command))
    exit_code = subprocess.call(command, stdout=sys.__stderr__)  # stdout is for the result
    if exit_code != 0:
        raise InputError(
            f"`{shlex.join(command)}` exited with {exit_code}. To resume, run `zsd reproduce` again"
        )
