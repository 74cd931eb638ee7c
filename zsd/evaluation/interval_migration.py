"""Converting the percentile intervals of zsd 0.3 and earlier to the current method."""

import msgspec

from zsd.evaluation.bootstrap import INTERVAL_METHOD, compute_margin, symmetrize_interval
from zsd.evaluation.metrics import round_metrics
from zsd.evaluation.records import Finding, ResultRow, RunRecord


def convert_percentile_intervals(record: RunRecord) -> RunRecord:
    """Convert each row and finding of `record`. This needs only their bounds, not their samples."""

    def convert_rows(rows: dict[str, ResultRow]) -> dict[str, ResultRow]:
        return {name: _convert_row(row) for name, row in rows.items()}

    return msgspec.structs.replace(
        record,
        methods=convert_rows(record.methods),
        variants=convert_rows(record.variants),
        references=convert_rows(record.references),
        findings=[_convert_finding(finding) for finding in record.findings],
    )


def _convert_finding(finding: Finding) -> Finding:
    """The stored bounds already include the seed margin, in quadrature."""
    if finding.interval_method == INTERVAL_METHOD:
        return finding
    margin = compute_margin(finding.difference, [finding.low, finding.high])
    return msgspec.structs.replace(
        finding,
        low=round_metrics(finding.difference - margin),
        high=round_metrics(finding.difference + margin),
        interval_method=INTERVAL_METHOD,
    )


def _convert_row(row: ResultRow) -> ResultRow:
    if row.interval_method == INTERVAL_METHOD:
        return row
    intervals = {
        metric: symmetrize_interval(row.metrics[metric], bounds)
        for metric, bounds in row.metric_intervals.items()
        if metric in row.metrics
    }
    return msgspec.structs.replace(
        row, metric_intervals=round_metrics(intervals), interval_method=INTERVAL_METHOD
    )
