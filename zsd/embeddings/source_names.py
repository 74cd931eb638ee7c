"""The names of the embedding sources that need no file from the user."""

TEXT_ENCODERS = ("sentence", "descriptions", "siglip")
GENSIM_MODELS = (
    "glove-wiki-gigaword-300",
    "word2vec-google-news-300",
    "fasttext-wiki-news-subwords-300",
)


def split_encoder_source(source: str) -> tuple[str, str]:
    """Split `source` ("encoder" or "encoder:model"). The model is "" if it is not given."""
    encoder, _, model = source.partition(":")
    return encoder, model


def is_text_encoder(source: str) -> bool:
    """Return whether `source` names a text encoder, which can embed any class name."""
    encoder, _ = split_encoder_source(source)
    return encoder in TEXT_ENCODERS
