"""AP, the bootstrap, the protocol and the evaluator."""

import contextlib
import io
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pytest import approx

from tests.builders import REPOSITORY_ROOT, create_annotations, create_detections
from zsd.evaluation import coco_ap
from zsd.evaluation.bootstrap import RESAMPLE_COUNT, decode_samples, resample_ap_and_recall
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.external import evaluate_external
from zsd.evaluation.hubness import compute_hubness
from zsd.evaluation.metrics import compute_class_metrics, rank_detections
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.proposal_recall import compute_proposal_recall
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.evaluation.seed_evaluation import evaluate_seed
from zsd.structures.boxes import compute_iou_xywh
from zsd.structures.split import Split

AP_RULES = ["voc07", "voc", "coco"]
SEEDS = st.integers(0, 2**32 - 1)

# Disjoint boxes as xywh.
BOX_A = (0, 0, 10, 10)
BOX_B = (20, 20, 10, 10)
BACKGROUND_BOX = (70, 70, 10, 10)

PROPOSALS_ON_BOX_A = np.tile([0, 0, 0.1, 0.1], (3, 1, 1))


def create_random_case(seed, score_decimals=1):
    """Return ground truth and detections with crowds, duplicates and localization errors.

    Some cases have over 100 detections of a class in an image. Few `score_decimals` cause ties.
    """
    rng = np.random.default_rng(seed)
    box_count = int(rng.integers(1, 25))
    detection_count = int(rng.choice([5, 60, 1500]))
    image_indices = np.sort(rng.integers(0, 4, box_count))
    labels = rng.integers(0, 3, box_count)
    positions = rng.integers(0, 40, (box_count, 2))
    sizes = rng.integers(4, 30, (box_count, 2))
    boxes = np.column_stack([image_indices, labels, positions, sizes])
    crowd_indices = np.flatnonzero(rng.random(box_count) < 0.15)
    ground_truth = create_annotations("abc", boxes, image_count=5, crowd_indices=crowd_indices)

    jittered = boxes[rng.integers(0, box_count, detection_count)]
    jittered[:, 2:] += rng.integers(-3, 4, (detection_count, 4))
    jittered[::7, :2] = rng.integers(0, 3, (len(jittered[::7]), 2))  # a random image and label
    scores = rng.random(detection_count).round(score_decimals)
    return ground_truth, create_detections(np.column_stack([jittered, scores]))


def convert_to_coco_entries(boxes):
    columns = (boxes.image_indices.tolist(), boxes.labels.tolist(), boxes.boxes_xywh.tolist())
    return [
        {"image_id": image_index + 1, "category_id": label + 1, "bbox": box_xywh}
        for image_index, label, box_xywh in zip(*columns, strict=True)
    ]


