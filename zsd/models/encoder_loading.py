"""Choosing the encoder class for an entry under `backbones`."""

from pathlib import Path

from zsd.config.regions import TORCHVISION_RESNETS, EncoderConfig
from zsd.models.encoders import ImageEncoder
from zsd.models.library_encoders import TimmEncoder, TransformersEncoder
from zsd.models.resnet_encoder import ResNetEncoder
from zsd.models.vit_encoders import Dinov2Encoder, SiglipEncoder
from zsd.utils.errors import InputError
from zsd.utils.hub import read_model_json


def load_encoder(config: EncoderConfig, directory: Path) -> ImageEncoder:
    """Load the weights in `directory`, unless its config.json names another architecture."""
    model_config = read_model_json(directory, "config.json")
    model_type = model_config.get("model_type")  # only transformers writes it
    stored_architecture = model_config.get("architecture", model_type) or config.architecture
    architecture = config.architecture
    if stored_architecture not in (architecture, f"{architecture}_vision_model"):
        raise InputError(
            f"{config.weights}: not the weights of a {architecture}: its config.json says "
            f"{stored_architecture}. Set `architecture: {stored_architecture}` to use them"
        )
    if architecture == "dinov2":
        return Dinov2Encoder(directory)
    if architecture == "siglip":
        return SiglipEncoder(directory)
    if architecture in TORCHVISION_RESNETS:
        return ResNetEncoder(directory, architecture)
    if model_type and "architecture" not in model_config:
        return TransformersEncoder(directory, architecture)
    return TimmEncoder(directory, architecture)
