"""Reading a file of vectors, whose format is detected from its content and suffix."""

import codecs
import csv
import gzip
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from zsd.embeddings.attribute_tables import parse_attribute_table
from zsd.embeddings.gensim_models import read_binary_vectors
from zsd.embeddings.text_formats import (
    WORD2VEC_HEADER,
    VectorRow,
    is_finite_number,
    parse_text_rows,
)
from zsd.utils.errors import InputError
from zsd.utils.files import Array

_PREFIX_BYTES = 4096  # read to detect the format
_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_MARKUP_PREFIXES = (b"<!doctype", b"<html", b"<?xml")
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def read_vector_file(
    path: Path, is_requested: Callable[[str], bool], class_names: Sequence[str] = ()
) -> tuple[list[str], dict[str, Array]]:
    """Return every word of the file in order, and the vectors of those that pass `is_requested`.

    A text file is streamed, and only the requested rows are converted to numbers. A binary file
    is loaded by gensim. `class_names` determine the orientation of an attribute table.
    """
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            prefix = _peek_prefix(file)
            if prefix.lstrip().lower().startswith(_MARKUP_PREFIXES):
                raise InputError(f"{path}: a web page, not vectors; download the raw file")
            is_fasttext = prefix.startswith(_FASTTEXT_MAGIC)
            is_binary = _CONTROL_CHARACTER.search(prefix) is not None
            if is_fasttext or (is_binary and WORD2VEC_HEADER.match(prefix)):
                return read_binary_vectors(path, is_fasttext, is_requested)
            if is_binary:
                raise InputError(f"{path}: neither UTF-8 text nor binary word2vec or fastText")
            if path.suffix.lower() in (".csv", ".tsv"):
                rows = parse_attribute_table(path, is_requested, class_names)
            else:
                rows = parse_text_rows(file, path)
            return _collect_vectors(rows, path, is_requested)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: corrupt or truncated ({error}); download it again") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table ({error}); is a quote unclosed?") from None


def _peek_prefix(file: BufferedIOBase) -> bytes:
    """Return the first bytes of `file` after any byte order mark, and seek to their start."""
    prefix = file.read(_PREFIX_BYTES)
    offset = len(codecs.BOM_UTF8) if prefix.startswith(codecs.BOM_UTF8) else 0
    file.seek(offset)
    return prefix[offset:]


def _collect_vectors(
    rows: Iterable[VectorRow], path: Path, is_requested: Callable[[str], bool]
) -> tuple[list[str], dict[str, Array]]:
    vocabulary = []
    vectors: dict[str, Array] = {}
    for line_number, word, values in rows:
        vocabulary.append(word)
        if not is_requested(word):
            continue
        error_context = f"{path}: line {line_number}"
        vector = np.array([_parse_number(value, error_context) for value in values])
        first_vector = vectors.setdefault(word, vector)
        if not np.array_equal(first_vector, vector):
            raise InputError(f"{error_context}: a second, different vector for {word!r}")
    if not vocabulary:
        raise InputError(f"{path}: contains no vectors")
    return vocabulary, vectors


def _parse_number(value: float | bytes, error_context: str) -> float:
    if not is_finite_number(value):
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        raise InputError(f"{error_context}: {text!r} is not a finite number")
    return float(value)
