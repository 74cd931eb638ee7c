"""Loading result records. Every table, plot and page gets its rows from `load_current_results`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from zsd.config.project import ProjectConfig
from zsd.evaluation import record_migration
from zsd.evaluation.comparisons import Claim
from zsd.evaluation.interval_migration import convert_percentile_intervals
from zsd.evaluation.records import (
    CurrentResults,
    DatasetState,
    ResultRow,
    RunAnalysis,
    RunRecord,
    StaleRows,
)
from zsd.evaluation.row_inputs import (
    InputHashes,
    hash_cached_inputs,
    hash_end_to_end_inputs,
    hash_external_inputs,
    hash_reference_inputs,
)

_UNDEFINED = "not in params.yaml"


def load_current_results(
    config: ProjectConfig, datasets: Sequence[str], claims: Sequence[Claim]
) -> CurrentResults:
    """Load the records of `datasets`, and separate the rows that do not match `config`."""
    runs = []
    stale_rows = []
    for dataset in datasets:
        dataset_config = replace(config, dataset=dataset)
        state = _load_latest_state(dataset_config, config)
        for record in load_records(dataset_config):
            checker = StalenessChecker(dataset_config, state, record)
            stale_rows += checker.list_stale_rows()
            current_record = _drop_rows(record, set(checker.stale_reasons), claims)
            if current_record.rows or current_record.references:
                runs.append(current_record)
    return CurrentResults(_sort_runs(runs, config), stale_rows)


def load_records(config: ProjectConfig) -> list[RunRecord]:
    """Load every record of `config.dataset`, with those of one preset, or external, merged."""
    paths = config.paths.records
    records = list(map(RunRecord.load, paths.list_cached_records()))
    single_row_records = [
        *record_migration.load_end_to_end_collection(paths.directory),
        *record_migration.load_external_files(paths.directory),
        *map(RunRecord.load, paths.list_single_row_records()),
    ]
    merged: dict[str, RunRecord] = {}
    for record in single_row_records:  # a later row replaces an earlier one of the same name
        earlier = merged.get(record.name, record)
        merged[record.name] = msgspec.structs.replace(
            record,
            methods=earlier.methods | record.methods,
            variants=earlier.variants | record.variants,
            provenance=earlier.provenance | record.provenance,
        )
    return [
        record_migration.derive_score_competition(convert_percentile_intervals(record))
        for record in [*records, *merged.values()]
    ]


def format_run_command(regime: str, dataset: str, backbone: str, row_name: str = "") -> str:
    """Return the command that makes a record. End to end, `backbone` is the preset."""
    command = f"dvc exp run -S dataset={dataset}"
    if regime == "cached":
        return f"{command} -S regime=cached -S backbone={backbone}"
    if regime == "end_to_end":
        return (
            f"{command} -S regime=end_to_end -S end_to_end.preset={backbone} -S method={row_name}"
        )
    return command


@dataclass(frozen=True)
class StalenessChecker:
    """Compares the input hashes of the rows in `record` with those that `config` gives now.

    `state` is None if the dataset has not been run by a version that hashes its files. Only the
    params can be compared then.
    """

    config: ProjectConfig
    state: DatasetState | None
    record: RunRecord

    @cached_property
    def stale_reasons(self) -> dict[str, str]:
        """The reason for each stale row, by its name."""
        rows = self.record.rows | self.record.references
        reasons = {name: self._find_stale_reason(name, row) for name, row in rows.items()}
        return {name: reason for name, reason in reasons.items() if reason}

    def list_stale_rows(self) -> list[StaleRows]:
        record = self.record
        names_by_cause = defaultdict(list)
        for name, reason in self.stale_reasons.items():
            command = format_run_command(record.regime, record.dataset, record.backbone, name)
            names_by_cause[reason, "" if reason == _UNDEFINED else command].append(name)
        return [
            StaleRows(record.title, names, reason, command)
            for (reason, command), names in names_by_cause.items()
        ]

    def _find_stale_reason(self, name: str, row: ResultRow) -> str:
        expected = self._hash_expected_inputs(name, row)
        if expected is None:
            return _UNDEFINED
        recorded = row.input_hashes
        changed = [key for key in expected if key in recorded and recorded[key] != expected[key]]
        if changed:
            return f"changed: {', '.join(changed)}"
        missing = [key for key in expected if key not in recorded]
        if not recorded:
            return "its inputs were not recorded"
        if missing and self.state is not None:
            return f"not recorded: {', '.join(missing)}"
        return ""

    def _hash_expected_inputs(self, name: str, row: ResultRow) -> InputHashes | None:
        """Return None if params.yaml does not define the row."""
        config = self.config
        record = self.record
        if record.regime == "external":
            if name not in config.external or config.external[name].dataset != config.dataset:
                return None
            return hash_external_inputs(config, self.state, name)
        if record.regime == "end_to_end":
            if record.backbone not in config.presets or name not in config.end_to_end_row_names:
                return None
            end_to_end = replace(config.end_to_end, preset=record.backbone)
            config = replace(config, method=name, end_to_end=end_to_end)
            return hash_end_to_end_inputs(config, self.state)

        if record.backbone not in config.backbones:
            return None
        config = replace(config, backbone=record.backbone)
        if name in record.references:
            return hash_reference_inputs(config, self.state) if config.has_reference_row else None
        if config.methods_by_row.get(name) != row.method:
            return None
        return hash_cached_inputs(config, self.state, row.method, name)


def _load_state(config: ProjectConfig) -> DatasetState | None:
    path = config.paths.records.dataset_state
    return DatasetState.load(path) if path.is_file() else None


def _load_latest_state(config: ProjectConfig, selected: ProjectConfig) -> DatasetState | None:
    """Load the state of `config.dataset`, and update the files that it shares with `selected`.

    Only the files of the selected dataset are hashed on every run.
    """
    state = _load_state(config)
    selected_state = _load_state(selected)
    if state is None or selected_state is None:
        return state
    shared_hashes = dict(selected_state.file_hashes)
    if config.data_directory != selected.data_directory:  # equal names may be different files
        for source in (selected.vectors, *selected.dataset_config.vectors.values()):
            shared_hashes.pop(source, None)
    return msgspec.structs.replace(state, file_hashes=state.file_hashes | shared_hashes)


def _drop_rows(record: RunRecord, names: set[str], claims: Sequence[Claim]) -> RunRecord:
    """Remove the rows called `names`, and the findings and analyses that came from them."""

    def drop(rows: dict[str, ResultRow]) -> dict[str, ResultRow]:
        return {name: row for name, row in rows.items() if name not in names}

    stale_claims = {claim.statement for claim in claims if names & {claim.higher, claim.lower}}
    provenance = record.provenance
    if record.regime != "cached":  # it has an entry for each row
        provenance = {key: value for key, value in provenance.items() if key not in names}
    return msgspec.structs.replace(
        record,
        methods=drop(record.methods),
        variants=drop(record.variants),
        references=drop(record.references),
        findings=[finding for finding in record.findings if finding.claim not in stale_claims],
        analysis=RunAnalysis() if record.analysis.method in names else record.analysis,
        provenance=provenance,
    )


def _sort_runs(runs: list[RunRecord], config: ProjectConfig) -> list[RunRecord]:
    """Sort by regime, and cached runs by the order of their backbones in params.yaml."""
    regimes = ["cached", "end_to_end", "external"]
    backbones = list(config.backbones)

    def get_sort_key(run: RunRecord) -> tuple[int, int]:
        backbone_index = backbones.index(run.backbone) if run.regime == "cached" else 0
        return regimes.index(run.regime), backbone_index

    return sorted(runs, key=get_sort_key)
