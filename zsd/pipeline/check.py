"""The `check` stage: validate params.yaml, and write the resolved params of the other stages.

A stage depends on its own file under `artifacts/DATASET/config`, so it reruns only when a value
that it uses has changed. It is also faster: DVC parses params.yaml again for each stage that
lists `params`.
"""

from dataclasses import asdict, replace
from itertools import product

import msgspec

from zsd.config.loader import PARAMS_PATH
from zsd.config.methods import (
    SearchSpace,
    build_search_space,
    list_method_names,
    resolve_method_entry,
)
from zsd.config.project import ProjectConfig
from zsd.embeddings.sources import require_source
from zsd.engine.method_settings import get_detector_head
from zsd.evaluation.row_inputs import hash_method_code
from zsd.methods.shared.registry import get_method_class, parse_method_config
from zsd.utils.errors import InputError, require_known
from zsd.utils.files import write_record
from zsd.utils.workspace import get_data_directory, resolve_user_path

_PARAMS_THAT_DECIDE_NO_ROW = (
    *("method", "regime", "launcher", "end_to_end"),
    *("download", "cache", "tables"),
)


def check_params(config: ProjectConfig) -> None:
    validate_vector_sources(config)
    _validate_external_results(config)
    _validate_method_names(config)
    _validate_methods(config)
    if config.regime == "end_to_end" and config.build_end_to_end_plan().entry.get("unlabeled"):
        raise InputError(f"{PARAMS_PATH}: {config.method}: unlabeled images need regime=cached")
    for name, params in _resolve_stage_params(config).items():
        write_record(config.paths.get_resolved_params(name), msgspec.to_builtins(params))


def validate_vector_sources(config: ProjectConfig) -> None:
    """Reject an unknown source, and SigLIP's vectors outside the open-vocabulary track."""
    dataset_choices = ["paper", *config.dataset_config.vectors]
    if config.vectors not in dataset_choices:
        require_source(config.vectors, get_data_directory(), dataset_choices)
    sources = replace(config, regime="cached").vector_sources  # both regimes share one file
    track = "imagenet" if config.regime == "end_to_end" else config.backbone_config.track
    uses_siglip = any(source.partition(":")[0] == "siglip" for source in sources.values())
    if uses_siglip and track != "open_vocabulary":
        raise InputError(
            f"{PARAMS_PATH}: siglip vectors were learned from captioned images, so they cannot "
            f"enter the {track} track; they need the cached regime and an open_vocabulary backbone"
        )


def _validate_external_results(config: ProjectConfig) -> None:
    for name, external in config.external.items():
        if not resolve_user_path(external.detections).exists():
            raise InputError(
                f"{PARAMS_PATH}: external.{name}: {external.detections}: no such file or directory"
            )


def _validate_method_names(config: ProjectConfig) -> None:
    """`figures` and `variants` may name a file in zsd/methods that `methods` omits."""
    method_names = list_method_names()
    require_known(config.methods, method_names, "method", f"{PARAMS_PATH}: methods")
    require_known(config.figures, method_names, "method", f"{PARAMS_PATH}: figures")
    for name, variant in config.variants.items():
        require_known([variant.method], method_names, "method", f"{PARAMS_PATH}: variants.{name}")


def _validate_methods(config: ProjectConfig) -> None:
    """Parse every value that a method or a variant could try, under either protocol."""
    dataset_types = {name for dataset in config.datasets.values() for name in dataset.vectors}
    embedding_types = sorted({"sentence", *dataset_types})
    for (method, entry), is_coco in product(config.methods.items(), (False, True)):
        resolved = resolve_method_entry(entry, config.tune, is_coco, config.is_aligned)
        context = f"{PARAMS_PATH}: methods.{method}"
        search_space = build_search_space(resolved, config.tune, context)
        _validate_search_space(method, search_space, embedding_types, context)
        for name, variant in config.variants.items():
            if variant.method == method:
                context = f"{PARAMS_PATH}: variants.{name}"
                variant_entry = search_space.trials[0] | variant.overrides
                variant_space = build_search_space(variant_entry, config.tune, context)
                _validate_search_space(method, variant_space, embedding_types, context)


def _validate_search_space(
    method: str, search_space: SearchSpace, embedding_types: list[str], error_context: str
) -> None:
    calibrations = [
        search_space.trials[0] | {name: value}
        for name, values in search_space.calibration_grid.items()
        for value in values
    ]
    for settings in (*search_space.trials, *calibrations):
        method_config = parse_method_config(method, settings, error_context)
        if "vectors" in settings:
            requested_types = method_config.vectors.split("+")
            require_known(requested_types, embedding_types, "embedding type", error_context)
        uses_unlabeled_images = get_method_class(method).uses_unlabeled_images(method_config)
        if uses_unlabeled_images and not settings.get("unlabeled"):
            raise InputError(
                f"{error_context}: {method} uses unlabeled images, which are selected only for an "
                "entry that sets `unlabeled: true`"
            )


def _resolve_stage_params(config: ProjectConfig) -> dict[str, object]:
    """Return the content of each file in the config directory, by its name."""
    dataset = config.dataset_config
    plans = {f"methods/{method}": config.build_method_plan(method) for method in config.methods}
    detector = {}
    end_to_end_row = {}
    if config.regime == "end_to_end":
        plan = config.build_end_to_end_plan()
        head_name, head_settings = get_detector_head(plan, config.vector_sources)
        detector = {
            "preset": config.preset_config.drop_inference_settings(),
            "head": (head_name, head_settings),
            "seed": config.seed,
            "method_code": hash_method_code(plan.method),  # dvc.yaml cannot find a variant's file
        }
        end_to_end_row = {"plan": plan, "preset": config.preset_config}
    results = {k: v for k, v in asdict(config).items() if k not in _PARAMS_THAT_DECIDE_NO_ROW}
    results["method_code"] = {method: hash_method_code(method) for method in config.methods}
    return {
        "dataset": dataset,
        "unlabeled": config.unlabeled_config,
        "backbone": {"backbone": config.backbone_config, "resolution": dataset.resolution},
        "folds": config.fold_config,
        "detector": detector,
        "end_to_end_row": end_to_end_row,
        "results": results,
        **plans,
    }
