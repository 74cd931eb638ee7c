"""The coverage of the confidence interval, and the conversion of older records' intervals."""

import csv

import numpy as np
import pytest
from pytest import approx

from benchmarks.coverage import SCENARIOS, measure_coverage
from tests.builders import REPOSITORY_ROOT
from tests.result_projects import evaluate_detector
from zsd.evaluation.bootstrap import (
    INTERVAL_METHOD,
    compute_confidence_interval,
    decode_samples,
    encode_samples,
)
from zsd.evaluation.interval_migration import convert_percentile_intervals
from zsd.evaluation.records import CurrentResults, Finding, RunRecord
from zsd.reporting.findings import write_findings
from zsd.reporting.published import load_claims

COVERAGE_COLUMN = f"{INTERVAL_METHOD}_coverage"


def create_run(backbone, findings=(), methods=None):
    return RunRecord(
        dataset="voc",
        backbone=backbone,
        architecture=backbone,
        track="imagenet",
        regime="cached",
        published_as="voc",
        methods=methods or {},
        findings=list(findings),
        provenance={},
    )


def test_interval_covers_true_map_where_percentile_interval_does_not():
    coco_scenario = SCENARIOS[0]
    rows = list(measure_coverage(coco_scenario, trial_count=60, population_scale=50, seed=1))
    assert min(row[COVERAGE_COLUMN] for row in rows) >= 90
    assert rows[0]["percentile_coverage"] < 80


def test_committed_simulation_reaches_90_percent_in_every_case():
    with (REPOSITORY_ROOT / "benchmarks" / "coverage.csv").open() as file:
        assert min(float(row[COVERAGE_COLUMN]) for row in csv.DictReader(file)) >= 90


@pytest.mark.parametrize(("estimate", "expected"), [(8, [3.6, 12.4]), (2, [0, 13]), (90, [0, 100])])
def test_interval_is_symmetric_and_clipped_to_percentages(estimate, expected):
    samples = np.repeat([8.0, 12.0], 200)
    assert compute_confidence_interval(estimate, samples) == approx(expected)


def test_stored_samples_keep_two_decimals():
    assert decode_samples(encode_samples(np.array([0, 12.344, 100]))).tolist() == [0, 12.34, 100]


def test_current_rows_and_findings_are_not_converted_again():
    finding = Finding("claim", 1.0, -1.0, 3.0, INTERVAL_METHOD)
    run = create_run("a", [finding], {"ridge": evaluate_detector("ridge", 54)})
    assert convert_percentile_intervals(run) == run


@pytest.mark.parametrize(
    ("run_count", "expected_note", "expected_cell"),
    [
        (1, "The confidence level is 95%.", "holds: +3.0 (+0.8 to +5.2)"),
        (28, "28 comparisons, so each interval is 1.59 times", "unclear: +3.0 (-0.5 to +6.5)"),
    ],
)
def test_findings_are_corrected_for_their_count(tmp_path, run_count, expected_note, expected_cell):
    percentile_finding = Finding(load_claims()[0].statement, difference=3.0, low=2.0, high=5.0)
    runs = [
        convert_percentile_intervals(create_run(f"backbone{index}", [percentile_finding]))
        for index in range(run_count)
    ]
    write_findings(tmp_path / "findings.md", CurrentResults(runs, []))
    page = (tmp_path / "findings.md").read_text(encoding="utf-8")
    assert expected_note in page
    assert page.count(expected_cell) == run_count
