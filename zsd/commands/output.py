"""The result of a subcommand, and plain-text tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class CommandOutput(NamedTuple):
    json_value: Any  # printed with --json
    text: str  # printed otherwise


def format_table(rows: Sequence[Sequence[str]], text_column_count: int = 1) -> str:
    """Left-align the first `text_column_count` columns, and right-align the others."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell.ljust(width) if index < text_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
