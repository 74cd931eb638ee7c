"""Whether the papers' claims hold here, and how evaluation conventions change a metric."""

from collections.abc import Sequence
from pathlib import Path

from zsd.evaluation.comparisons import Claim, compute_bonferroni_factor
from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import CurrentResults, RunRecord
from zsd.reporting.excluded_rows import format_excluded_rows
from zsd.reporting.published import load_claims
from zsd.reporting.tables import (
    escape_markdown,
    format_difference,
    format_markdown_table,
    format_metric,
    write_markdown,
)

_CLAIMS_INTRODUCTION = (
    "Each cell is a difference in points, positive where it favors the claim, with its interval. "
    "The interval resamples the test images in the same way for both rows, and is widened by the "
    "standard error over seeds. A claim **holds** if the interval is above zero and **fails** if "
    "it is below. These are heads on frozen features: the outcome may differ when all weights are "
    "trained. `hubness` counts hubs among the unseen classes, whereas MS-Zero's hub is the "
    "background class."
)
_CONVENTIONS_INTRODUCTION = (
    "One trained model, scored with the evaluation conventions of published code. The first row is "
    "in percent, and the others are changes in points."
)


def write_findings(path: Path, results: CurrentResults) -> None:
    """Write the findings of the cached-regime runs in `results` as Markdown to `path`."""
    runs = [run for run in results.runs if run.regime == "cached"]
    claim_runs = [run for run in runs if run.findings]
    comparison_count = _count_comparisons(claim_runs)
    blocks = [
        "# Findings",
        "## The papers' claims",
        _CLAIMS_INTRODUCTION,
        _describe_correction(comparison_count),
        _format_claims_table(claim_runs, compute_bonferroni_factor(comparison_count)),
        "## What evaluators' conventions do",
        _CONVENTIONS_INTRODUCTION,
    ]
    for run in _select_first_run_per_dataset([run for run in runs if run.analysis.conventions]):
        blocks.append(f"**{escape_markdown(run.title)}, {run.analysis.method}**")
        blocks.append(_format_conventions_table(run.analysis.conventions))
    blocks += format_excluded_rows(results.stale_rows)
    write_markdown(path, blocks)


def _count_comparisons(runs: Sequence[RunRecord]) -> int:
    """Return the number of cells of the claims table that have a finding."""
    statements = {claim.statement for claim in load_claims()}
    return len([finding for run in runs for finding in run.findings if finding.claim in statements])


def _describe_correction(comparison_count: int) -> str:
    if comparison_count <= 1:
        return "The confidence level is 95%."
    factor = compute_bonferroni_factor(comparison_count)
    return (
        f"The table makes {comparison_count} comparisons, so each interval is {factor:.2f} times "
        "as wide as a single 95% interval, such as `zsd compare` prints. This is the Bonferroni "
        "correction under a normal approximation: the 95% applies to all the intervals together."
    )


def _format_claims_table(runs: Sequence[RunRecord], margin_factor: float) -> str:
    header = ["claim", "measured as", *(run.title for run in runs)]
    rows = []
    for claim in load_claims():
        definition = f"{claim.metric}: {claim.higher} minus {claim.lower}"
        cells = [_format_claim(claim, run, margin_factor) for run in runs]
        rows.append([claim.statement, definition, *cells])
    return format_markdown_table(header, rows, text_column_count=2)


def _format_claim(claim: Claim, run: RunRecord, margin_factor: float) -> str:
    """Return the table cell with the finding of `run` on `claim`."""
    findings_by_statement = {finding.claim: finding for finding in run.findings}
    finding = findings_by_statement.get(claim.statement)
    if finding is None:
        return "n/a"
    margin = margin_factor * (finding.high - finding.low) / 2
    low = finding.difference - margin
    high = finding.difference + margin
    interval = f"{format_difference(low)} to {format_difference(high)}"
    return f"{_classify_interval(low, high)}: {format_difference(finding.difference)} ({interval})"


def _classify_interval(low: float, high: float) -> str:
    if low > 0:
        return "holds"
    if high < 0:
        return "fails"
    return "unclear"


def _select_first_run_per_dataset(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Return the first of `runs` on each dataset, in the order of the datasets' last runs."""
    runs_by_dataset = {run.dataset: run for run in reversed(runs)}
    return list(reversed(runs_by_dataset.values()))


def _format_conventions_table(conventions: dict[str, dict[str, float]]) -> str:
    """Return a table of the first entry of `conventions`, and of each other's change from it."""
    (baseline_name, baseline), *alternatives = conventions.items()
    rows = [[baseline_name, *map(format_metric, baseline.values())]]
    for name, metrics in alternatives:
        changes = [
            format_difference(metrics[metric] - baseline_value) if metric in metrics else ""
            for metric, baseline_value in baseline.items()
        ]
        rows.append([name, *changes])
    header = ["convention", *(HEADLINE_METRICS[metric] for metric in baseline)]
    return format_markdown_table(header, rows)
