"""The formats and downloads that need gensim, which is an optional dependency."""

import contextlib
import struct
import sys
from collections.abc import Callable
from pathlib import Path

from zsd.embeddings.gensim_installer import require_gensim
from zsd.utils.errors import InputError
from zsd.utils.files import Array


def download_gensim_model(name: str) -> Path:
    """Return the file of the model `name`, downloaded once to $GENSIM_DATA_DIR (~/gensim-data)."""
    require_gensim(name)
    import gensim.downloader

    path = Path(gensim.downloader.BASE_DIR, name, f"{name}.gz")
    if path.is_file():
        return path  # `load` would request the model catalog even so
    try:
        with contextlib.redirect_stdout(sys.stderr):  # it prints a progress bar
            return Path(gensim.downloader.load(name, return_path=True))
    except Exception as error:  # gensim raises a plain Exception for a checksum mismatch
        raise InputError(f"{name}: gensim could not download it to {path} ({error})") from None


def read_binary_vectors(
    path: Path, is_fasttext: bool, is_requested: Callable[[str], bool]
) -> tuple[list[str], dict[str, Array]]:
    """Return the vocabulary of a binary word2vec or fastText file, and the requested vectors."""
    require_gensim(path)
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    absolute_path = str(path.absolute())
    try:
        if is_fasttext:
            model = load_facebook_vectors(absolute_path)
        else:
            model = KeyedVectors.load_word2vec_format(
                absolute_path, binary=True, unicode_errors="replace"
            )
    except (ValueError, AssertionError, struct.error) as error:
        raise InputError(f"{path}: corrupt or truncated ({error}); download it again") from None
    vocabulary = [word for word in model.index_to_key if word]
    vectors = {word: model[word].astype(float) for word in vocabulary if is_requested(word)}
    return vocabulary, vectors
