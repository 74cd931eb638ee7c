"""The parser of the text formats of word vectors: GloVe, word2vec and fastText."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path

from zsd.utils.errors import InputError

VectorRow = tuple[int, str, Sequence[float] | Sequence[bytes]]
"""A line number, a word and its values. A plain tuple, since a file has millions."""

WORD2VEC_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})[ \t]*\r?\n")  # row count, dimension


def is_finite_number(text: str | bytes | float) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def parse_text_rows(file: Iterable[bytes], path: Path) -> Iterator[VectorRow]:
    """Yield the rows of `file`: a word and its values per line, after an optional header."""
    lines: Iterator[tuple[int, bytes]] = (
        (line_number, line) for line_number, line in enumerate(file, 1) if not line.isspace()
    )
    first_line_number, first_line = next(lines, (0, b""))
    if b"\r" in first_line.strip():
        raise InputError(f"{path}: its lines end with CR; save it with LF or CRLF line endings")
    header = WORD2VEC_HEADER.fullmatch(first_line)
    if header:
        declared_row_count = int(header[1])
        dimension = int(header[2])
    else:  # GloVe has no header
        declared_row_count = 0
        dimension = _count_trailing_numbers(first_line)
        lines = chain([(first_line_number, first_line)], lines)
    if dimension == 0:
        raise InputError(f"{path}: expected a word and numbers on each line, or a .csv table")

    row_count = 0
    for line_number, line in lines:
        word, *values = line.rsplit(None, dimension)  # a word may contain spaces
        if len(values) == dimension - 1 and _has_whitespace_word(line):
            values.insert(0, word)
            word = b""
        if len(values) != dimension:
            raise InputError(
                f"{path}: line {line_number} has {len(values)} numbers, not {dimension}; "
                "is the file truncated?"
            )
        row_count += 1
        yield line_number, word.decode(errors="replace").strip(), values
    if row_count < declared_row_count:
        raise InputError(
            f"{path}: truncated: its header declares {declared_row_count} vectors, "
            f"but it has {row_count}"
        )


def _has_whitespace_word(line: bytes) -> bool:
    """Return whether `line` has only whitespace before its first number."""
    return line[:1].isspace() and is_finite_number(line.split(None, 1)[0])


def _count_trailing_numbers(line: bytes) -> int:
    """Count the numbers at the end of `line`, after a word that may be numeric or whitespace."""
    fields = line.split() if _has_whitespace_word(line) else line.split()[1:]
    return len(list(takewhile(is_finite_number, reversed(fields))))
