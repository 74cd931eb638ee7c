"""Splitting CSV text into cells, and parsing a cell as a number or a boolean."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice

from zsd.embeddings.text_formats import is_finite_number

# Spreadsheets write booleans in the language of their locale.
_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1.0),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), 0.0),
}
# These also occur as column names.
_SHORT_BOOLEANS = {
    **dict.fromkeys(("yes", "y", "t", "x"), 1.0),
    **dict.fromkeys(("no", "n", "f"), 0.0),
}
_BOOLEANS = _BOOLEAN_WORDS | _SHORT_BOOLEANS
_MISSING_MARKERS = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"))
_GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A thousands separator is unambiguous if it is a space, is repeated or precedes a decimal mark.
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}([\s.,'])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DELIMITER_SAMPLE_ROWS = 100


def detect_delimiter(text: str) -> str:
    """Return the first delimiter that splits most rows of `text`. A comma may be a decimal mark."""
    for delimiter in "\t;|":
        rows = [cells for _, cells in islice(split_rows(text, delimiter), _DELIMITER_SAMPLE_ROWS)]
        split_row_count = len([cells for cells in rows if len(cells) > 1])
        if 2 * split_row_count > len(rows):
            return delimiter
    return ","


def split_rows(text: str, delimiter: str) -> Iterable[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row of `text` with any content."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING_MARKERS


def is_short_boolean(cell: str) -> bool:
    return cell.casefold() in _SHORT_BOOLEANS


def parse_value(cell: str) -> float | None:
    """Return the value of a number, a percentage or a boolean, and None for any other `cell`."""
    number = cell.removesuffix("%").replace("\N{MINUS SIGN}", "-")
    grouped = _GROUPED_NUMBER.fullmatch(number)
    if grouped and (grouped[1] not in ".," or grouped[2] or grouped[3]):
        number = number.replace(grouped[1], "")
    number = number.replace(",", ".")
    if not is_finite_number(number):
        return _BOOLEANS.get(cell.casefold())
    return float(number) / 100 if cell.endswith("%") else float(number)


def detect_decimal_marks(cells: Iterable[str], delimiter: str) -> set[str]:
    """Return the marks that are known to be decimal, and so not thousands separators."""
    marks = {
        mark
        for cell in cells
        for mark in ".,"
        if cell.count(mark) == 1
        and cell.rpartition(mark)[2].isdecimal()
        and not _GROUPED_INTEGER.fullmatch(cell)
        and parse_value(cell) is not None
    }
    # Spreadsheets write semicolons in the locales that have a decimal comma.
    return marks or {"," if delimiter == ";" else "."}


def has_ambiguous_mark(cell: str, decimal_marks: set[str]) -> bool:
    """Return whether the mark in a `cell` such as "1,234" may be a thousands separator."""
    return _GROUPED_INTEGER.fullmatch(cell) is not None and decimal_marks.isdisjoint(cell)
