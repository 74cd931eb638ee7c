"""Markdown and CSV tables in which user-supplied text is never read as markup or a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from zsd.utils.files import write_text

# An underscore inside a word, as in "ms_zero", is not markup.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_metric(value: float | None) -> str:
    """Return `value` with one decimal, or "n/a" for None."""
    if value is None:
        return "n/a"
    return f"{value:z.1f}"


def format_difference(value: float) -> str:
    """Return `value` with a sign and one decimal."""
    return f"{value:+z.1f}"


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its Markdown syntax escaped."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def format_code_cell(code: str) -> str:
    """Return `code` as a Markdown code span that is valid in a table cell."""
    content = " ".join(code.split()).replace("|", r"\|")
    if "`" not in content:
        return f"`{content}`"
    delimiter = "`" + max(re.findall("`+", content), key=len)
    return f"{delimiter} {content} {delimiter}"


def format_markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int = 1
) -> str:
    """Return a table of the plain text in `header` and `rows`.

    The first `text_column_count` columns are left-aligned, and the others are right-aligned.
    """
    escaped_header = [escape_markdown(cell) for cell in header]
    escaped_rows = [[escape_markdown(cell) for cell in row] for row in rows]
    return join_markdown_table(escaped_header, escaped_rows, text_column_count)


def join_markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int
) -> str:
    """Return a table like `format_markdown_table`'s, of cells that are already Markdown."""
    alignments = ["---"] * text_column_count + ["--:"] * (len(header) - text_column_count)
    lines = [f"| {' | '.join(header)} |", f"|{'|'.join(alignments)}|"]
    lines += [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(lines)


def write_markdown(path: Path, blocks: Iterable[str]) -> None:
    """Write the non-empty `blocks` to `path`, separated by blank lines."""
    write_text(path, "\n\n".join(block for block in blocks if block) + "\n")


def write_csv(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write `rows` to `path`. By default `columns` is every key, in order of first appearance.

    A missing value, None or NaN gives an empty cell. Text that a spreadsheet would evaluate as a
    formula gets a leading apostrophe.
    """
    rows = list(rows)
    if columns is None:
        columns = list(dict.fromkeys(key for row in rows for key in row))
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow([_convert_to_csv_cell(row.get(column)) for column in columns])
    write_text(path, buffer.getvalue())


def _convert_to_csv_cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    if isinstance(value, float) and math.isnan(value):
        return None
    return value
