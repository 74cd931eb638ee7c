"""Tables, published results, claims and the "Excluded rows" section."""

import csv
import math

import numpy as np
import pytest

from tests.builders import read_default_params
from zsd.evaluation.bootstrap import encode_samples
from zsd.evaluation.comparisons import evaluate_claims
from zsd.evaluation.embedding_analysis import count_common_neighbors
from zsd.evaluation.records import CurrentResults, ResultRow, RunRecord, StaleRows
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.reporting.findings import write_findings
from zsd.reporting.html_report import write_html_report
from zsd.reporting.leaderboard import Leaderboard, write_leaderboard
from zsd.reporting.paper_tables import write_paper_tables
from zsd.reporting.published import load_claims, load_published_results
from zsd.reporting.tables import format_code_cell, format_markdown_table, write_csv

MARKDOWN_PAGES = ("leaderboard.md", "tables.md", "findings.md")


def create_evaluation(method, zsd_map50, std=0.0, bootstrap_noise=0.0):
    row = ResultRow(
        method=method,
        vectors="glove",
        uses_unseen_vectors=False,
        seed_count=4,
        settings={},
        metrics={"zsd_map50": zsd_map50},
        metric_std={"zsd_map50": std},
        metric_intervals={},
        zsd_ap50={"dog": zsd_map50},
        bootstrap_samples={"zsd_map50": encode_samples(np.full(400, zsd_map50) + bootstrap_noise)},
    )
    return RowEvaluation(row, {}, [], {})


def create_run(row, backbone="dinov2_small", track="label_free", regime="cached"):
    return RunRecord(
        dataset="voc",
        backbone=backbone,
        architecture=backbone,
        track=track,
        regime=regime,
        published_as="voc",
        methods={row.method: row},
        provenance={},
    )


def write_pages(directory, other_runs=(), stale_rows=()):
    """Write every page for `other_runs` and a run with one method."""
    evaluation = create_evaluation("ms_zero", 62.0)
    run = create_run(evaluation.row)
    results = CurrentResults([*other_runs, run], list(stale_rows))
    leaderboard = Leaderboard("voc", "", results)
    write_leaderboard(directory, leaderboard)
    write_paper_tables(directory / "tables.md", results)
    write_findings(directory / "findings.md", results)
    write_html_report(directory / "report.html", leaderboard, run, {"ms_zero": evaluation}, {})


def test_markdown_table_escapes_markup():
    table = format_markdown_table(["class"], [["<b>a|b</b>\n[x](y) _z_ ms_zero"]])
    assert table.splitlines()[2] == r"| \<b\>a\|b\</b\> \[x\](y) \_z\_ ms_zero |"


def test_code_cell_escapes_pipes_and_backticks():
    assert format_code_cell("a|b `c`") == r"`` a\|b `c` ``"


def test_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "table.csv", [{"class": '=1+1,"x"', "change": -1.5}])
    with (tmp_path / "table.csv").open() as file:
        assert list(csv.reader(file))[1] == ['\'=1+1,"x"', "-1.5"]


def test_csv_has_every_key_and_leaves_missing_values_empty(tmp_path):
    write_csv(tmp_path / "table.csv", [{"a": 1.0, "b": None}, {"c": True, "a": math.nan}])
    assert (tmp_path / "table.csv").read_text() == "a,b,c\n1.0,,\n,,True\n"


def test_published_tables_are_complete_and_match_default_params():
    params = read_default_params()
    row_names = {*params["methods"], *params["variants"]}
    for table in load_published_results().tables:
        assert {len(values) for values in table.rows.values()} == {len(table.column_headings)}
        assert set(table.rows) <= row_names
        assert table.dataset in params["datasets"]
    for claim in load_claims():
        assert {claim.higher, claim.lower} <= row_names


@pytest.mark.parametrize(("std", "margin"), [(0.0, 0), (2.0, 1.1 * 1.96 * math.sqrt(2))])
def test_claim_interval_is_paired_and_widened_by_seed_std(std, margin):
    noise = np.random.default_rng(0).normal(0, 10, 400)  # shared by both rows, so it cancels
    rows = {
        "ms_zero": create_evaluation("ms_zero", 62.0, std, noise).row,
        "ms_zero_s": create_evaluation("ms_zero_s", 60.0, std, noise).row,
    }
    (finding,) = evaluate_claims(load_claims(), rows)
    assert finding.low == round(2 - margin, 2)
    assert finding.high == round(2 + margin, 2)


def test_count_common_neighbors():
    points, unrelated_points = np.random.default_rng(0).normal(size=(2, 40, 8))
    assert count_common_neighbors(points, points * 3) == [0, 0, 0, 0, 0, 100]
    assert sum(count_common_neighbors(points, unrelated_points)[:3]) > 80


def test_pages_have_no_excluded_rows_section_without_stale_rows(tmp_path):
    write_pages(tmp_path)
    for name in (*MARKDOWN_PAGES, "report.html"):
        assert "Excluded rows" not in (tmp_path / name).read_text(encoding="utf-8")


def test_pages_end_with_stale_rows_and_refresh_command(tmp_path):
    command = "dvc exp run -S backbone=resnet50"
    stale_rows = [
        StaleRows("voc, <old>", ["td"], "no longer defined", ""),
        StaleRows("voc, resnet50", ["mlc", "sb"], "changed: evaluate", command),
    ]
    write_pages(tmp_path, stale_rows=stale_rows)
    for name in MARKDOWN_PAGES:
        markdown = (tmp_path / name).read_text(encoding="utf-8")
        assert "## Excluded rows" in markdown
        assert markdown.splitlines()[-2:] == [
            r"| voc, \<old\> | td | no longer defined |  |",
            f"| voc, resnet50 | mlc, sb | changed: evaluate | `{command}` |",
        ]
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "voc, &lt;old&gt;" in html
    assert f"<code>{command}</code>" in html


def test_external_rows_are_last_on_leaderboard_and_absent_from_paper_tables(tmp_path):
    external_row = create_evaluation("ms_zero", 99.0).row
    write_pages(tmp_path, other_runs=[create_run(external_row, "", "external", "external")])
    with (tmp_path / "leaderboard.csv").open() as file:
        own, external = csv.DictReader(file)
    assert own["trained_on_unseen_boxes"] == "False"
    assert external["track"] == "external"
    assert external["trained_on_unseen_boxes"] == ""
    assert "99.0" not in (tmp_path / "tables.md").read_text(encoding="utf-8")
