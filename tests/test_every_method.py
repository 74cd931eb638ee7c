"""The contract that every method in zsd/methods must meet."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.toy import DEFAULT_DEVICE, SEEN, UNSEEN
from zsd.config.methods import list_method_names
from zsd.config.training import PostprocessConfig
from zsd.engine.inference import detect_in_cache
from zsd.evaluation.metrics import average_class_metrics, compute_class_metrics
from zsd.methods.shared.registry import get_method_class
from zsd.models.predictor import ZeroShotPredictor

pytestmark = pytest.mark.parametrize("name", list_method_names())


@cache
def get_trained_predictor(toy, name):
    settings = {} if name == "ridge" else {"lr": 0.01, "steps": 100}
    return toy.train_predictor(name, **settings)


def compute_scores(toy, predictor):
    """Return the class scores of the 32 proposals of the first 8 test images."""
    regions = predictor.normalize_regions(toy.test_cache.get_proposals(np.arange(8)))
    candidates = predictor.build_candidates(toy.embeddings, SEEN + UNSEEN)
    calibration = predictor.method.config.calibration
    with torch.inference_mode():
        return predictor.compute_class_scores(regions, candidates, calibration)


def detect_classes(toy, predictor, class_names, image_indices):
    candidates = predictor.build_candidates(toy.embeddings, class_names)
    config = PostprocessConfig()
    return detect_in_cache(predictor, toy.test_cache, image_indices, candidates, config)


def compute_map50(toy, predictor, class_names):
    annotations = toy.test_cache.annotations
    image_mask = annotations.find_images_with(class_names)
    detections = detect_classes(toy, predictor, class_names, np.flatnonzero(image_mask))
    ground_truth = annotations.select_images(image_mask).select_classes(class_names)
    per_class = compute_class_metrics(ground_truth, detections.select_images(image_mask), "voc")
    return average_class_metrics(per_class, class_names)["map50"]


def test_learns_seen_classes_and_transfers_to_unseen_classes(toy, name):
    predictor = get_trained_predictor(toy, name)
    assert compute_map50(toy, predictor, SEEN) > 80  # chance is about 15
    assert compute_map50(toy, predictor, UNSEEN) > 80  # chance is about 45


def test_scores_are_between_0_and_1(toy, name):
    scores = compute_scores(toy, get_trained_predictor(toy, name))
    assert scores.shape == (32, len(SEEN + UNSEEN))
    assert scores.min() >= 0
    assert scores.max() <= 1 + 1e-5


def test_seed_determines_scores(toy, name):
    scores = compute_scores(toy, toy.train_predictor(name, seed=1, steps=5))
    same_seed_scores = compute_scores(toy, toy.train_predictor(name, seed=1, steps=5))
    other_seed_scores = compute_scores(toy, toy.train_predictor(name, seed=2, steps=5))
    assert torch.equal(scores, same_seed_scores)
    assert not torch.equal(scores, other_seed_scores)


def test_scores_are_equal_after_save_and_load(toy, name, tmp_path):
    predictor = get_trained_predictor(toy, name)
    path = tmp_path / "predictor.safetensors"
    predictor.save(path)
    loaded = ZeroShotPredictor.load(path, SEEN, DEFAULT_DEVICE.device)
    assert torch.equal(compute_scores(toy, loaded), compute_scores(toy, predictor))


def test_image_without_proposals_has_no_detections(toy, name, monkeypatch):
    predictor = get_trained_predictor(toy, name)
    for array_name in ("objectness", "boxes", "features"):
        array = toy.test_cache.arrays[array_name].copy()
        array[0] = 0
        monkeypatch.setitem(toy.test_cache.arrays, array_name, array)
    detections = detect_classes(toy, predictor, UNSEEN, np.arange(2))
    assert set(detections.image_indices) == {1}
    assert np.isfinite(detections.scores).all()
    assert np.isfinite(detections.boxes_xywh).all()


def test_unseen_vectors_reach_training_only_if_declared(toy, name):
    predictor = toy.train_predictor(name, steps=3)
    if get_method_class(name).uses_unseen_vectors:
        assert len(predictor.method.task.unseen) == len(UNSEEN)
    else:
        assert len(predictor.method.task.unseen) == 0
        data = replace(toy.training_data, unseen=[])
        without_unseen = toy.train_predictor(name, training_data=data, steps=3)
        assert torch.equal(compute_scores(toy, predictor), compute_scores(toy, without_unseen))
