"""What a result record says about the data, versions and command that made it."""

from importlib.metadata import version
from typing import Any

from zsd import __version__
from zsd.config.paths import ArtifactPaths
from zsd.config.project import ProjectConfig
from zsd.evaluation.protocol import PROTOCOL_VERSION
from zsd.evaluation.records import DatasetState
from zsd.evaluation.result_store import format_run_command
from zsd.utils.files import read_record

_LIBRARIES = ("torch", "torchvision", "transformers", "numpy", "scipy", "pillow", "hotcoco")


def load_dataset_state(paths: ArtifactPaths) -> DatasetState:
    """Read the content hashes that the `download` and `split` stages wrote."""
    split_hashes = read_record(paths.split_hashes)
    file_hashes = read_record(paths.get_input_hashes("files"))["sha256"]
    return DatasetState(split_hashes["split"], split_hashes["images"], file_hashes)


def build_provenance(config: ProjectConfig, regime: str, params: dict[str, Any]) -> dict[str, Any]:
    """`params` are the resolved ones that decided the record's rows."""
    state = load_dataset_state(config.paths)
    backbone = config.end_to_end.preset if regime == "end_to_end" else config.backbone
    return {
        "protocol": PROTOCOL_VERSION,
        "command": format_run_command(regime, config.dataset, backbone, config.method),
        "versions": {"zsd": __version__} | {name: version(name) for name in _LIBRARIES},
        "split_sha256": state.split_sha256,
        "images_sha256": state.images_sha256,
        "params": params,
    }
