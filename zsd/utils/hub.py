"""Pretrained safetensors weights, from a local directory or the Hugging Face hub."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from zsd.utils.errors import InputError
from zsd.utils.files import read_text
from zsd.utils.workspace import resolve_user_path

WEIGHTS_FILENAME = "model.safetensors"
_MODEL_FILENAMES = [
    "config.json",
    "preprocessor_config.json",
    WEIGHTS_FILENAME,
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
]
# Behind a mirror, $HF_HUB_ETAG_TIMEOUT is often years. The HTTP client overflows past 24 days.
_MAX_TIMEOUT_SECONDS = 24 * 60 * 60
_PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/siglip2-base-patch16-384": "f775b65a79762255128c981547af89addcfe0f88",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
}


def resolve_model_directory(model: str, required_files: Collection[str] = ()) -> Path:
    """Return the directory of `model`: a local one, or a hub `NAME[@REVISION]` to download once.

    A cached snapshot that lacks the weights or any of `required_files` is completed from the hub.
    """
    directory = resolve_user_path(model)
    if not directory.is_dir():
        try:
            directory = _download_snapshot(model, [WEIGHTS_FILENAME, *required_files])
        except Exception as error:  # the client passes on the exceptions of its HTTP library
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{model}: neither a directory nor a model that huggingface.co serves ({cause})"
            ) from None
    if not (directory / WEIGHTS_FILENAME).is_file():
        raise InputError(f"{model}: has no {WEIGHTS_FILENAME}; zsd loads no other weights format")
    return directory


def list_local_model_files(model: str) -> list[Path]:
    """Return the files that zsd reads if `model` is a local directory, and none for a hub name."""
    if not model:
        return []
    directory = resolve_user_path(model)
    return [directory / name for name in _MODEL_FILENAMES if (directory / name).is_file()]


def load_pretrained(class_name: str, directory: Path, unused_modules: tuple[str, ...] = ()) -> Any:
    """Load the transformers class `class_name` in fp32.

    `directory` may hold other towers too, and may lack the top-level `unused_modules`.
    """
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # it would list every weight of the other towers
    try:
        model, loading_info = getattr(transformers, class_name).from_pretrained(
            directory, use_safetensors=True, dtype="float32", output_loading_info=True
        )
    except (RuntimeError, ValueError) as error:  # tensors of other shapes, or an unknown model type
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{directory}: not the weights of a {class_name} ({cause})") from None
    missing_keys = [k for k in loading_info["missing_keys"] if not k.startswith(unused_modules)]
    if missing_keys:  # transformers initializes them randomly
        raise InputError(
            f"{directory}: not the weights of a {class_name}; it lacks {min(missing_keys)}"
        )
    return model.eval()


def read_model_json(directory: Path, filename: str) -> dict[str, Any]:
    """Return the content of a JSON file of the model, or an empty dict if it has no such file."""
    path = directory / filename
    if not path.is_file():
        return {}
    try:
        return msgspec.json.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a JSON object ({error})") from None


def _download_snapshot(model: str, required_files: Collection[str]) -> Path:
    """Download `model`. A cached snapshot with `required_files` is used without a request."""
    from huggingface_hub import constants

    name, _, revision = model.partition("@")
    revision = revision or _PINNED_REVISIONS.get(name, "main")
    # A commit's snapshot is at this documented path. The client takes 0.3 s to import.
    repository_directory = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    snapshot = repository_directory / "snapshots" / revision
    if all((snapshot / filename).is_file() for filename in required_files):
        return snapshot

    from huggingface_hub import snapshot_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    download = partial(snapshot_download, name, revision=revision, allow_patterns=_MODEL_FILENAMES)
    with suppress(OSError):
        snapshot = Path(str(download(local_files_only=True)))
        if all((snapshot / filename).is_file() for filename in required_files):
            return snapshot
    return Path(str(download()))
