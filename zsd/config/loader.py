"""Reading and validating params.yaml."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from zsd.config.dataset import ArchiveConfig, DatasetConfig, ExternalConfig, UnlabeledConfig
from zsd.config.end_to_end import EndToEndConfig, PresetConfig
from zsd.config.methods import CONDITIONAL_KEYS, Settings, VariantConfig
from zsd.config.paths import RESERVED_BACKBONE_NAMES
from zsd.config.project import ProjectConfig
from zsd.config.reference import ReferenceConfig
from zsd.config.regions import (
    BackboneConfig,
    CacheConfig,
    FeatureConfig,
    FoldConfig,
    ProposalConfig,
)
from zsd.config.tables import MeanConfig, TableConfig
from zsd.config.training import PostprocessConfig, TrainConfig, TuneConfig
from zsd.utils.errors import InputError, require_known
from zsd.utils.files import read_text
from zsd.utils.schema import parse_config, split_names

PARAMS_PATH = Path("params.yaml")

_STRING_KEYS = ("method", "dataset", "regime", "backbone", "vectors", "launcher")
_OPTIONAL_KEYS = ("cache", "unlabeled", "tables", "means")
_SECTION_TYPES = {
    "propose": ProposalConfig,
    "features": FeatureConfig,
    "folds": FoldConfig,
    "cache": CacheConfig,
    "unlabeled": UnlabeledConfig,
    "tune": TuneConfig,
    "train": TrainConfig,
    "evaluate": PostprocessConfig,
    "reference": ReferenceConfig,
    "end_to_end": EndToEndConfig,
}
_ENTRY_TYPES = {
    "datasets": DatasetConfig,
    "backbones": BackboneConfig,
    "presets": PresetConfig,
    "download": ArchiveConfig,
    "external": ExternalConfig,
    "tables": TableConfig,
    "means": MeanConfig,
}
_ENTRY_NAME = re.compile(r"\w[\w-]*")  # names become paths and command arguments


class _ParamsLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads `4e-05`, which DVC writes, as a number. PyYAML's YAML 1.1 reads it as a string."""


_ParamsLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("+-0123456789")
)


def load_project_config() -> ProjectConfig:
    """Read params.yaml in the working directory."""
    return parse_project_config(read_params(PARAMS_PATH))


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(read_text(path), _ParamsLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def read_params(path: Path) -> dict[str, Any]:
    params = read_yaml(path)
    if not isinstance(params, dict) or "methods" not in params:
        raise InputError(f"{path}: not the params of a zsd project: it has no `methods`")
    return params


def parse_project_config(params: dict[str, Any]) -> ProjectConfig:
    """Validate all of `params` except what needs zsd/methods, which the `check` stage does.

    An installed `zsd detect` reads the params of projects that have methods of their own.
    """
    _validate_top_level(params)
    strings: dict[str, Any] = {key: str(params[key]) for key in _STRING_KEYS}
    config = ProjectConfig(**(params | strings | _parse_sections(params)))
    _validate_references(config)
    return config


def _parse_sections(params: dict[str, Any]) -> dict[str, Any]:
    """Parse each section and table of entries that `params` has."""
    sections: dict[str, Any] = {}
    for key, value in params.items():
        context = f"{PARAMS_PATH}: {key}"
        if key in _SECTION_TYPES:
            sections[key] = parse_config(_SECTION_TYPES[key], value or {}, context)
        elif key in _ENTRY_TYPES:
            sections[key] = {
                name: parse_config(
                    _ENTRY_TYPES[key], _inherit_base(value, name, context), f"{context}.{name}"
                )
                for name in value
            }
        elif key == "figures":
            sections[key] = split_names(value) if isinstance(value, str) else value
        elif key == "methods":
            sections[key] = {n: _parse_method(v, f"{context}.{n}") for n, v in value.items()}
        elif key == "variants":
            sections[key] = {n: _parse_variant(v, f"{context}.{n}") for n, v in value.items()}
    return sections


def _inherit_base(entries: dict[str, Any], name: str, error_context: str) -> Settings:
    """Return `entries[name]`, with the keys that it lacks from the entry that its `base` names."""
    resolved = _parse_mapping(entries[name], f"{error_context}.{name}")
    chain = [name]
    while "base" in resolved:
        base = str(resolved.pop("base"))
        require_known([base], entries, "base", f"{error_context}.{chain[-1]}")
        if base in chain:
            raise InputError(f"{error_context}.{name}: `base` forms a cycle through {base!r}")
        chain.append(base)
        resolved = _parse_mapping(entries[base], f"{error_context}.{base}") | resolved
    return resolved


def _parse_method(value: object, error_context: str) -> Settings:
    entry = _parse_mapping(value, error_context)
    for key in CONDITIONAL_KEYS:
        _parse_mapping(entry.get(key), f"{error_context}.{key}")
    return entry


def _parse_variant(value: object, error_context: str) -> VariantConfig:
    overrides = _parse_mapping(value, error_context)
    return VariantConfig(str(overrides.pop("method", None)), overrides)


def _parse_mapping(value: object, error_context: str) -> Settings:
    if not isinstance(value, dict | None):
        raise InputError(f"{error_context} is {value!r}; expected a mapping of settings")
    return dict(value or {})


def _validate_top_level(params: dict[str, Any]) -> None:
    keys = [field.name for field in fields(ProjectConfig)]
    require_known(params, keys, "setting", str(PARAMS_PATH))
    for key in keys:
        if key not in params and key not in _OPTIONAL_KEYS:
            raise InputError(f"{PARAMS_PATH}: `{key}` is missing")
    for key in ("methods", "variants", *_ENTRY_TYPES):
        entries = params.get(key, {})
        if not isinstance(entries, dict):
            raise InputError(f"{PARAMS_PATH}: `{key}` is not a mapping; write {{}} for none")
        for name in entries:
            if not (isinstance(name, str) and _ENTRY_NAME.fullmatch(name)):
                raise InputError(
                    f"{PARAMS_PATH}: {key}: the name {name!r} must be a string of letters, "
                    "digits, _ and -"
                )
    seed = params["seed"]
    if type(seed) is not int or not 0 <= seed < 2**32:
        raise InputError(f"{PARAMS_PATH}: seed is {seed!r}; expected a non-negative integer")
    if not isinstance(params["figures"], list | str):
        raise InputError(f"{PARAMS_PATH}: `figures` must be a list of methods")


def _validate_references(config: ProjectConfig) -> None:
    """Check each name that refers to another entry."""
    context = str(PARAMS_PATH)
    require_known([config.regime], ["cached", "end_to_end"], "regime", context)
    if config.regime == "cached" and config.method in config.variants:
        raise InputError(
            f"{context}: method is the variant {config.method!r}, which needs regime=end_to_end. "
            f"In the cached regime, method={config.variants[config.method].method} trains it too"
        )
    row_names = config.methods if config.regime == "cached" else config.end_to_end_row_names
    require_known([config.method], row_names, "method", context)
    require_known([config.dataset], config.datasets, "dataset", context)
    require_known([config.backbone], config.backbones, "backbone", context)
    require_known([config.end_to_end.preset], config.presets, "preset", f"{context}: end_to_end")
    require_known(config.dataset_config.archives, config.download, "archive", context)
    for name, external in config.external.items():
        require_known([external.dataset], config.datasets, "dataset", f"{context}: external.{name}")
    for name in config.backbones:
        if name in RESERVED_BACKBONE_NAMES:
            raise InputError(f"{context}: backbones: the name {name!r} is reserved")
    for name in config.variants:
        if name in config.methods:
            raise InputError(f"{context}: {name!r} names both a method and a variant")
