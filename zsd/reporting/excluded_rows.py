"""The "Excluded rows" section, which ends every page from which stale rows are omitted."""

from collections.abc import Sequence
from dataclasses import dataclass

from zsd.evaluation.records import StaleRows
from zsd.reporting.tables import escape_markdown, format_code_cell, join_markdown_table


@dataclass(frozen=True)
class ExcludedRowsSection:
    """The text of the section, for both Markdown and HTML."""

    title: str
    introduction: str
    header: list[str]
    # The plain-text cells of each table row, and the command for its last cell, if there is one.
    rows: list[tuple[list[str], str]]


def build_excluded_rows_section(stale_rows: Sequence[StaleRows]) -> ExcludedRowsSection | None:
    """Return the section that lists `stale_rows`, or None if there are none."""
    if not stale_rows:
        return None
    return ExcludedRowsSection(
        title="Excluded rows",
        introduction=(
            "These rows are not shown above, because their records do not match the current "
            "params.yaml and data. A row that params.yaml no longer defines has no refresh command."
        ),
        header=["run", "rows", "reason", "refresh command"],
        rows=[
            ([stale.run_title, ", ".join(stale.row_names), stale.reason], stale.refresh_command)
            for stale in stale_rows
        ],
    )


def format_excluded_rows(stale_rows: Sequence[StaleRows]) -> list[str]:
    """Return the Markdown blocks of the section that lists `stale_rows`; empty without any."""
    section = build_excluded_rows_section(stale_rows)
    if section is None:
        return []
    table_rows = []
    for text_cells, command in section.rows:
        command_cell = format_code_cell(command) if command else ""
        table_rows.append([*map(escape_markdown, text_cells), command_cell])
    table = join_markdown_table(section.header, table_rows, text_column_count=len(section.header))
    return [f"## {section.title}", section.introduction, table]
