"""A dataset's leaderboard as CSV and Markdown. Rows are ranked only within their own table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import CurrentResults, ProposalRecall, ResultRow, RunRecord
from zsd.reporting.caveats import list_caveats
from zsd.reporting.excluded_rows import format_excluded_rows
from zsd.reporting.tables import (
    escape_markdown,
    format_markdown_table,
    format_metric,
    write_csv,
    write_markdown,
)

LEGEND = (
    "Percent. A metric is the mean over seeds, ± their standard deviation; in parentheses is the "
    "95% symmetric bootstrap interval of that mean over test images. † marks methods "
    "that are given the vectors of unseen classes before test time."
)
_FURTHER_READING = (
    "`leaderboard.csv` has every metric; [the protocol](../../docs/protocol.md) defines them."
)
_EXTERNAL_NOTE = (
    "Results files from other codebases, scored by the same evaluator. zsd did not train them and "
    "cannot tell what they were trained or tuned on."
)
_METRICS_WITH_INTERVAL = ("zsd_map50", "gzsd_hm_map50")

# The heading of a table's first column says which type of rows it holds.
_METHOD_HEADING = "method"
_VARIANT_HEADING = "variant"
_UNLABELED_HEADING = "with unlabeled images"
_REFERENCE_HEADING = "reference, trained on boxes of the unseen classes"
_EXTERNAL_HEADING = "external"
TABLE_HEADINGS = (_METHOD_HEADING, _VARIANT_HEADING, _UNLABELED_HEADING, _REFERENCE_HEADING)
"""In the order of `partition_rows`."""


@dataclass(frozen=True)
class LeaderboardSection:
    """The tables of one run."""

    run: RunRecord
    title: str
    note: str
    tables: dict[str, dict[str, ResultRow]]  # by first column heading, then row name; none is empty

    @property
    def caveats(self) -> list[str]:
        return list_caveats(self.run, self.run.rows | self.run.references)


@dataclass(frozen=True)
class Leaderboard:
    """All that the leaderboard of `dataset` shows. `results` holds only runs on that dataset."""

    dataset: str
    note: str
    results: CurrentResults

    def build_sections(self) -> list[LeaderboardSection]:
        """Return a section for each run, with external results last."""
        runs = self.results.runs
        sections = [_build_track_section(run) for run in runs if run.regime != "external"]
        sections += [_build_external_section(run) for run in runs if run.regime == "external"]
        return sections


def partition_rows(run: RunRecord) -> list[dict[str, ResultRow]]:
    """Return the separately ranked methods, variants, rows with unlabeled images and references."""
    unlabeled = {name: row for name, row in run.rows.items() if row.uses_unlabeled_images}
    methods, variants = (
        {name: row for name, row in rows.items() if name not in unlabeled}
        for rows in (run.methods, run.variants)
    )
    return [methods, variants, unlabeled, run.references]


def rank_rows(rows: Mapping[str, ResultRow]) -> list[tuple[str, ResultRow]]:
    """Return the items of `rows` by descending ZSD mAP50.

    mAP50 on mixed images breaks ties, and ranks a dataset that has no image for the ZSD setting.
    """

    def get_sort_key(item: tuple[str, ResultRow]) -> tuple[float, float]:
        _, row = item
        return row.metrics.get("zsd_map50", 0), row.metrics.get("zsd_mixed_map50", 0)

    return sorted(rows.items(), key=get_sort_key, reverse=True)


def write_leaderboard(directory: Path, leaderboard: Leaderboard) -> None:
    """Write leaderboard.csv and leaderboard.md to `directory`."""
    sections = leaderboard.build_sections()
    csv_rows = [
        _build_csv_row(section.run, heading, name, row)
        for section in sections
        for heading, rows in section.tables.items()
        for name, row in rank_rows(rows)
    ]
    write_csv(directory / "leaderboard.csv", csv_rows)

    blocks = [
        f"# {escape_markdown(leaderboard.dataset)}",
        escape_markdown(leaderboard.note),
        f"{LEGEND} {_FURTHER_READING}",
    ]
    for section in sections:
        blocks += _format_section(section)
    blocks += format_excluded_rows(leaderboard.results.stale_rows)
    write_markdown(directory / "leaderboard.md", blocks)


def write_loss_curves(path: Path, runs: Iterable[RunRecord]) -> None:
    """Write the training loss of each end-to-end row in `runs` to the CSV file `path`."""
    points = [
        {"method": f"{name} ({run.backbone})", "step": point.step, "loss": point.loss}
        for run in runs
        for name, row in run.methods.items()
        for point in row.loss_curve
    ]
    write_csv(path, points, columns=["method", "step", "loss"])


def format_name_cell(name: str, row: ResultRow) -> str:
    return f"{name} †" if row.uses_unseen_vectors else name


def format_metric_cell(row: ResultRow, metric: str, include_interval: bool) -> str:
    """Return `metric` of `row` as plain text, in the form that `LEGEND` describes."""
    cell = format_metric(row.metrics.get(metric))
    if metric in row.metric_std:
        cell += f" ± {format_metric(row.metric_std[metric])}"
    if include_interval and metric in row.metric_intervals:
        low, high = row.metric_intervals[metric]
        cell += f" ({format_metric(low)} to {format_metric(high)})"
    return cell


def _build_track_section(run: RunRecord) -> LeaderboardSection:
    if run.regime == "cached":
        sentences = [_describe_proposal_recall(run.proposal_recall, "the proposals")]
    else:
        sentences = [f"Each row is a {run.architecture} Faster R-CNN, trained end to end."]
        sentences += [
            _describe_proposal_recall(row.proposal_recall, f"{name}'s proposals")
            for name, row in run.methods.items()
            if row.proposal_recall is not None
        ]
    tables = dict(zip(TABLE_HEADINGS, partition_rows(run), strict=True))
    return LeaderboardSection(
        run=run,
        title=f"Track {run.track}: {run.backbone}, {run.regime}",
        note=" ".join(sentences),
        tables={heading: rows for heading, rows in tables.items() if rows},
    )


def _build_external_section(run: RunRecord) -> LeaderboardSection:
    return LeaderboardSection(run, "External", _EXTERNAL_NOTE, {_EXTERNAL_HEADING: run.methods})


def _describe_proposal_recall(recall: ProposalRecall, subject: str) -> str:
    return (
        f"At {recall.per_image} per image and IoU 0.5, {subject} cover "
        f"{_format_percentage(recall.unseen_recall50)} of unseen objects and "
        f"{_format_percentage(recall.seen_recall50)} of seen ones."
    )


def _format_percentage(value: float | None) -> str:
    return format_metric(value) if value is None else f"{format_metric(value)}%"


def _build_csv_row(run: RunRecord, heading: str, name: str, row: ResultRow) -> dict[str, object]:
    if heading == _EXTERNAL_HEADING:
        trained_on_unseen_boxes = None  # unknown
    else:
        trained_on_unseen_boxes = heading == _REFERENCE_HEADING
    return {
        "method": name,
        "track": run.track,
        "regime": run.regime,
        "backbone": run.backbone,
        "vectors": row.vectors,
        "seeds": row.seed_count,
        **{metric: row.metrics.get(metric) for metric in HEADLINE_METRICS},
        "variant_of": row.method if name in run.variants else "",
        "uses_unseen_vectors": row.uses_unseen_vectors,
        "uses_unlabeled_images": row.uses_unlabeled_images,
        "trained_on_unseen_boxes": trained_on_unseen_boxes,
        **row.metrics,
        **{f"{metric}_std": std for metric, std in row.metric_std.items()},
        **{f"{metric}_low": low for metric, (low, _) in row.metric_intervals.items()},
        **{f"{metric}_high": high for metric, (_, high) in row.metric_intervals.items()},
    }


def _format_section(section: LeaderboardSection) -> Iterator[str]:
    yield f"## {escape_markdown(section.title)}"
    yield escape_markdown(section.note)
    yield from map(escape_markdown, section.caveats)
    for heading, rows in section.tables.items():
        header = [heading, "vectors", "seeds", *HEADLINE_METRICS.values()]
        table_rows = [_format_row(name, row) for name, row in rank_rows(rows)]
        yield format_markdown_table(header, table_rows, text_column_count=2)


def _format_row(name: str, row: ResultRow) -> list[str]:
    metric_cells = [
        format_metric_cell(row, metric, include_interval=metric in _METRICS_WITH_INTERVAL)
        for metric in HEADLINE_METRICS
    ]
    return [format_name_cell(name, row), row.vectors, str(row.seed_count), *metric_cells]
