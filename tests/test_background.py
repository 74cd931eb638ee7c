"""Every method scores background regions low."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.method_builders import create_regions
from tests.test_every_method import get_trained_predictor
from tests.toy import FEATURE_DIM, PROPOSALS, SEEN, UNSEEN
from zsd.config.methods import list_method_names

# These score no background class, so only a low similarity or objectness rejects a region.
METHODS_WITHOUT_BACKGROUND_CLASS = ["hre", "lab", "ridge", "td"]
MEAN_BACKGROUND_METHODS = ["devise", "ms_zero", "ms_zero_pp", "ms_zero_s", "ms_zero_v", "san"]


def compute_mean_top_scores(toy, predictor, class_names, **calibration_overrides):
    """Return the mean top class score of the objects of `class_names`, and of the background."""
    image_indices = np.flatnonzero(toy.test_cache.annotations.find_images_with(class_names))
    regions = predictor.normalize_regions(toy.test_cache.get_proposals(image_indices))
    candidates = predictor.build_candidates(toy.embeddings, class_names)
    calibration = replace(predictor.method.config.calibration, **calibration_overrides)
    with torch.inference_mode():
        scores = predictor.compute_class_scores(regions, candidates, calibration)
    top_scores = scores.amax(dim=1).view(-1, len(PROPOSALS))
    # The first proposal of an image is on its object, and the last is padding.
    return top_scores[:, 0].mean().item(), top_scores[:, 1:-1].mean().item()


@pytest.mark.parametrize("class_names", [SEEN, UNSEEN, SEEN + UNSEEN], ids=["seen", "zsd", "gzsd"])
@pytest.mark.parametrize("name", list_method_names())
def test_background_scores_lower_than_objects(toy, name, class_names):
    predictor = get_trained_predictor(toy, name)
    if name in METHODS_WITHOUT_BACKGROUND_CLASS:
        object_score, background_score = compute_mean_top_scores(
            toy, predictor, class_names, temperature=None, seen_temperature=None
        )
        assert background_score < object_score - 0.05
    else:
        object_score, background_score = compute_mean_top_scores(toy, predictor, class_names)
        assert background_score < 0.6 * object_score


@pytest.mark.parametrize("name", MEAN_BACKGROUND_METHODS)
def test_class_vectors_are_not_centered(toy, name):
    predictor = toy.train_predictor(name, steps=0)
    (attributes,) = toy.embeddings.get_vectors(SEEN, ["attributes"])
    expected = torch.tensor(attributes / np.linalg.norm(attributes, axis=1, keepdims=True)).float()
    candidates = predictor.build_candidates(toy.embeddings, SEEN)
    torch.testing.assert_close(predictor.method.task.seen.cpu(), expected)
    torch.testing.assert_close(candidates.vectors.cpu(), expected)


@torch.no_grad()
def test_ms_zero_s_score_falls_with_background_probability(toy):
    predictor = toy.train_predictor("ms_zero_s", steps=0)
    regions = create_regions(torch.zeros(1, FEATURE_DIM)).to(predictor.feature_mean.device)
    candidates = predictor.build_candidates(toy.embeddings, SEEN)
    calibration = predictor.method.config.calibration
    logits = predictor.method.space.classifier.bias

    logits[0] = 20
    assert predictor.compute_class_scores(regions, candidates, calibration).max() > 0.9
    logits[-1] = 27  # p(background) is 0.999
    assert predictor.compute_class_scores(regions, candidates, calibration).max() < 0.1
