"""The notes on a leaderboard: too few boxes, missing folds, and what GZSD means for a method."""

import msgspec
import numpy as np
import pytest
import torch

from tests.builders import create_annotations
from tests.method_builders import compute_scores, create_regions
from tests.result_projects import BOX, evaluate_detector
from zsd.config.methods import list_method_names
from zsd.config.regions import FoldConfig
from zsd.data.folds import build_folds, describe_missing_folds
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.record_migration import derive_score_competition
from zsd.evaluation.records import RunRecord
from zsd.methods.shared.method import Task
from zsd.methods.shared.registry import get_method_class, parse_method_config
from zsd.reporting.caveats import describe_small_samples, list_caveats
from zsd.structures.split import Split

SEEN_COUNT = 6
DIMENSION = 8


def create_random_method(name, class_vectors):
    """Return the method `name` with random weights, and the first `SEEN_COUNT` classes as seen."""
    seen, unseen = class_vectors.split(SEEN_COUNT)
    task = Task(DIMENSION, [[DIMENSION]], seen, unseen, extra=seen[:0], outside=seen)
    method = get_method_class(name)(parse_method_config(name, {}, name), task)
    labels = torch.arange(60) % SEEN_COUNT
    method.prepare([(create_regions(torch.randn(60, DIMENSION)), labels)])
    for parameter in method.parameters():
        parameter.normal_(0, 0.3)
    return method.eval()


@pytest.mark.parametrize("name", list_method_names())
@torch.no_grad()
def test_score_competition_matches_how_seen_and_unseen_scores_interact(name):
    torch.manual_seed(0)
    class_vectors = torch.randn(SEEN_COUNT + 2, DIMENSION)
    seen, unseen = class_vectors.split(SEEN_COUNT)
    method = create_random_method(name, class_vectors)
    regions = create_regions(torch.randn(20, DIMENSION))
    seen_indices = list(range(SEEN_COUNT))
    joint_scores = compute_scores(method, regions, class_vectors, [*seen_indices, -1, -1])
    seen_scores = compute_scores(method, regions, seen, seen_indices)
    unseen_scores = compute_scores(method, regions, unseen)
    is_seen_unchanged = torch.allclose(joint_scores[:, :SEEN_COUNT], seen_scores, rtol=1e-4)
    is_unseen_unchanged = torch.allclose(joint_scores[:, SEEN_COUNT:], unseen_scores, rtol=1e-4)
    assert is_seen_unchanged == (method.score_competition != "joint")
    assert is_unseen_unchanged == (method.score_competition == "independent")


def test_gzsd_note_names_rows_without_shared_softmax():
    row = evaluate_detector("ridge", 54)
    rows = {
        "ridge": row,
        "zenith_words": msgspec.structs.replace(row, score_competition="independent"),
        "no_softmax": msgspec.structs.replace(row, settings={"seen_temperature": None}),
        "mlc": msgspec.structs.replace(
            row, score_competition="transferred", settings={"seen_weight": 0.1}
        ),
    }
    external_run = RunRecord.create_external("voc", rows, {})
    cached_run = msgspec.structs.replace(external_run, regime="cached")
    (note,) = list_caveats(cached_run, rows)
    assert "scores of zenith_words, no_softmax share no softmax" in note
    assert "The seen scores of mlc ignore" in note
    assert "seen_weight" in note
    assert list_caveats(cached_run, {"ridge": row}) == []
    assert list_caveats(external_run, rows) == []


@pytest.mark.parametrize(
    ("regime", "method", "stored", "expected"),
    [
        ("cached", "zenith", None, "independent"),
        ("end_to_end", "mlc", None, "transferred"),
        ("cached", "ridge", None, "joint"),
        ("cached", "mlc", "joint", "joint"),
        ("external", "zenith", None, None),
    ],
)
def test_score_competition_is_derived_only_for_older_rows(regime, method, stored, expected):
    row = msgspec.structs.replace(evaluate_detector(method, 54), score_competition=stored)
    run = msgspec.structs.replace(RunRecord.create_external("voc", {"a": row}, {}), regime=regime)
    assert derive_score_competition(run).methods["a"].score_competition == expected


@pytest.mark.parametrize(
    ("protocol_name", "expected"),
    [
        ("coco", "boxes: GZSD seen (1), GZSD HM (1), test_mix (2). "),
        ("full", "boxes: test_mix (2). "),
    ],
)
def test_metrics_with_too_few_boxes_are_named(protocol_name, expected):
    """One of 80 images has a second object. Under COCO's protocol, it alone decides GZSD seen."""
    boxes = [*((index, index % 2, *BOX) for index in range(80)), (79, 0, *BOX), (79, 0, *BOX)]
    test = create_annotations("su", boxes, crowd_indices=[81])
    split = Split(test.select_classes("s"), test, test.select_classes(""), protocol_name)
    object_counts = EvaluationProtocol(split).count_objects()
    row = msgspec.structs.replace(evaluate_detector("ridge", 54), object_counts=object_counts)
    assert expected in describe_small_samples([row])
    assert "test_mix" not in describe_small_samples([row], headline_only=True)


@pytest.mark.parametrize(
    ("class_count", "expected"),
    [
        (2, "No fold could be built, so nothing is tuned: each setting has its first value"),
        (3, "No fold could be built, so nothing is tuned: each setting has its first value"),
        (4, "Settings are tuned on only 2 of the 3 requested folds"),
        (6, ""),
    ],
)
def test_missing_folds_are_described(class_count, expected):
    labels = np.arange(120) % class_count
    boxes = [(index, label, *BOX) for index, label in enumerate(labels)]
    folds = build_folds(create_annotations("abcdef"[:class_count], boxes), FoldConfig(count=3), 2)
    description = describe_missing_folds(len(folds), requested_count=3)
    assert description.partition(". ")[0] == expected
