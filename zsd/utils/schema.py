"""Parsing a mapping into a validated dataclass."""

import dataclasses
import math
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from zsd.utils.errors import InputError, require_known

# Constraints for `Annotated[...]`.
POSITIVE = msgspec.Meta(gt=0)
NON_NEGATIVE = msgspec.Meta(ge=0)
POSITIVE_FRACTION = msgspec.Meta(gt=0, le=1)
FRACTION = msgspec.Meta(ge=0, le=1)


def parse_config[T](config_type: type[T], values: object, error_context: str) -> T:
    """Build the dataclass `config_type` from `values`. Numeric strings are converted."""
    values = _normalize(config_type, values, error_context)
    try:
        config = msgspec.convert(values, config_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{error_context}: {str(error).replace('$.', '')}") from None
    for name, value in vars(config).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{error_context}.{name}: {value} is not a finite number")
    return config


@cache
def _get_field_types(config_type: Any) -> dict[str, Any]:
    type_hints = get_type_hints(config_type)
    return {field.name: type_hints[field.name] for field in dataclasses.fields(config_type)}


def split_names(text: str) -> list[str]:
    """Split a comma-separated list of names."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _normalize(expected_type: Any, value: object, error_context: str) -> object:
    """Split a string that stands for a list, and reject misspelled keys and `Literal` values."""
    origin = get_origin(expected_type)
    is_dataclass = dataclasses.is_dataclass(expected_type)
    if is_dataclass and isinstance(value, dict):
        field_types = _get_field_types(expected_type)
        require_known(value, field_types, "setting", error_context)
        return {
            name: _normalize(field_types[name], item, f"{error_context}.{name}")
            for name, item in value.items()
        }
    if origin is list and isinstance(value, list | str):
        (item_type,) = get_args(expected_type)
        items = split_names(value) if isinstance(value, str) else value
        return [_normalize(item_type, x, f"{error_context}[{i}]") for i, x in enumerate(items)]
    if origin in (UnionType, Union):
        for member_type in get_args(expected_type):
            value = _normalize(member_type, value, error_context)
    elif origin is Literal and isinstance(value, str):
        require_known([value], get_args(expected_type), "value", error_context)
    return value
