"""Locating the files that git does not track: raw data, local weights and vector files.

`dvc exp run --temp` and `--queue` run the stages in a copy of the tracked files, and name the
original workspace in `DVC_ROOT`.
"""

import os
from pathlib import Path


def get_workspace_root() -> Path:
    """Return the project directory in which the user ran the command."""
    root = Path(os.environ.get("DVC_ROOT", "."))
    if Path.cwd().is_relative_to(root.resolve() / ".dvc"):
        return root
    return Path()


def resolve_user_path(path: str) -> Path:
    """Expand `~`. A relative `path` that does not exist here is taken from the workspace root."""
    expanded_path = Path(path).expanduser()
    return expanded_path if expanded_path.exists() else get_workspace_root() / expanded_path


def get_data_directory() -> Path:
    """Return the directory of the raw data: `$ZSD_DATA`, by default `data` in the workspace."""
    return get_workspace_root() / Path(os.environ.get("ZSD_DATA") or "data").expanduser()
