"""Finding two rows of one dataset by name, and checking that they can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zsd.config.project import ProjectConfig
from zsd.evaluation.records import ResultRow, RunRecord, StaleRows
from zsd.evaluation.result_store import load_current_results, load_records
from zsd.utils.errors import InputError, format_suggestion

_SPLIT_HASH_KEYS = ("split", "images")


@dataclass(frozen=True)
class LocatedRow:
    """The row `name` of `run`."""

    run: RunRecord
    name: str
    row: ResultRow

    @property
    def row_id(self) -> str:
        return f"{self.run.run_id}/{self.name}"

    @property
    def is_reference(self) -> bool:
        return self.name in self.run.references


def load_paired_rows(
    config: ProjectConfig, first_name: str, second_name: str
) -> tuple[LocatedRow, LocatedRow]:
    """Return two current rows of `config.dataset` whose bootstrap samples are paired.

    A name is RUN/NAME, or NAME for a row of `config.backbone` or of only one run.
    """
    located_rows = [
        LocatedRow(run, name, row)
        for run in load_records(config)
        for name, row in (run.rows | run.references).items()
    ]
    if not located_rows:
        raise InputError(
            f"{config.paths.records.directory}: no results; "
            f"run `dvc exp run -S dataset={config.dataset}`"
        )
    rows_by_id = {located.row_id: located for located in located_rows}
    first = _find_row(first_name, rows_by_id, config)
    second = _find_row(second_name, rows_by_id, config)
    if first is second:
        raise InputError(f"{first_name!r} and {second_name!r} are the same row, {first.row_id}")
    stale_rows = load_current_results(config, [config.dataset], claims=[]).stale_rows
    for located in (first, second):
        _require_current(located, stale_rows)
        _require_bootstrap_samples(located)
    _require_same_split(first, second)
    return first, second


def _find_row(name: str, rows_by_id: Mapping[str, LocatedRow], config: ProjectConfig) -> LocatedRow:
    for row_id in (name, f"{config.backbone}/{name}"):
        if row_id in rows_by_id:
            return rows_by_id[row_id]
    matching_ids = [row_id for row_id, located in rows_by_id.items() if located.name == name]
    if len(matching_ids) == 1:
        return rows_by_id[matching_ids[0]]
    if matching_ids:
        raise InputError(
            f"{config.dataset}: several runs have a row {name!r}. "
            f"Choose from: {', '.join(matching_ids)}."
        )
    row_names = dict.fromkeys(located.name for located in rows_by_id.values())
    suggestion = format_suggestion(name, rows_by_id if "/" in name else row_names)
    raise InputError(f"{config.dataset}: unknown row {name!r}. {suggestion}")


def _require_current(located: LocatedRow, stale_rows: Sequence[StaleRows]) -> None:
    for stale in stale_rows:
        if stale.run_title == located.run.title and located.name in stale.row_names:
            remedy = f"; run `{stale.refresh_command}`" if stale.refresh_command else ""
            raise InputError(f"{located.row_id} is stale ({stale.reason}){remedy}")


def _require_bootstrap_samples(located: LocatedRow) -> None:
    if not located.row.bootstrap_samples:  # its test set has no scored object
        raise InputError(f"{located.row_id} has no metric to compare")


def _require_same_split(first: LocatedRow, second: LocatedRow) -> None:
    for key in _SPLIT_HASH_KEYS:
        if first.row.input_hashes.get(key) != second.row.input_hashes.get(key):
            raise InputError(
                f"{first.row_id} and {second.row_id} were evaluated on different splits of "
                f"{first.run.dataset} (the hash of the {key} differs); run the older one again"
            )
