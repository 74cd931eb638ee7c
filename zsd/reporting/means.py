"""Rows ranked by their mean over several datasets, such as the splits of one image collection."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from zsd.config.tables import MeanConfig
from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import ResultRow, RunRecord
from zsd.reporting.leaderboard import TABLE_HEADINGS, format_name_cell, partition_rows
from zsd.reporting.tables import (
    escape_markdown,
    format_markdown_table,
    format_metric,
    write_markdown,
)

_INTRODUCTION = (
    "Percent. Each cell is the unweighted mean over the datasets, with each dataset's own value in "
    "parentheses. The harmonic mean is computed on each dataset and then averaged. A row is shown "
    "only if every dataset has it; their leaderboards have the intervals. † marks methods that are "
    "given the vectors of unseen classes before test time."
)
_METRICS = ("zsd_map50", "zsd_mixed_map50", "gzsd_hm_map50")


def write_means(path: Path, means: Mapping[str, MeanConfig], runs: Sequence[RunRecord]) -> None:
    """Write the tables of each of `means` as Markdown to `path`. Only cached `runs` count."""
    blocks = ["# Means over datasets", _INTRODUCTION]
    for name, mean in means.items():
        blocks.append(f"## {escape_markdown(name)}")
        blocks += _format_mean(mean.datasets, runs)
    write_markdown(path, blocks)


def _format_mean(datasets: Sequence[str], runs: Sequence[RunRecord]) -> Iterator[str]:
    yield escape_markdown(f"Datasets: {', '.join(datasets)}.")
    runs_by_key = {(run.dataset, run.run_id): run for run in runs if run.regime == "cached"}
    run_ids = dict.fromkeys(run_id for dataset, run_id in runs_by_key if dataset in datasets)
    if not run_ids:
        yield "None of them has a current row."
    for run_id in run_ids:
        missing = [dataset for dataset in datasets if (dataset, run_id) not in runs_by_key]
        if missing:
            yield escape_markdown(f"{run_id} has no current row on {', '.join(missing)}.")
            continue
        yield f"### {escape_markdown(run_id)}"
        partitions = [partition_rows(runs_by_key[dataset, run_id]) for dataset in datasets]
        for heading, *tables in zip(TABLE_HEADINGS, *partitions, strict=True):
            yield _format_table(heading, tables)


def _format_table(heading: str, tables: Sequence[Mapping[str, ResultRow]]) -> str:
    """Rank the rows that all `tables`, one for each dataset, have. Return "" if there is none."""
    rows_by_name = {
        name: [table[name] for table in tables]
        for name in tables[0]
        if all(name in table for table in tables)
    }
    if not rows_by_name:
        return ""

    def get_sort_key(name: str) -> list[float]:
        return [_compute_mean(rows_by_name[name], metric) or 0 for metric in _METRICS]

    cells = []
    for name in sorted(rows_by_name, key=get_sort_key, reverse=True):
        rows = rows_by_name[name]
        metric_cells = [_format_cell(rows, metric) for metric in _METRICS]
        cells.append([format_name_cell(name, rows[0]), *metric_cells])
    return format_markdown_table([heading, *map(HEADLINE_METRICS.__getitem__, _METRICS)], cells)


def _compute_mean(rows: Sequence[ResultRow], metric: str) -> float | None:
    """Return None if one of `rows` lacks `metric`."""
    if any(metric not in row.metrics for row in rows):
        return None
    return fmean(row.metrics[metric] for row in rows)


def _format_cell(rows: Sequence[ResultRow], metric: str) -> str:
    values = ", ".join(format_metric(row.metrics.get(metric)) for row in rows)
    return f"{format_metric(_compute_mean(rows, metric))} ({values})"
