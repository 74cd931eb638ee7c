"""Resolving a method's settings to those that training really uses."""

from collections.abc import Collection
from dataclasses import asdict

from zsd.config.methods import CALIBRATION_SETTINGS, MethodPlan, Settings, resolve_requested_vectors
from zsd.methods.shared.method import Config, Method
from zsd.methods.shared.registry import get_method_class, parse_method_config
from zsd.methods.shared.softmax_head import SOFTMAX_HEAD_NAME

_OPTIMIZER_SETTINGS = ("lr", "weight_decay", "steps")


def resolve_method_config(
    method_name: str, settings: Settings, embedding_types: Collection[str]
) -> Config:
    """Parse `settings`, with `vectors` set to the types that `embedding_types` can supply."""
    requested = parse_method_config(method_name, settings, method_name).vectors
    resolved = resolve_requested_vectors(settings | {"vectors": requested}, embedding_types)
    return parse_method_config(method_name, resolved, method_name)


def drop_optimizer_settings(settings: Settings) -> Settings:
    """Remove the settings of the cached regime's optimizer, for a row that does not use it."""
    return {name: value for name, value in settings.items() if name not in _OPTIMIZER_SETTINGS}


def is_trained_jointly(method_name: str) -> bool:
    """Return whether the method can train together with a Faster R-CNN.

    A closed form needs fixed features, and extra classes need their own images. Such a method
    trains afterwards, on the features of a base detector of the seen classes.
    """
    method_class = get_method_class(method_name)
    return method_class.prepare is Method.prepare and not method_class.uses_extra_classes


def get_detector_head(plan: MethodPlan, embedding_types: Collection[str]) -> tuple[str, Settings]:
    """Return the method that trains with the Faster R-CNN, and the settings that affect that."""
    if not is_trained_jointly(plan.method):
        return SOFTMAX_HEAD_NAME, {}
    default_settings = plan.build_search_space().default_settings
    config = resolve_method_config(plan.method, default_settings, embedding_types)
    settings = drop_optimizer_settings(asdict(config))
    return plan.method, {k: v for k, v in settings.items() if k not in CALIBRATION_SETTINGS}
