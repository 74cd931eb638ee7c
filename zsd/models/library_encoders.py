"""Encoders for any vision model of timm or transformers that outputs a spatial feature map."""

import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zsd.models.encoders import ImageEncoder, normalize_features
from zsd.models.state_dict import load_weights_file
from zsd.utils.errors import InputError, require_known
from zsd.utils.hub import WEIGHTS_FILENAME, load_pretrained, read_model_json

_DEFAULT_IMAGE_SIZE = 224


class TimmEncoder(ImageEncoder):
    def __init__(self, directory: Path, architecture: str) -> None:
        super().__init__()
        import timm

        require_known([architecture], timm.list_models(), "architecture", str(directory))
        config = read_model_json(directory, "config.json")
        options = dict(config.get("model_args", {}))
        for name in ("num_classes", "global_pool"):  # these decide which weights the model has
            if name in config:
                options[name] = config[name]
        model: Any = timm.create_model(architecture, **options)
        if hasattr(model, "dynamic_img_size"):  # a ViT that can resample its position embeddings
            options["dynamic_img_size"] = True
            model = timm.create_model(architecture, **options)
        else:
            self.accepts_rectangles = not hasattr(model, "set_input_size")
        self.model = model
        load_weights_file(self.model, directory / WEIGHTS_FILENAME, architecture)
        if not hasattr(self.model, "forward_intermediates"):
            raise InputError(f"{architecture}: timm exposes no feature map of this architecture")
        preprocessing = self.model.pretrained_cfg | config.get("pretrained_cfg", {})
        self.pixel_mean = preprocessing["mean"]
        self.pixel_std = preprocessing["std"]
        self.layer_count = len(self.model.feature_info)
        _probe_geometry(self, preprocessing["input_size"][-1])

    def set_image_size(self, image_size: int) -> None:
        if not self.accepts_rectangles and hasattr(self.model, "set_input_size"):
            self.model.set_input_size(img_size=(image_size, image_size))

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        indices = [layer - 1 for layer in layers]
        feature_maps = self.model.forward_intermediates(
            pixels, indices=indices, norm=True, stop_early=True, intermediates_only=True
        )
        return [feature_map.permute(0, 2, 3, 1) for feature_map in feature_maps]


class TransformersEncoder(ImageEncoder):
    def __init__(self, directory: Path, architecture: str) -> None:
        super().__init__()
        model = load_pretrained("AutoModel", directory, unused_modules=("pooler",))
        self.model = getattr(model, "vision_model", model)  # the image tower of a CLIP-like model
        parameters = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in parameters:
            raise InputError(f"{directory}: a {architecture} model takes no images")
        config = self.model.config
        has_stages = hasattr(config, "depths")
        self.layer_count = len(config.depths) if has_stages else config.num_hidden_layers
        self.options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in parameters:
            self.options["interpolate_pos_encoding"] = True
        preprocessing = read_model_json(directory, "preprocessor_config.json")
        self.pixel_mean = preprocessing.get("image_mean", self.pixel_mean)
        self.pixel_std = preprocessing.get("image_std", self.pixel_std)
        image_size = getattr(config, "image_size", None)
        _probe_geometry(self, image_size if isinstance(image_size, int) else _DEFAULT_IMAGE_SIZE)
        if not has_stages and self.stride != getattr(config, "patch_size", self.stride):
            raise InputError(f"{directory}: the tokens of a {architecture} model are not a grid")

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> list[Tensor]:
        outputs = self.model(pixel_values=pixels, **self.options)
        return [
            _convert_to_feature_map(outputs[0], pixels)
            if layer == self.layer_count
            else normalize_features(_convert_to_feature_map(outputs.hidden_states[layer], pixels))
            for layer in layers
        ]


def _convert_to_feature_map(states: Tensor, pixels: Tensor) -> Tensor:
    """Return [B, h, w, D] for the hidden `states` [B, D, h, w] or [B, tokens, D] of `pixels`."""
    if states.ndim == 4:
        return states.permute(0, 2, 3, 1)
    # Take the finest grid that fits. Class and register tokens precede the patch tokens.
    height, width = pixels.shape[2:]
    stride = math.ceil(math.sqrt(height * width / states.shape[1]))
    while stride < min(height, width) and (height % stride or width % stride):
        stride += 1
    grid_shape = (height // stride, width // stride)
    return states[:, -math.prod(grid_shape) :].unflatten(1, grid_shape)


@torch.no_grad()
def _probe_geometry(encoder: ImageEncoder, image_size: int) -> None:
    """Set `stride`, `is_hierarchical` and `accepts_rectangles`, from passes near `image_size`."""
    layers = sorted({1, encoder.layer_count})
    feature_maps = encoder.eval()(torch.zeros(1, 3, image_size, image_size), layers)
    grid_size = feature_maps[-1].shape[1]
    encoder.stride = round(image_size / grid_size)
    encoder.is_hierarchical = feature_maps[0].shape[1] > grid_size
    if encoder.accepts_rectangles:
        rectangle = torch.zeros(1, 3, grid_size * encoder.stride, (grid_size + 1) * encoder.stride)
        try:
            (feature_map,) = encoder(rectangle, [encoder.layer_count])
        except (AssertionError, ValueError, RuntimeError):  # how the libraries reject a size
            encoder.accepts_rectangles = False
        else:
            encoder.accepts_rectangles = feature_map.shape[1:3] == (grid_size, grid_size + 1)
