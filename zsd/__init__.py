"""Zero-shot object detection: a reproducible benchmark and toolkit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zsd.detector import Detector
    from zsd.evaluation.file_evaluation import evaluate
    from zsd.utils.errors import InputError

__all__ = ["Detector", "InputError", "evaluate"]
__version__ = "0.8.2"

_MODULES_BY_EXPORT = {
    "Detector": "zsd.detector",
    "InputError": "zsd.utils.errors",
    "evaluate": "zsd.evaluation.file_evaluation",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that a command or stage loads only what it needs."""
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module 'zsd' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_EXPORT[name]), name)
