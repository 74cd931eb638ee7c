"""`ZeroShotPredictor`: which classes count as seen, and calibration."""

from copy import deepcopy
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pytest
import torch

from tests.toy import SEEN, UNSEEN
from zsd.config.training import PostprocessConfig
from zsd.engine.inference import detect_in_cache
from zsd.methods.shared.method import Calibration


@pytest.fixture(scope="module")
def predictor(toy):
    return toy.train_predictor("ridge")


@torch.inference_mode()
def predict_scores(toy, predictor, candidates, calibration=None):
    _, scores = predictor(toy.test_cache.get_proposals(np.arange(4)), candidates, calibration)
    return scores


def test_unseen_class_with_vector_of_seen_class_stays_unseen(toy, predictor):
    vectors = toy.embeddings.vectors["attributes"].copy()
    names = toy.embeddings.names["attributes"]
    vectors[names.index(UNSEEN[0])] = vectors[names.index(SEEN[2])]
    embeddings = replace(toy.embeddings, vectors={"attributes": vectors})

    candidates = predictor.build_candidates(embeddings, [UNSEEN[0], SEEN[2]])
    assert torch.equal(candidates.vectors[0], candidates.vectors[1])
    assert candidates.seen_indices.tolist() == [-1, 2]

    calibration = replace(predictor.method.config.calibration, seen_weight=0.1)
    unseen_scores, seen_scores = predict_scores(toy, predictor, candidates, calibration).unbind(-1)
    assert unseen_scores.max() > 0
    assert torch.allclose(seen_scores, 0.1 * unseen_scores)

    # `seen_temperature` applies only if a seen class is among the candidates.
    unseen_candidates = predictor.build_candidates(embeddings, UNSEEN)
    calibration = replace(predictor.method.config.calibration, seen_temperature=5.0)
    expected = predict_scores(toy, predictor, unseen_candidates)
    assert torch.equal(predict_scores(toy, predictor, unseen_candidates, calibration), expected)


@pytest.mark.parametrize(
    ("setting", "value", "class_names"),
    [
        ("temperature", 0.5, UNSEEN),
        ("temperature", None, UNSEEN),
        ("objectness_power", 1.0, UNSEEN),
        ("seen_temperature", 0.5, SEEN + UNSEEN),
        ("seen_weight", 0.01, SEEN + UNSEEN),
    ],
)
def test_calibration_argument_changes_scores_but_not_predictor(
    toy, predictor, setting, value, class_names
):
    candidates = predictor.build_candidates(toy.embeddings, class_names)
    original_config = asdict(predictor.method.config)
    original_state = deepcopy(predictor.state_dict())
    default_scores = predict_scores(toy, predictor, candidates)

    calibration = replace(predictor.method.config.calibration, **{setting: value})
    calibrated_scores = predict_scores(toy, predictor, candidates, calibration)
    assert not torch.allclose(calibrated_scores, default_scores)
    configured_predictor = toy.train_predictor("ridge", **{setting: value})
    assert torch.equal(calibrated_scores, predict_scores(toy, configured_predictor, candidates))

    assert asdict(predictor.method.config) == original_config
    torch.testing.assert_close(predictor.state_dict(), original_state, atol=0, rtol=0)
    assert torch.equal(predict_scores(toy, predictor, candidates), default_scores)


def test_score_cache_changes_no_detection_and_holds_each_temperature_once(toy, predictor):
    candidates = predictor.build_candidates(toy.embeddings, SEEN + UNSEEN)
    arguments = (predictor, toy.test_cache, np.arange(4), candidates, PostprocessConfig())
    score_cache = {}
    for temperature, power, seen_weight in product((0.1, 0.3), (0, 2), (1, 0.1)):
        calibration = Calibration(0.1, power, temperature, seen_weight)
        expected = detect_in_cache(*arguments, calibration)
        np.testing.assert_equal(
            vars(detect_in_cache(*arguments, calibration, score_cache)), vars(expected)
        )
    assert len(score_cache) == 2
