"""Opening the result records of zsd 0.3 and earlier, whose rows have no input hashes."""

from pathlib import Path

import msgspec

from zsd.config.methods import ScoreCompetition
from zsd.evaluation.records import ResultRow, RunRecord
from zsd.utils.files import read_record

_FORMER_SCORE_COMPETITION: dict[str, ScoreCompetition] = {
    "zenith": "independent",
    "owl_vit": "independent",
    "mlc": "transferred",
    "blc": "transferred",
    "pl": "transferred",
}


def load_end_to_end_collection(directory: Path) -> list[RunRecord]:
    """Read `end_to_end.json`, which holds a record for each preset."""
    path = directory / "end_to_end.json"
    if not path.is_file():
        return []
    return [RunRecord.parse(values, path) for values in read_record(path)["presets"].values()]


def load_external_files(directory: Path) -> list[RunRecord]:
    """Read each `external/NAME.json`, which holds one row or none."""
    records = []
    for path in sorted(directory.glob("external/*.json")):
        values = read_record(path)
        if values:
            methods = {path.stem: ResultRow.parse(values["row"], path)}
            records.append(RunRecord.create_external(directory.name, methods, values["provenance"]))
    return records


def derive_score_competition(record: RunRecord) -> RunRecord:
    """Set `score_competition` in each row that lacks it, to what its method had in zsd 0.3."""
    if record.regime == "external":
        return record

    def complete_rows(rows: dict[str, ResultRow]) -> dict[str, ResultRow]:
        completed_rows = {}
        for name, row in rows.items():
            former_value = _FORMER_SCORE_COMPETITION.get(row.method, "joint")
            score_competition = row.score_competition or former_value
            completed_rows[name] = msgspec.structs.replace(row, score_competition=score_competition)
        return completed_rows

    return msgspec.structs.replace(
        record,
        methods=complete_rows(record.methods),
        variants=complete_rows(record.variants),
        references=complete_rows(record.references),
    )
