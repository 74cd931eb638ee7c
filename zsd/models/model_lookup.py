"""Finding the directory of the model that a user names. This module does not import torch."""

import os
from dataclasses import replace
from pathlib import Path

from zsd.config.loader import PARAMS_PATH, load_project_config
from zsd.config.paths import ARTIFACTS_DIRECTORY
from zsd.models.model_directory import METADATA_FILENAME
from zsd.models.open_vocabulary_directory import is_open_vocabulary_model
from zsd.utils.errors import InputError, require_known

SHIPPED_MODEL_DIRECTORY = Path(__file__).parent / "shipped"
REFERENCE_MODEL_NAME = "owlvit"


def is_reference_model(model: str | os.PathLike[str] | None) -> bool:
    """A model directory of that name takes precedence."""
    return model == REFERENCE_MODEL_NAME and not _is_model(Path(REFERENCE_MODEL_NAME))


def find_model_directory(model: str | os.PathLike[str] | None) -> Path:
    """`model` is a directory, a method or variant of this project, or None for the default."""
    if model is None:
        return SHIPPED_MODEL_DIRECTORY
    directory = Path(model).expanduser()
    name = os.fspath(model)
    if not _is_model(directory) and name.replace("-", "_").isidentifier():
        directory = _find_by_name(name)
    if not _is_model(directory):
        _reject_missing_artifact(directory)
        raise InputError(f"{directory}: not a model directory: it has no {METADATA_FILENAME}")
    return directory


def _is_model(directory: Path) -> bool:
    return (directory / METADATA_FILENAME).is_file() or is_open_vocabulary_model(directory)


def _find_by_name(name: str) -> Path:
    if not PARAMS_PATH.is_file():
        raise InputError(
            f"{name}: not a model directory, and there is no {PARAMS_PATH} here to locate a method "
            "of that name. Name no model to use the one that comes with zsd, "
            f"or {REFERENCE_MODEL_NAME} for OWL-ViT"
        )
    config = load_project_config()
    if config.regime == "end_to_end":
        require_known([name], config.end_to_end_row_names, "method", str(PARAMS_PATH))
        return replace(config.paths, method=name).end_to_end_model
    methods_by_row = config.methods_by_row
    require_known([name], methods_by_row, "method", str(PARAMS_PATH))
    return config.paths.get_model(methods_by_row[name], name)


def _reject_missing_artifact(directory: Path) -> None:
    """If `directory` is an output of the pipeline, raise an error that says how to get it."""
    match Path(os.path.relpath(directory)).parts:
        case (ARTIFACTS_DIRECTORY.name, dataset, "end_to_end", preset, method, "train"):
            options = f"-S regime=end_to_end -S end_to_end.preset={preset} -S method={method}"
            target = "end_to_end_row"
        case (ARTIFACTS_DIRECTORY.name, dataset, backbone, "train", method, *_):
            options = f"-S regime=cached -S backbone={backbone}"
            target = f"train@{method}"
        case _:
            return
    raise InputError(
        f"{directory}: no model here. It has not been trained, or `dvc exp run` removed it from "
        "the workspace when other params were selected. This command restores it from DVC's cache, "
        f"or else trains it: dvc exp run -S dataset={dataset} {options} {target}"
    )
