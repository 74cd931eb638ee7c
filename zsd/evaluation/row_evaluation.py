"""All that the evaluator measures for one leaderboard row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from zsd.evaluation.records import ResultRow
from zsd.utils.files import read_record, write_record

_METRICS_FILE = "metrics.json"


@dataclass(frozen=True)
class RowEvaluation:
    """A row, and the details that its record omits. Metrics are in percent, averaged over seeds."""

    row: ResultRow
    per_class: dict[str, dict[str, dict[str, float]]]  # by setting, class and metric
    zsd_precision: list[float]  # at evenly spaced recalls from 0 to 1; empty without ZSD objects
    error_counts: dict[str, int]  # of the first seed; empty without proposals

    def save(self, directory: Path) -> None:
        record = {
            "row": msgspec.to_builtins(self.row),
            "per_class": self.per_class,
            "zsd_precision": self.zsd_precision,
            "error_counts": self.error_counts,
        }
        write_record(directory / _METRICS_FILE, record)

    @classmethod
    def load(cls, directory: Path) -> Self:
        metrics_path = directory / _METRICS_FILE
        record = read_record(metrics_path)
        return cls(
            row=ResultRow.parse(record["row"], metrics_path),
            per_class=record["per_class"],
            zsd_precision=record["zsd_precision"],
            error_counts=record["error_counts"],
        )
