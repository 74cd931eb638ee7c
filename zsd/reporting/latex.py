"""LaTeX tables for the booktabs package, in which user-supplied text is never read as markup."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the line break that ends a row, these would be read as its arguments.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "†": r"$\dagger$",
    "±": r"$\pm$",
}
_HYPHEN_BEFORE_HYPHEN = re.compile("-(?=-)")  # the pair would become a dash


@dataclass(frozen=True)
class TableColumn:
    """The plain text of one column."""

    heading: str
    cells: list[str]
    is_text: bool = False  # left-aligned; numbers are right-aligned


def escape_latex(text: str) -> str:
    """Return `text` on one line, with its LaTeX syntax escaped."""
    escaped = _join_lines(text).translate(str.maketrans(_ESCAPES))
    return _HYPHEN_BEFORE_HYPHEN.sub("-{}", escaped)


def format_latex_table(columns: Sequence[TableColumn], comments: Iterable[str]) -> str:
    """Return a `tabular` of `columns`, after a comment line for each of `comments`."""
    alignments = "".join("l" if column.is_text else "r" for column in columns)
    rows = zip(*(column.cells for column in columns), strict=True)
    lines = [
        *(f"% {_join_lines(comment)}" for comment in comments),
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _format_row(column.heading for column in columns),
        r"\midrule",
        *map(_format_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _format_row(cells: Iterable[str]) -> str:
    return " & ".join(map(escape_latex, cells)) + r" \\"


def _join_lines(text: str) -> str:
    return " ".join(text.split())
