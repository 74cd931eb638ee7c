"""OWL-ViT (Minderer et al. 2022), the reference detector that is not zero-shot."""

from collections.abc import Sequence
from typing import Any

import transformers
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import box_convert

from zsd.layers.transformer import compute_attention
from zsd.models.device import ComputeDevice
from zsd.structures.class_names import convert_to_phrase
from zsd.utils.hub import WEIGHTS_FILENAME, load_pretrained, resolve_model_directory

_REQUIRED_FILES = ("config.json", "preprocessor_config.json", "vocab.json", "merges.txt")


class OwlViT:
    """The image tower runs in the device's precision, and the rest in fp32."""

    def __init__(self, weights: str, compute_device: ComputeDevice) -> None:
        directory = resolve_model_directory(weights, _REQUIRED_FILES)
        self.compute_device = compute_device
        self.weights_path = directory / WEIGHTS_FILENAME
        self.processor = transformers.OwlViTProcessor.from_pretrained(directory)
        self.model = load_pretrained("OwlViTForObjectDetection", directory).requires_grad_(False)
        self.box_count: int = len(self.model.box_bias)
        self.model.to(compute_device.device)
        self.model.owlvit.vision_model.to(compute_device.dtype)
        self.model.layer_norm.to(compute_device.dtype)
        transformers.AttentionInterface.register("unmasked", _compute_unmasked_attention)
        self.model.set_attn_implementation({"vision_config": "unmasked"})

    def embed_names(self, names: Sequence[str], prompt: str) -> Tensor:
        """Return the queries [C, d] of the class `names`, each of which follows `prompt`."""
        texts = [f"{prompt} {convert_to_phrase(name)}" for name in names]
        tokens = self.processor(text=texts, truncation=True, return_tensors="pt")
        tokens = tokens.to(self.compute_device.device)
        queries: Tensor = self.model.owlvit.get_text_features(**tokens).pooler_output
        return queries

    def __call__(self, images: Sequence[Image.Image], queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return normalized xyxy boxes [B, K, 4] and scores [B, K, C]."""
        pixels = self.processor(images=list(images), return_tensors="pt").pixel_values
        pixels = pixels.to(self.compute_device.device, self.compute_device.dtype)
        feature_maps, _ = self.model.image_embedder(pixels)
        tokens = feature_maps.float().flatten(1, 2)
        logits, _ = self.model.class_predictor(tokens, queries[None])
        boxes = box_convert(self.model.box_predictor(tokens, feature_maps), "cxcywh", "xyxy")
        return boxes.clamp(0, 1), logits.sigmoid()


def _compute_unmasked_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, None]:
    return compute_attention(query, key, value).transpose(1, 2), None
