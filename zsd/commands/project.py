"""The project in the working directory, for the subcommands that read its results."""

from dataclasses import replace

from zsd.config.loader import PARAMS_PATH, load_project_config
from zsd.config.project import ProjectConfig
from zsd.utils.errors import InputError, require_known


def load_dataset_config(dataset: str | None) -> ProjectConfig:
    """Read params.yaml, and select `dataset` unless it is None."""
    if not PARAMS_PATH.is_file():
        raise InputError(f"{PARAMS_PATH} not found; run this command in a project's root directory")
    config = load_project_config()
    if dataset is None:
        return config
    require_known([dataset], config.datasets, "dataset", "--dataset")
    return replace(config, dataset=dataset)
