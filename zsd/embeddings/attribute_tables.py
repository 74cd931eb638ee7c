"""Reading a CSV table of class attributes, as pandas, R and spreadsheets write it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from zsd.embeddings.table_cells import (
    detect_decimal_marks,
    detect_delimiter,
    has_ambiguous_mark,
    is_missing,
    is_short_boolean,
    parse_value,
    split_rows,
)
from zsd.embeddings.text_formats import VectorRow
from zsd.structures.class_names import canonicalize_name
from zsd.utils.errors import InputError
from zsd.utils.files import read_text

_NAME_HEADER = re.compile(r"(?i)(class|category|label)([ _.]?name)?|name|word")
_ID_HEADER = re.compile(
    r"(?i:(.*[ _.]|class|category|label|row)?id|((class|category|label|row)[ _.]?)?(index|idx))"
    r"|.*[a-z]I[dD]"
)
# These name an id only if the column has distinct integers. Most are defaults of pandas and R.
_ROW_NUMBER_HEADER = re.compile(
    r"(?i)unnamed: [\d.]+|level_\d|\.\.\.1|#|class|category|label|code|key|row"
    r"|((class|row)[ _.]?)?(no|nr|num|number)\.?"
)
_COMMENT_HEADER = re.compile(r"(?i)(comment|description|note|remark)s?")
_SAMPLE_ROW_COUNT = 100  # the rows that determine the header and the type of each column
# A column that counts the rows is ambiguous in a table with at least this many rows.
_MIN_LEADING_COUNTER_LENGTH = 3  # as the first column
_MIN_COUNTER_LENGTH = 10  # as any other column


@dataclass(frozen=True)
class _Table:
    """A rectangular grid with a class on each row."""

    path: Path
    delimiter: str
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    # The 1-based positions in the file, whose lines are the columns of a transposed table.
    row_numbers: list[int]
    column_numbers: list[int]
    is_transposed: bool

    @cached_property
    def decimal_marks(self) -> set[str]:
        cells = (cell for row in self.rows for cell in row)
        return detect_decimal_marks(cells, self.delimiter)

    def get_header(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def get_cells(self, column: int, row_count: int | None = None) -> list[str]:
        """Return the cells of `column` in the first `row_count` rows, except missing values."""
        return [row[column] for row in self.rows[:row_count] if not is_missing(row[column])]

    def describe_row(self, row_index: int) -> str:
        return f"{'column' if self.is_transposed else 'line'} {self.row_numbers[row_index]}"

    def describe_column(self, column: int) -> str:
        location = f"{'line' if self.is_transposed else 'column'} {self.column_numbers[column]}"
        header = self.get_header(column)
        return f"{location} ({header!r})" if header else location


def parse_attribute_table(
    path: Path, is_requested: Callable[[str], bool], class_names: Sequence[str]
) -> Iterator[VectorRow]:
    """Yield a row for each class of the table, with values if it passes `is_requested`.

    The position of `class_names` shows whether the table is transposed.
    """
    table = _read_table(path, class_names)
    if not table.rows:
        return
    name_column, value_columns = _select_columns(table)
    # If every filled cell is true, the table marks presence, and an empty cell is false.
    is_presence_table = all(
        parse_value(row[column]) == 1
        for row in table.rows
        for column in value_columns
        if row[column]
    )
    for row_index, row in enumerate(table.rows):
        values = []
        if is_requested(row[name_column]):
            values = [
                _parse_attribute(table, row_index, column, is_presence_table)
                for column in value_columns
            ]
        yield table.row_numbers[row_index], row[name_column], values


def _read_table(path: Path, class_names: Sequence[str]) -> _Table:
    text = read_text(path)
    delimiter = detect_delimiter(text)
    rows_by_line = dict(split_rows(text, delimiter))
    row_numbers = list(rows_by_line)
    rows = list(rows_by_line.values())
    column_count = max(map(len, rows), default=0)
    if len(rows) > 1 and len(rows[0]) == column_count - 1 and _is_header_row(rows[0], rows[1][1:]):
        has_trailing_delimiter = not any(row[-1] for row in rows if len(row) == column_count)
        if not has_trailing_delimiter:  # R's write.table has no header cell for its row names
            rows[0].insert(0, "")
    for row in rows:
        row.extend([""] * (column_count - len(row)))
    column_numbers = list(range(1, column_count + 1))

    is_transposed = _is_transposed(rows, class_names)
    if is_transposed:
        indices = [index for index, row in enumerate(rows) if _count_filled_cells(row) > 1]
        rows = [[rows[index][column] for index in indices] for column in range(column_count)]
        column_numbers = [row_numbers[index] for index in indices]
        row_numbers = list(range(1, column_count + 1))

    header, start = _find_header(rows)
    return _Table(
        path, delimiter, header, rows[start:], row_numbers[start:], column_numbers, is_transposed
    )


def _is_transposed(rows: list[list[str]], class_names: Sequence[str]) -> bool:
    """Return whether a row of text has more of `class_names` than the rest of the table."""
    keys = {canonicalize_name(name) for name in class_names}

    def find_keys(cells: list[str]) -> set[str]:
        return keys & {canonicalize_name(cell) for cell in cells if parse_value(cell) is None}

    def is_name_row(row: list[str]) -> bool:
        cells = [cell for cell in row if cell]
        return len(cells) > 1 and all(
            parse_value(cell) is None and not is_missing(cell) for cell in cells
        )

    name_row = max(filter(is_name_row, rows), key=lambda row: len(find_keys(row)), default=[])
    match_count = len(find_keys(name_row))
    if match_count == 0:
        return False
    other_cells = [cell for row in rows if row is not name_row for cell in row]
    return match_count > len(find_keys(other_cells))


def _count_filled_cells(row: list[str]) -> int:
    return len(row) - row.count("")


def _find_header(rows: list[list[str]]) -> tuple[list[str], int]:
    """Return the header, if any, and the index of the first row after it and after any titles."""
    header: list[str] = []
    start = 0
    max_data_width = 0
    for index, row in enumerate(rows[:_SAMPLE_ROW_COUNT]):
        width = _count_filled_cells(row)
        next_row = rows[min(index + 1, len(rows) - 1)]
        if not _is_header_row(row, next_row):
            max_data_width = max(max_data_width, width)
        elif width > max_data_width:  # a narrower row with a number above it is a title
            if width >= _count_filled_cells(header):
                header = row
            start = index + 1
    return header, start


def _is_header_row(row: list[str], next_row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    value_cells = [cell for cell in cells if parse_value(cell) is not None]
    text_cells = [cell for cell in cells if parse_value(cell) is None]
    if not value_cells:
        return not any(map(is_missing, text_cells))
    has_known_header = any(_NAME_HEADER.fullmatch(cell) for cell in text_cells)
    if all(map(is_short_boolean, value_cells)):
        cells_below = [
            below for cell, below in zip(row, next_row, strict=False) if is_short_boolean(cell)
        ]
        is_above_number = any(
            parse_value(cell) is not None and not is_short_boolean(cell) for cell in cells_below
        )
        return has_known_header or is_above_number or len(text_cells) > len(value_cells)
    if has_known_header and len(text_cells) > 1:
        return True
    # pandas numbers the columns that have no names.
    return (has_known_header or not (text_cells or row[0])) and _is_counter(value_cells)


def _is_counter(cells: list[str]) -> bool:
    """Return whether `cells` are the consecutive integers from 0 or from 1."""
    return any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))


def _select_columns(table: _Table) -> tuple[int, list[int]]:
    """Return the column of the class names, and the columns of the attributes."""
    all_columns = range(len(table.column_numbers))
    columns = [column for column in all_columns if any(row[column] for row in table.rows)]
    text_columns = [column for column in columns if _is_text_column(table, column)]
    if len(text_columns) > 1:
        comment_columns = [
            column for column in text_columns if _COMMENT_HEADER.fullmatch(table.get_header(column))
        ]
        columns = [column for column in columns if column not in comment_columns]
        text_columns = [column for column in text_columns if column not in comment_columns]

    if not columns:
        raise InputError(f"{table.path}: contains no vectors")

    def rank_name_column(column: int) -> tuple[bool, bool]:
        header = table.get_header(column)
        return _NAME_HEADER.fullmatch(header) is None, _ID_HEADER.fullmatch(header) is not None

    name_column = min(text_columns or columns, key=rank_name_column)
    if (
        not text_columns
        and name_column != columns[0]
        and not _NAME_HEADER.fullmatch(table.get_header(name_column))
    ):
        raise InputError(f"{table.path}: has no column of class names")
    value_columns = [
        column
        for column in columns
        if column != name_column and not _is_id_column(table, column, columns, name_column)
    ]
    for column in value_columns:
        _require_attribute_column(table, column, text_columns, is_first=column == columns[0])
    if not value_columns:
        raise InputError(f"{table.path}: has no attributes; separate the columns with commas")
    return name_column, value_columns


def _is_text_column(table: _Table, column: int) -> bool:
    cells = table.get_cells(column, _SAMPLE_ROW_COUNT)
    text_count = len([cell for cell in cells if parse_value(cell) is None])
    return 2 * text_count > len(cells)


def _is_id_column(table: _Table, column: int, columns: list[int], name_column: int) -> bool:
    header = table.get_header(column)
    if _ID_HEADER.fullmatch(header):
        return True
    cells = table.get_cells(column)
    if cells == table.get_cells(name_column):  # an index that repeats the names
        return True
    is_first = column == columns[0]
    if table.header and not header and is_first:  # the index of a data frame
        return True
    if not all(cell.isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    if not table.header:
        return is_first and name_column != columns[-1]
    if header == "X":  # R's name for an index that it has read back
        return _is_counter(cells) and column < name_column
    return _ROW_NUMBER_HEADER.fullmatch(header) is not None


def _require_attribute_column(
    table: _Table, column: int, text_columns: list[int], is_first: bool
) -> None:
    """Raise `InputError` if `column` has text, or if it may be an index."""
    error_context = f"{table.path}: {table.describe_column(column)}"
    cells = table.get_cells(column)
    if column in text_columns:
        raise InputError(
            f"{error_context} has text such as {cells[0]!r}; keep the class names, and only "
            "attributes that are numbers or booleans"
        )
    min_length = _MIN_LEADING_COUNTER_LENGTH if is_first else _MIN_COUNTER_LENGTH
    if len(cells) >= min_length and _is_counter(cells):
        raise InputError(
            f"{error_context} counts from {cells[0]} to {cells[-1]}, so it may be an index. "
            "Give it the header 'id' if it is, or reorder the classes if it is an attribute"
        )


def _parse_attribute(table: _Table, row_index: int, column: int, is_presence_table: bool) -> float:
    cell = table.rows[row_index][column]
    value = parse_value(cell)
    if is_presence_table and not cell:
        return 0.0
    if is_missing(cell):
        cause = f"the value is missing ({cell!r}); write 0 if the class lacks this attribute"
    elif value is None:
        cause = f"{cell!r} is neither a finite number nor a boolean"
    elif has_ambiguous_mark(cell, table.decimal_marks):
        cause = f"{cell!r} may have a thousands separator; save the numbers without digit grouping"
    else:
        return value
    location = f"{table.describe_row(row_index)}, {table.describe_column(column)}"
    raise InputError(f"{table.path}: {location}: {cause}")
