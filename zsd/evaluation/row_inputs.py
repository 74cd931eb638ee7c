"""The inputs that decide a leaderboard row, as named hashes.

A row is stored with these hashes, and is stale once the current params and files give others.
"""

from dataclasses import replace

import msgspec

from zsd.config.methods import MethodPlan, get_method_source_path
from zsd.config.project import ProjectConfig
from zsd.evaluation.protocol import PROTOCOL_VERSION
from zsd.evaluation.records import DatasetState, ResultRow
from zsd.utils.files import read_text
from zsd.utils.hashing import compute_hash

InputHashes = dict[str, str]

_HASH_LENGTH = 16  # hexadecimal digits


def hash_cached_inputs(
    config: ProjectConfig, state: DatasetState | None, method: str, row_name: str
) -> InputHashes:
    """Hash the inputs of `row_name`, which is `method` or one of its variants."""
    config = replace(config, regime="cached")
    plan = config.build_method_plan(method)
    params = {
        "backbone": config.backbone_config,
        "propose": config.propose,
        "features": config.features,
        "folds": config.fold_config,
        "tune": plan.tune,
        "method settings": [plan.entry, plan.variants.get(row_name)],
        **_get_method_params(config, plan),
    }
    if (plan.entry | plan.variants.get(row_name, {})).get("unlabeled"):
        params["unlabeled"] = config.unlabeled
    weights = [encoder.weights for encoder in config.backbone_config.encoders]
    return _hash_inputs(config, state, params, [*weights, *config.vector_sources.values()])


def hash_end_to_end_inputs(config: ProjectConfig, state: DatasetState | None) -> InputHashes:
    """Hash the inputs of the row of `config.method` under the selected preset."""
    config = replace(config, regime="end_to_end")
    plan = config.build_end_to_end_plan()
    params = {
        "preset": config.preset_config,
        "method settings": plan.build_search_space().default_settings,
        **_get_method_params(config, plan),
    }
    file_names = [config.preset_config.weights, *config.vector_sources.values()]
    return _hash_inputs(config, state, params, file_names)


def hash_reference_inputs(config: ProjectConfig, state: DatasetState | None) -> InputHashes:
    params = {"reference": replace(config.reference, tracks=[]), "evaluate": config.evaluate}
    return _hash_inputs(config, state, params, [config.reference.weights])


def hash_external_inputs(
    config: ProjectConfig, state: DatasetState | None, name: str
) -> InputHashes:
    external = config.external[name]
    params = {"external": external, "evaluate": config.evaluate.per_image}
    return _hash_inputs(config, state, params, [external.detections])


def attach_input_hashes(row: ResultRow, input_hashes: InputHashes) -> ResultRow:
    inputs_sha256 = compute_hash(input_hashes)
    return msgspec.structs.replace(row, input_hashes=input_hashes, inputs_sha256=inputs_sha256)


def hash_method_code(method: str) -> str:
    """Hash the method's file as text, so that its line endings do not matter."""
    return hash_input(read_text(get_method_source_path(method)))


def hash_input(value: object) -> str:
    return compute_hash(value)[:_HASH_LENGTH]


def _get_method_params(config: ProjectConfig, plan: MethodPlan) -> dict[str, object]:
    return {
        "seed": config.seed,
        "vectors": list(config.vector_sources.items()),  # the first is the fallback
        "train": plan.train,
        "evaluate": plan.evaluate,
        "method code": hash_method_code(plan.method),
    }


def _hash_inputs(
    config: ProjectConfig,
    state: DatasetState | None,
    params: dict[str, object],
    file_names: list[str],
) -> InputHashes:
    """Hash `params` and the dataset. Without `state`, the hashes of all files are omitted."""
    dataset = replace(config.dataset_config, vectors={}, archives=[], published_as=None, note="")
    inputs = {"protocol version": PROTOCOL_VERSION, "dataset": dataset, **params}
    if state is not None:
        inputs["split"] = state.split_sha256
        inputs["images"] = state.images_sha256
        for name in file_names:
            if name in state.file_hashes:  # a hub model is identified by its name
                inputs[f"content of {name}"] = state.file_hashes[name]
    return {name: hash_input(value) for name, value in inputs.items()}
