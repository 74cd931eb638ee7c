"""The leaderboard and paper tables that `zsd table` exports, with every column that they offer."""

from collections.abc import Mapping
from dataclasses import dataclass

from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import ResultRow, RunRecord
from zsd.reporting.caveats import list_caveats
from zsd.reporting.latex import TableColumn
from zsd.reporting.leaderboard import (
    LEGEND,
    format_metric_cell,
    format_name_cell,
    partition_rows,
    rank_rows,
)
from zsd.reporting.paper_tables import build_comparison_tables, format_attribution
from zsd.reporting.published import PublishedTable, load_published_results

LEADERBOARD_TABLES = ("leaderboard", "variants", "unlabeled", "references")

_PAPER_LEGEND = (
    "Percent. Each cell holds our metric and, in parentheses, the published one. The two are not "
    "comparable; the column `differs in` says why."
)
_REFERENCE_NOTE = "These detectors were trained on boxes of the unseen classes."


@dataclass(frozen=True)
class ExportedTable:
    """The rows of `run` in one table."""

    run: RunRecord
    name_column: TableColumn
    columns: dict[str, TableColumn]  # by the name that selects it
    default_columns: list[str]
    comments: list[str]


def list_table_names() -> list[str]:
    return [*LEADERBOARD_TABLES, *(table.name for table in load_published_results().tables)]


def build_exported_table(
    table_name: str, run: RunRecord, include_intervals: bool
) -> ExportedTable | None:
    """Return the table of `run` that `table_name` names, or None if `run` has no row of it.

    `include_intervals` applies to `LEADERBOARD_TABLES`.
    """
    for published in load_published_results().tables:
        if published.name == table_name:
            return _build_paper_table(published, run)
    rows = dict(zip(LEADERBOARD_TABLES, partition_rows(run), strict=True))[table_name]
    if not rows:
        return None
    return _build_leaderboard_table(run, rows, include_intervals)


def _build_leaderboard_table(
    run: RunRecord, rows: Mapping[str, ResultRow], include_intervals: bool
) -> ExportedTable:
    ranked = dict(rank_rows(rows))
    columns = {
        "vectors": TableColumn("vectors", [row.vectors for row in ranked.values()], is_text=True),
        "seeds": TableColumn("seeds", [str(row.seed_count) for row in ranked.values()]),
    }
    measured_metrics = [metric for row in ranked.values() for metric in row.metrics]
    for metric in dict.fromkeys([*HEADLINE_METRICS, *measured_metrics]):
        cells = [format_metric_cell(row, metric, include_intervals) for row in ranked.values()]
        columns[metric] = TableColumn(HEADLINE_METRICS.get(metric, metric), cells)

    comments = [f"{run.title}, track {run.track}", LEGEND, *list_caveats(run, rows)]
    if rows is run.references:
        comments.append(_REFERENCE_NOTE)
    names = [format_name_cell(name, row) for name, row in ranked.items()]
    name_column = TableColumn("method", names, is_text=True)
    return ExportedTable(run, name_column, columns, list(HEADLINE_METRICS), comments)


def _build_paper_table(published: PublishedTable, run: RunRecord) -> ExportedTable | None:
    comparisons = build_comparison_tables(published, [run])
    if not comparisons:
        return None
    (comparison,) = comparisons
    name_column, *columns = [
        TableColumn(
            heading,
            [cells[index] for cells in comparison.rows],
            is_text=heading not in published.column_headings,
        )
        for index, heading in enumerate(comparison.header)
    ]
    rows = {name: run.rows[name] for name in name_column.cells}
    comments = [
        f"{published.title}: {run.title}, track {run.track}",
        format_attribution(published),
        _PAPER_LEGEND,
        *list_caveats(run, rows),
    ]
    missing_names = [name for name in published.rows if name not in rows]
    if missing_names:
        comments.append(f"No current result for: {', '.join(missing_names)}.")
    columns_by_name = {column.heading: column for column in columns}
    return ExportedTable(run, name_column, columns_by_name, list(columns_by_name), comments)