def run_pycocotools(ground_truth, detections):
    """Return AP and recall in percent, each [IoU thresholds, classes]."""
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": index + 1} for index in range(ground_truth.image_count)],
        "categories": [{"id": label + 1} for label in range(len(ground_truth.classes))],
        "annotations": [
            entry | {"id": index + 1, "area": 1, "iscrowd": int(ground_truth.is_crowd[index])}
            for index, entry in enumerate(convert_to_coco_entries(ground_truth))
        ],
    }
    results = [
        entry | {"score": score}
        for entry, score in zip(convert_to_coco_entries(detections), detections.scores, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
        coco_eval = COCOeval(coco, coco.loadRes(results), "bbox")
        coco_eval.params.areaRng = [[0, 1e10]]
        coco_eval.params.maxDets = [100]
        coco_eval.evaluate()
        coco_eval.accumulate()
    precision = 100 * coco_eval.eval["precision"][..., 0, 0]
    recall = 100 * coco_eval.eval["recall"][..., 0, 0]
    return precision.mean(axis=1), recall


@given(SEEDS)
def test_coco_metrics_equal_pycocotools(seed):
    ground_truth, detections = create_random_case(seed)
    ap, recall = run_pycocotools(ground_truth, detections)
    per_class = compute_class_metrics(ground_truth, detections, "coco")
    assert list(per_class) == [name for label, name in enumerate("abc") if ap[0, label] >= 0]
    for name, metrics in per_class.items():
        label = "abc".index(name)
        expected = {
            "ap50": ap[0, label],
            "ap75": ap[5, label],
            "ap": ap[:, label].mean(),
            "recall50": recall[0, label],
            "recall60": recall[2, label],
        }
        assert {metric: metrics[metric] for metric in expected} == approx(expected, abs=1e-9)


def compute_devkit_ap(ground_truth, detections, label):
    """Return the all-point AP50 of `label`, matching one detection at a time."""
    is_of_class = ground_truth.labels == label
    matched_boxes = set()
    is_true_positive = []
    for index in np.argsort(-detections.scores, kind="stable"):
        if detections.labels[index] != label:
            continue
        is_in_image = ground_truth.image_indices == detections.image_indices[index]
        candidates = np.flatnonzero(is_in_image & is_of_class)
        ious = compute_iou_xywh(detections.boxes_xywh[index], ground_truth.boxes_xywh[candidates])
        if ious.max(initial=0) < 0.5:
            is_true_positive.append(False)
            continue
        best_box = candidates[ious.argmax()]
        if not ground_truth.is_ignored[best_box]:
            is_true_positive.append(best_box not in matched_boxes)
            matched_boxes.add(best_box)
    precision = np.cumsum(is_true_positive) / np.arange(1, len(is_true_positive) + 1)
    object_count = np.count_nonzero(is_of_class & ~ground_truth.is_ignored)
    precision_sum = sum(precision[rank:].max() for rank in np.flatnonzero(is_true_positive))
    return 100 * precision_sum / object_count


@given(SEEDS)
def test_voc_matching_equals_reference_loop(seed):
    ground_truth, detections = create_random_case(seed)
    for name, metrics in compute_class_metrics(ground_truth, detections, "voc").items():
        expected = compute_devkit_ap(ground_truth, detections, "abc".index(name))
        assert metrics["ap50"] == approx(expected)


@pytest.mark.parametrize(
    ("ap_rule", "expected_ap"),
    [("voc07", (6 + 5 * 2 / 3) / 11), ("voc", (1 + 2 / 3) / 2), ("coco", (51 + 50 * 2 / 3) / 101)],
)
def test_ap_of_false_positive_between_two_true_positives(ap_rule, expected_ap):
    ground_truth = create_annotations("a", [(0, 0, *BOX_A), (0, 0, *BOX_B)])
    detections = create_detections(
        [(0, 0, *BOX_A, 0.9), (0, 0, *BACKGROUND_BOX, 0.8), (0, 0, *BOX_B, 0.7)]
    )
    metrics = compute_class_metrics(ground_truth, detections, ap_rule)["a"]
    assert metrics["ap50"] == approx(100 * expected_ap)


@pytest.mark.parametrize("ap_rule", AP_RULES)
@pytest.mark.parametrize("difficult_box_detections", [[], [(0, 0, *BOX_B, 0.9)]])
def test_difficult_box_is_neither_false_negative_nor_false_positive(
    ap_rule, difficult_box_detections
):
    ground_truth = create_annotations("a", [(0, 0, *BOX_A), (0, 0, *BOX_B)], difficult_indices=[1])
    detections = create_detections([*difficult_box_detections, (0, 0, *BOX_A, 0.5)])
    metrics = compute_class_metrics(ground_truth, detections, ap_rule)["a"]
    assert metrics["ap50"] == approx(100)
    assert metrics["recall50"] == approx(100)


@pytest.mark.parametrize("ap_rule", AP_RULES)
def test_no_detections_score_zero_and_class_without_objects_is_omitted(ap_rule):
    ground_truth = create_annotations("ab", [(0, 0, *BOX_A)])
    per_class = compute_class_metrics(ground_truth, create_detections([]), ap_rule)
    assert list(per_class) == ["a"]
    assert set(per_class["a"].values()) == {0}


@pytest.mark.parametrize("ap_rule", AP_RULES)
@given(SEEDS)
def test_bootstrap_sample_equals_ap_of_sampled_images(ap_rule, seed):
    ground_truth, detections = create_random_case(seed, score_decimals=12)
    image_masks = [np.ones(5, bool), np.array([True, False, True, True, False])]
    image_weights = np.column_stack(image_masks).astype(np.float32)
    with patch.object(coco_ap, "_IMAGES_PER_BATCH", 2):
        rankings = rank_detections(ground_truth, detections, ap_rule)
    ap_samples, _ = resample_ap_and_recall(ground_truth, rankings, ap_rule, image_weights)
    for sample_index, image_mask in enumerate(image_masks):
        per_class = compute_class_metrics(
            ground_truth.select_images(image_mask), detections.select_images(image_mask), ap_rule
        )
        expected = [per_class[name]["ap50"] if name in per_class else np.nan for name in "abc"]
        assert ap_samples[:, sample_index] == approx(expected, nan_ok=True)


def create_split(protocol_name):
    """Return a split whose test images have seen objects only, unseen objects only, and both."""
    boxes = [(0, 0, *BOX_A), (1, 2, *BOX_A), (2, 1, *BOX_A), (2, 2, *BOX_B)]
    test = create_annotations("abu", boxes)
    return Split(test.select_classes("ab"), test, test.select_classes(""), protocol_name)


def detect_box_a_as_unseen(class_names, image_indices):
    label = class_names.index("u") if "u" in class_names else 0
    return create_detections([(index, label, *BOX_A, 0.9 - index / 10) for index in image_indices])


def detect_nothing(class_names, image_indices):
    return create_detections([])


def create_predictions(protocol):
    """Return two seeds on `create_split`, with a ZSD mAP50 of 100 and of 0."""
    seeds = [
        SeedPredictions(protocol.run_detector(detect), nearest_classes=np.array([0]))
        for detect in (detect_box_a_as_unseen, detect_nothing)
    ]
    return Predictions("ridge", "glove", False, {"lr": 0.001}, seeds)


@pytest.mark.parametrize(
    ("protocol_name", "zsd_indices", "gzsd_indices"),
    [("voc", [1], [0, 1, 2]), ("coco", [1, 2], [1, 2]), ("full", [1, 2], [0, 1, 2])],
)
def test_each_setting_selects_its_images(protocol_name, zsd_indices, gzsd_indices):
    settings = EvaluationProtocol(create_split(protocol_name)).settings
    image_indices = {
        name: np.flatnonzero(setting.image_mask).tolist() for name, setting in settings.items()
    }
    assert image_indices == {
        "zsd": zsd_indices,
        "zsd_mixed": [1, 2],
        "gzsd": gzsd_indices,
        "test_seen": [0],
        "test_unseen": [1],
        "test_mix": [2],
    }


def test_image_mask_is_union_of_selected_settings():
    protocol = EvaluationProtocol(create_split("voc"), ["zsd", "test_seen"])
    assert protocol.compute_image_mask().tolist() == [True, True, False]


def test_metrics_of_detector_that_always_predicts_unseen():
    protocol = EvaluationProtocol(create_split("voc"))
    metrics = evaluate_seed(protocol, protocol.run_detector(detect_box_a_as_unseen)).metrics
    expected = {
        "zsd_map50": 100,
        "zsd_mixed_map50": 600 / 11,
        "gzsd_unseen_map50": 300 / 11,
        "gzsd_seen_map50": 0,
        "gzsd_hm_map50": 0,
        "test_seen_map50": 100,
    }
    assert {metric: metrics[metric] for metric in expected} == approx(expected)


def test_evaluator_averages_seeds_and_rounds_only_metrics():
    protocol = EvaluationProtocol(create_split("voc"))
    evaluation = Evaluator(protocol, PROPOSALS_ON_BOX_A).evaluate(create_predictions(protocol))
    assert evaluation.row.seed_count == 2
    assert evaluation.row.settings == {"lr": 0.001}
    assert evaluation.row.zsd_ap50 == {"u": 50}
    assert evaluation.row.metric_std["zsd_map50"] == 70.71
    assert evaluation.row.metrics["hubness"] == 0
    assert evaluation.error_counts["found"] == 1
    assert evaluation.error_counts["missed_by_proposals"] == 1


def test_evaluator_without_proposals_omits_hubness_and_error_counts():
    protocol = EvaluationProtocol(create_split("voc"))
    evaluation = Evaluator(protocol).evaluate(create_predictions(protocol))
    assert "hubness" not in evaluation.row.metrics
    assert evaluation.error_counts == {}


def test_predictions_and_evaluation_round_trip(tmp_path):
    protocol = EvaluationProtocol(create_split("voc"))
    evaluator = Evaluator(protocol, PROPOSALS_ON_BOX_A)
    predictions = create_predictions(protocol)
    expected = evaluator.evaluate(predictions)
    predictions.save(tmp_path)
    evaluator.evaluate(Predictions.load(tmp_path)).save(tmp_path)
    loaded = RowEvaluation.load(tmp_path)
    assert loaded.row == expected.row
    assert loaded.per_class == expected.per_class
    assert loaded.zsd_precision == expected.zsd_precision
    assert loaded.error_counts == expected.error_counts
    samples = decode_samples(loaded.row.bootstrap_samples["zsd_map50"])
    assert samples.tolist() == [50] * RESAMPLE_COUNT


def test_external_results_without_seen_classes_have_no_gzsd_metrics():
    split = create_split("voc")
    protocol = EvaluationProtocol(split)
    detections = create_detections([(1, 2, *BOX_A, 0.9)])
    row = evaluate_external("theirs", detections, split.test, protocol, 100, "results.json").row
    assert row.metrics["zsd_map50"] == 100
    assert row.settings == {"images_with_detections": 1}
    assert not any(name.startswith("gzsd") for name in [*row.metrics, *row.metric_intervals])


def test_proposal_recall():
    recall = compute_proposal_recall(create_split("voc"), PROPOSALS_ON_BOX_A)
    assert recall.seen_recall50 == 100
    assert recall.unseen_recall50 == 50


@pytest.mark.parametrize(("nearest_classes", "expected"), [([1, 1, 0, 0], 0), ([0, 0, 0, 1], 25)])
def test_hubness_counts_predictions_in_excess_of_object_count(nearest_classes, expected):
    boxes = [(0, 0, *BOX_A), (1, 0, *BOX_A), (2, 1, *BOX_A), (3, 1, *BOX_A)]
    hubness, _ = compute_hubness(create_annotations("ab", boxes), np.array(nearest_classes))
    assert hubness == expected


def test_importing_evaluator_loads_no_slow_library():
    command = [sys.executable, "-c", "import sys, zsd.evaluation.evaluator; print(*sys.modules)"]
    module_names = subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True).split()
    assert {"hotcoco", "scipy", "torch"}.isdisjoint(module_names)
