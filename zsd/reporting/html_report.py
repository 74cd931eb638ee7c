"""The HTML report: a single file that embeds its style, script, curves and images."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from zsd.evaluation.protocol import HEADLINE_METRICS
from zsd.evaluation.records import RunRecord
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.reporting.excluded_rows import build_excluded_rows_section
from zsd.reporting.gallery import GalleryExample
from zsd.reporting.leaderboard import LEGEND, Leaderboard, rank_rows
from zsd.reporting.paper_tables import build_comparison_tables, format_attribution
from zsd.reporting.published import load_published_results
from zsd.reporting.tables import format_metric
from zsd.utils.files import write_text


def write_html_report(
    path: Path,
    leaderboard: Leaderboard,
    run: RunRecord,
    evaluations: Mapping[str, RowEvaluation],
    gallery: Mapping[str, Sequence[GalleryExample]],
) -> None:
    """Write the report of `leaderboard`, with the curves and the error types of `run`, to `path`.

    `evaluations` has the methods of `run`, best first. `gallery` shows the first of them.
    """
    comparisons = [
        comparison
        for published in load_published_results().tables
        for comparison in build_comparison_tables(published, leaderboard.results.runs)
    ]
    html = _load_template().render(
        leaderboard=leaderboard,
        sections=leaderboard.build_sections(),
        legend=LEGEND,
        headline_metrics=HEADLINE_METRICS,
        comparisons=comparisons,
        run=run,
        evaluations=evaluations,
        gallery=gallery,
        excluded=build_excluded_rows_section(leaderboard.results.stale_rows),
    )
    write_text(path, html)


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["format_attribution"] = format_attribution
    environment.filters["format_metric"] = format_metric
    environment.filters["rank_rows"] = rank_rows
    source = files("zsd.reporting").joinpath("report_template.html").read_text(encoding="utf-8")
    return environment.from_string(source)
