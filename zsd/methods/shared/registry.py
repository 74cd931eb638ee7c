"""Looking up a method's class and config by the name of its file in zsd/methods."""

import importlib
import inspect
from typing import Any, get_args

from zsd.config.methods import Settings, list_method_names
from zsd.methods.shared.method import AnyMethod, Config, Method
from zsd.methods.shared.softmax_head import SOFTMAX_HEAD_NAME, SoftmaxHead
from zsd.utils.errors import InputError, require_known
from zsd.utils.schema import parse_config


def get_method_class(name: str) -> type[AnyMethod]:
    if name == SOFTMAX_HEAD_NAME:
        return SoftmaxHead
    require_known([name], list_method_names(), "method", "zsd/methods")
    module = importlib.import_module(f"zsd.methods.{name}")
    method_classes = [
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Method) and member.__module__ == module.__name__
    ]
    if len(method_classes) != 1:
        raise InputError(
            f"zsd/methods/{name}.py: defines {len(method_classes)} subclasses of Method, not 1"
        )
    return method_classes[0]


def parse_method_config(name: str, settings: Settings, error_context: str) -> Config:
    """Parse `settings` into the type argument of the method's `Method[...]` base class."""
    bases = getattr(get_method_class(name), "__orig_bases__", ())
    config_types: list[Any] = [
        argument for base in bases for argument in get_args(base) if inspect.isclass(argument)
    ]
    config_type: type[Config] = config_types[0] if config_types else Config
    return parse_config(config_type, settings, error_context)
