"""Resolving the entries under `methods` and `variants` into search spaces."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

from zsd.config.training import PostprocessConfig, TrainConfig, TuneConfig
from zsd.utils.errors import InputError

Settings = dict[str, Any]
"""Values for the fields of a method's `Config`. In an entry, a list gives values to try."""

ScoreCompetition = Literal["joint", "transferred", "independent"]
"""How seen and unseen candidates affect each other's scores.

With "joint", each group takes score from the other. With "transferred", only the seen classes take
score from the unseen ones. With "independent", neither group does.
"""

CALIBRATION_SETTINGS = ("temperature", "objectness_power", "seen_temperature", "seen_weight")
"""These apply at inference only, so trying them needs no training and counts as no trial."""

CONDITIONAL_KEYS = ("on_coco", "on_aligned")
"""In an entry: overrides for the COCO protocol, and for the backbone's own class vectors."""

_METHODS_DIRECTORY = Path(__file__).parents[1] / "methods"


@dataclass(frozen=True)
class VariantConfig:
    """An entry under `variants`."""

    method: str
    overrides: Settings


@dataclass(frozen=True)
class SearchSpace:
    trials: list[Settings]  # each is trained
    calibration_grid: dict[str, list[Any]]  # the values of each of `CALIBRATION_SETTINGS`

    @property
    def default_settings(self) -> Settings:
        """The first value of every list, which applies when there is no model selection."""
        return self.trials[0] | {name: values[0] for name, values in self.calibration_grid.items()}


@dataclass(frozen=True)
class MethodPlan:
    """Every param that `train@METHOD` reads, resolved for one dataset and backbone."""

    method: str
    entry: Settings  # with `on_coco`, `on_aligned` and `tune.lr` applied
    variants: dict[str, Settings]  # each variant's overrides
    seeds: list[int]
    tune: TuneConfig
    train: TrainConfig
    evaluate: PostprocessConfig

    @property
    def row_names(self) -> list[str]:
        return [self.method, *self.variants]

    def build_search_space(self) -> SearchSpace:
        return build_search_space(self.entry, self.tune, f"params.yaml: methods.{self.method}")

    def build_variant_search_space(self, variant: str, selected: Settings) -> SearchSpace:
        """Fix each setting of the method's entry at its `selected` value, and apply `variant`."""
        entry = {name: selected[name] for name in self.entry} | self.variants[variant]
        return build_search_space(entry, self.tune, f"params.yaml: variants.{variant}")


def list_method_names() -> list[str]:
    """Return the name of every method, which is the name of its file in zsd/methods."""
    return sorted(path.stem for path in _METHODS_DIRECTORY.glob("[!_]*.py"))


def get_method_source_path(method: str) -> Path:
    return _METHODS_DIRECTORY / f"{method}.py"


def resolve_method_entry(
    entry: Mapping[str, Any], tune: TuneConfig, is_coco: bool, is_aligned: bool
) -> Settings:
    """Apply the `on_coco` and `on_aligned` overrides in `entry`, and the default `tune.lr`."""
    resolved = {name: value for name, value in entry.items() if name not in CONDITIONAL_KEYS}
    for name, is_active in zip(CONDITIONAL_KEYS, (is_coco, is_aligned), strict=True):
        if is_active:
            resolved |= entry.get(name) or {}
    has_own_trials = any(
        isinstance(value, list) and name not in CALIBRATION_SETTINGS
        for name, value in resolved.items()
    )
    if tune.lr and not has_own_trials:
        resolved.setdefault("lr", tune.lr)
    return resolved


def build_search_space(entry: Settings, tune: TuneConfig, error_context: str) -> SearchSpace:
    """Expand the lists in `entry` into trials, within the budget of `tune.trials`."""
    grid = {name: getattr(tune, name) for name in CALIBRATION_SETTINGS}
    grid |= {name: value if isinstance(value, list) else [value] for name, value in entry.items()}
    for name, values in grid.items():
        if not values:
            raise InputError(f"{error_context}.{name}: the list of values to try is empty")
    calibration_grid = {name: grid.pop(name) for name in CALIBRATION_SETTINGS}
    trials = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if len(trials) > tune.trials:
        raise InputError(
            f"{error_context}: its lists make {len(trials)} trials, over the budget of "
            f"{tune.trials} that all methods share (tune.trials)"
        )
    return SearchSpace(trials, calibration_grid)


def resolve_embedding_types(requested: str, available: Collection[str]) -> list[str]:
    """Return the types in `requested` ("a+b"). The first of `available` replaces a missing one."""
    fallback = next(iter(available))
    types = [name if name in available else fallback for name in requested.split("+")]
    return list(dict.fromkeys(types))


def resolve_requested_vectors(entry: Settings, available_types: Collection[str]) -> Settings:
    """Replace the embedding types that `entry` requests with those that training uses."""
    if "vectors" not in entry:
        return entry

    def resolve(requested: str) -> str:
        return "+".join(resolve_embedding_types(requested, available_types))

    requested = entry["vectors"]
    used = list(map(resolve, requested)) if isinstance(requested, list) else resolve(requested)
    return entry | {"vectors": used}
