"""Untrained stand-ins for pretrained weights."""

import torch

TRANSFORMER_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION_CONFIG = TRANSFORMER_CONFIG | {"image_size": 32, "patch_size": 8}


def write_tiny_dinov2(directory, layer_count=1, **settings):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=32,
        num_hidden_layers=layer_count,
        num_attention_heads=2,
        image_size=56,
        patch_size=14,
        **settings,
    )
    Dinov2Model(config).save_pretrained(directory)
    return directory


def write_tiny_siglip(directory):
    """Its tokenizer knows the words "dining" and "table"."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    text_config = TRANSFORMER_CONFIG | {"vocab_size": 4, "max_position_embeddings": 4}
    torch.manual_seed(0)
    config = SiglipConfig(text_config=text_config, vision_config=VISION_CONFIG)
    SiglipModel(config).save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "</s>": 1, "dining": 2, "table": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory
