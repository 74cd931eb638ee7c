"""The tables under metrics/ are exactly what the committed records and params.yaml give."""

from dataclasses import replace

import pytest

from tests.builders import REPOSITORY_ROOT
from zsd.config.loader import parse_project_config, read_params
from zsd.evaluation.result_store import load_current_results
from zsd.reporting.findings import write_findings
from zsd.reporting.leaderboard import Leaderboard, write_leaderboard
from zsd.reporting.means import write_means
from zsd.reporting.paper_tables import write_paper_tables
from zsd.reporting.published import load_claims

METRICS = REPOSITORY_ROOT / "metrics"
CONFIG = parse_project_config(read_params(REPOSITORY_ROOT / "params.yaml"))
REAL_DATASETS = [name for name, dataset in CONFIG.datasets.items() if not dataset.smoke]
# Read on collection, since CI runs `dvc repro` beside the tests, which rewrites them.
PAGES = {path.name: path.read_bytes() for path in METRICS.glob("*.md")}
COMMITTED_DATASETS = sorted(
    {path.name for path in [*METRICS.glob("*/"), *METRICS.glob("runs/*/")]} - {"runs", "shapes"}
)


@pytest.fixture
def results(monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    return load_current_results(CONFIG, REAL_DATASETS, load_claims())


def test_every_record_matches_params(results):
    assert results.stale_rows == []
    assert sorted({run.dataset for run in results.runs}) == COMMITTED_DATASETS


def test_every_record_has_an_entry_under_tables_and_all_of_its_rows(results):
    expected_rows = {}
    for table in CONFIG.tables.values():
        row_names = table.methods or replace(CONFIG, dataset=table.dataset).methods_by_row
        expected_rows[table.dataset, table.preset or table.backbone] = set(row_names)
    for run in results.runs:
        assert set(run.rows) == expected_rows[run.dataset, run.backbone]


@pytest.mark.parametrize("dataset", COMMITTED_DATASETS)
def test_leaderboard_holds_only_its_records(dataset, results, tmp_path):
    runs = [run for run in results.runs if run.dataset == dataset]
    note = CONFIG.datasets[dataset].note
    write_leaderboard(tmp_path, Leaderboard(dataset, note, replace(results, runs=runs)))
    for name in ("leaderboard.md", "leaderboard.csv"):
        assert (METRICS / dataset / name).read_bytes() == (tmp_path / name).read_bytes()
    detail_directories = {path.name for path in (METRICS / dataset).glob("*/")}
    assert detail_directories == {run.backbone for run in runs if run.regime == "cached"}


def test_pages_over_all_datasets_hold_only_their_records(results, tmp_path):
    write_paper_tables(tmp_path / "tables.md", results)
    write_findings(tmp_path / "findings.md", results)
    write_means(tmp_path / "means.md", CONFIG.means, results.runs)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == PAGES
