"""Which of our metrics stands beside a published one, and the "differs in" column."""

import msgspec
import numpy as np
import pytest

from tests.builders import create_annotations, create_detections, read_default_params
from tests.result_projects import BOX, evaluate_detector
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import RunRecord
from zsd.reporting.paper_tables import ASPECT_DESCRIPTIONS, build_comparison_tables
from zsd.reporting.published import load_published_results
from zsd.structures.split import Split

TABLES = {table.name: table for table in load_published_results().tables}


def get_cells(table_name, row_name, row, **run_fields):
    """Return the cells of `row` by heading. By default, the run is the paper's own experiment."""
    table = TABLES[table_name]
    paper = load_published_results().papers[table.paper]
    default_fields = {
        "dataset": table.dataset,
        "backbone": paper.presets[0],
        "architecture": paper.architecture,
        "track": "imagenet",
        "regime": "end_to_end",
        "published_as": table.dataset,
    }
    run = RunRecord(methods={row_name: row}, provenance={}, **default_fields | run_fields)
    (comparison,) = build_comparison_tables(table, [run])
    return dict(zip(comparison.header, comparison.rows[0], strict=True))


@pytest.fixture(scope="module")
def coco_row():
    """It detects the dog that is alone in image 0, but not the one beside a person in image 1."""
    test = create_annotations(["person", "dog"], [(0, 1, *BOX), (1, 1, *BOX), (1, 0, *BOX)])
    split = Split(test.select_classes(["person"]), test, test.select_classes([]), "coco")
    protocol = EvaluationProtocol(split)

    def detect(class_names, image_indices):
        labels = np.flatnonzero(np.array(class_names) == "dog")
        return create_detections([(0, label, *BOX, 0.9) for label in labels])

    seeds = [SeedPredictions(protocol.run_detector(detect))]
    row = Evaluator(protocol).evaluate(Predictions("ms_zero", "glove", False, {}, seeds)).row
    assert row.metrics["zsd_recall50"] == 50
    return row


@pytest.mark.parametrize(
    ("table_name", "row_name", "heading", "expected"),
    [
        ("ms_zero_3", "ms_zero", "unseen", "100.0 (12.9)"),
        ("ms_zero_3", "ms_zero_pp", "unseen recall", "100.0 (35.0)"),
        ("ms_zero_4", "ms_zero", "dog", "100.0 (8.0)"),
        ("ms_zero_5_coco", "ms_zero_max", "unseen", "100.0 (10.0)"),
        ("ms_zero_vectors_coco", "ms_zero_s", "unseen", "100.0 (9.8)"),
        ("mlc_1_48_17", "mlc", "recall at 0.5", "50.0 (52.52)"),
    ],
)
def test_only_ms_zero_is_compared_on_unseen_only_images(
    coco_row, table_name, row_name, heading, expected
):
    assert get_cells(table_name, row_name, coco_row)[heading] == expected


@pytest.mark.parametrize(
    ("table_name", "method", "vectors", "run_fields", "expected"),
    [
        ("mlc_1_48_17", "mlc", "word2vec", {}, "nothing known"),
        ("mlc_1_48_17", "mlc", "glove", {}, "vectors"),
        ("mlc_1_48_17", "mlc", "word2vec", {"backbone": "short_schedule"}, "preset"),
        ("mlc_1_48_17", "mlc", "word2vec", {"dataset": "coco_48_17_mini"}, "data"),
        ("mlc_1_48_17", "pl", "word2vec", {}, "evaluator, system"),
        ("ms_zero_1", "hre", "attributes", {}, "system"),
        ("ms_zero_1", "ms_zero_pp", "attributes", {}, "background vector"),
        ("ms_zero_3", "ms_zero_pp", "attributes", {}, "vectors, background vector"),
        (
            "ms_zero_1",
            "conse",
            "attributes",
            {"regime": "cached", "backbone": "resnet50", "architecture": "resnet50"},
            "regime, backbone, centering",
        ),
    ],
)
def test_differences_are_listed(table_name, method, vectors, run_fields, expected):
    row = msgspec.structs.replace(evaluate_detector(method, 54), vectors=vectors)
    assert get_cells(table_name, method, row, **run_fields)["differs in"] == expected


def test_published_file_names_existing_presets_methods_and_aspects():
    params = read_default_params()
    published = load_published_results()
    for table in published.tables:
        assert set(published.papers[table.paper].presets) <= set(params["presets"])
        assert set(table.vectors) <= {*params["methods"], *params["variants"]}
    for method, aspects in published.departures.items():
        assert method in params["methods"]
        assert set(aspects) <= set(ASPECT_DESCRIPTIONS)
