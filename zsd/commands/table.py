"""`zsd table`: a leaderboard or a paper's table as LaTeX."""

import logging
from argparse import Namespace
from collections.abc import Collection, Iterable

from zsd.commands.output import CommandOutput
from zsd.commands.project import load_dataset_config
from zsd.config.project import ProjectConfig
from zsd.evaluation.result_store import load_current_results
from zsd.reporting.latex import format_latex_table
from zsd.reporting.table_export import (
    LEADERBOARD_TABLES,
    ExportedTable,
    build_exported_table,
    list_table_names,
)
from zsd.utils.errors import InputError
from zsd.utils.schema import split_names

logger = logging.getLogger(__name__)


def run(args: Namespace) -> CommandOutput:
    _require_available([args.table], list_table_names(), "table")
    if args.intervals and args.table not in LEADERBOARD_TABLES:
        raise InputError(f"--intervals applies only to the tables {', '.join(LEADERBOARD_TABLES)}")
    config = load_dataset_config(args.dataset)
    table = _select_table(config, args.table, args.run, args.intervals)

    column_names = table.default_columns if args.columns is None else split_names(args.columns)
    _require_available(column_names or [args.columns], table.columns, "column")
    columns = [table.name_column, *(table.columns[name] for name in column_names)]
    latex = format_latex_table(columns, table.comments)
    result = {
        "table": args.table,
        "dataset": config.dataset,
        "run": table.run.run_id,
        "columns": column_names,
        "latex": latex,
    }
    return CommandOutput(result, latex)


def _select_table(
    config: ProjectConfig, table_name: str, run_id: str | None, include_intervals: bool
) -> ExportedTable:
    """Return the table of `run_id`: by default that of `config.backbone`, or else the first."""
    results = load_current_results(config, [config.dataset], claims=[])
    for stale in results.stale_rows:
        names = ", ".join(stale.row_names)
        logger.warning("%s: excluding %s (%s)", stale.run_title, names, stale.reason)
    tables_by_run_id = {}
    for record in results.runs:
        table = build_exported_table(table_name, record, include_intervals)
        if table is not None:
            tables_by_run_id[record.run_id] = table
    if not tables_by_run_id:
        raise InputError(_describe_missing_table(config, table_name))
    if run_id is None:
        return tables_by_run_id.get(config.backbone, next(iter(tables_by_run_id.values())))
    if run_id not in tables_by_run_id:
        raise InputError(
            f"{config.dataset}: run {run_id!r} has no current row of the table {table_name!r}. "
            f"Available runs: {', '.join(tables_by_run_id)}."
        )
    return tables_by_run_id[run_id]


def _describe_missing_table(config: ProjectConfig, table_name: str) -> str:
    message = f"{config.dataset} has no current row of the table {table_name!r}."
    datasets = dict.fromkeys(
        record.dataset
        for record in load_current_results(config, list(config.datasets), claims=[]).runs
        if build_exported_table(table_name, record, include_intervals=False) is not None
    )
    if not datasets:
        return f"{message} No other dataset has one."
    return f"{message} Pass --dataset with one of: {', '.join(datasets)}."


def _require_available(names: Iterable[str], choices: Collection[str], noun: str) -> None:
    """Like `require_known`, but the message lists all `choices`."""
    for name in names:
        if name not in choices:
            raise InputError(f"unknown {noun} {name!r}. Available {noun}s: {', '.join(choices)}.")
