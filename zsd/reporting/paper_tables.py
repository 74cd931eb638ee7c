"""The tables of the two papers, with our metrics beside the published ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from zsd.evaluation.records import CurrentResults, ResultRow, RunRecord
from zsd.reporting.excluded_rows import format_excluded_rows
from zsd.reporting.published import PublishedTable, load_published_results
from zsd.reporting.tables import (
    escape_markdown,
    format_markdown_table,
    format_metric,
    write_markdown,
)

_INTRODUCTION = (
    "Percent. Each cell holds our metric, the mean over seeds, and in parentheses the published "
    "one. **The two are not comparable.** The last column says what differs. Compare the order "
    "of the rows. Intervals are in each dataset's `leaderboard.csv`."
)
ASPECT_DESCRIPTIONS = {
    "data": "other images than the paper's",
    "regime": "a calibrated head on a frozen backbone, where the papers train whole networks",
    "preset": "trained end to end, but not under the paper's preset",
    "backbone": "another architecture than the paper's",
    "vectors": "another embedding type than the paper's",
    "evaluator": "the published metric comes from an evaluator with other conventions",
    "background vector": "the mean of the seen vectors, where the paper includes the unseen ones",
    "centering": "class vectors are centered on the mean of the seen ones",
    "system": "the paper quotes another paper's system, which zsd adapts to the shared detector",
}
"""The terms of the "differs in" column."""
_COMMANDS_INTRODUCTION = (
    "Under each title is the command that reproduces the table as near to the paper as zsd allows, "
    "and prints it as LaTeX. It trains each row end to end."
)


@dataclass(frozen=True)
class ComparisonTable:
    """The plain-text cells that show the rows of `run` beside those of `published`."""

    published: PublishedTable
    run: RunRecord
    header: list[str]
    rows: list[list[str]]


def write_paper_tables(path: Path, results: CurrentResults) -> None:
    """Write every published table, with the matching runs of `results`, as Markdown to `path`."""
    legend = format_markdown_table(
        ["differs in", "meaning"], list(map(list, ASPECT_DESCRIPTIONS.items())), text_column_count=2
    )
    blocks = ["# The papers' tables", _INTRODUCTION, legend, _COMMANDS_INTRODUCTION]
    for published in load_published_results().tables:
        blocks += [f"## {published.title}", format_attribution(published)]
        blocks.append(f"```sh\n{format_reproduction_command(published)}\n```")
        comparisons = build_comparison_tables(published, results.runs)
        if not comparisons:
            blocks.append("No run on this dataset yet.")
        for comparison in comparisons:
            blocks.append(f"**{escape_markdown(comparison.run.title)}**")
            blocks.append(format_markdown_table(comparison.header, comparison.rows))
    blocks += format_excluded_rows(results.stale_rows)
    write_markdown(path, blocks)


def build_comparison_tables(
    published: PublishedTable, runs: Iterable[RunRecord]
) -> list[ComparisonTable]:
    """Return a table for each of `runs` that has the dataset and at least one row of `published`.

    External runs are skipped: their row names are arbitrary.
    """
    header = ["method", *published.column_headings, "differs in"]
    comparisons = []
    for run in runs:
        if run.regime == "external" or run.published_as != published.dataset:
            continue
        rows = [_format_row(published, run, name) for name in published.rows if name in run.rows]
        if rows:
            comparisons.append(ComparisonTable(published, run, header, rows))
    return comparisons


def format_attribution(published: PublishedTable) -> str:
    """Return the citation of the paper that contains `published`, followed by the table's note."""
    paper = load_published_results().papers[published.paper]
    return f"Published in {paper.citation}. {published.note}".strip()


def format_reproduction_command(published: PublishedTable) -> str:
    """Return the shell command that runs only the stages behind `published`, and prints it."""
    run_id = f"end_to_end/{published.preset}"
    run_command = (
        f"for method in {' '.join(published.rows)}; do "
        f"dvc exp run end_to_end_row -S dataset={published.dataset} -S regime=end_to_end "
        f"-S end_to_end.preset={published.preset} -S method=$method; done"
    )
    table_command = f"zsd table {published.name} --dataset {published.dataset} --run {run_id}"
    return f"{run_command} && {table_command}"


def _format_row(published: PublishedTable, run: RunRecord, name: str) -> list[str]:
    cells = [name]
    our_values = _select_values(published, run.rows[name])
    for our_value, published_value in zip(our_values, published.rows[name], strict=True):
        cell = format_metric(our_value)
        if published_value is not None:
            cell += f" ({published_value})"
        cells.append(cell)
    cells.append(", ".join(_list_differences(published, run, name)) or "nothing known")
    return cells


def _select_values(published: PublishedTable, row: ResultRow) -> list[float | None]:
    """Return the value in `row` for each column of `published`."""
    if published.classes:
        ap50_by_class: dict[str, float] = getattr(row, published.class_metric)
        return [ap50_by_class.get(class_name) for class_name in published.classes]
    return [row.metrics.get(metric) for metric in published.columns.values()]


def _list_differences(published: PublishedTable, run: RunRecord, name: str) -> list[str]:
    """Return the aspects in which the row `name` of `run` differs from the paper's experiment."""
    published_results = load_published_results()
    paper = published_results.papers[published.paper]
    row = run.rows[name]
    aspects = {
        "data": run.dataset != published.dataset,
        "regime": run.regime == "cached",
        "preset": run.regime == "end_to_end" and run.backbone not in paper.presets,
        "backbone": run.architecture != paper.architecture,
        "vectors": name in published.vectors and row.vectors != published.vectors[name],
        "evaluator": name in published.different_evaluator,
    }
    differences = [aspect for aspect, is_different in aspects.items() if is_different]
    return differences + published_results.departures.get(row.method, [])
