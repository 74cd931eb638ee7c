"""The similarities and the correlation loss of Gupta et al., against worked examples.

tests/test_losses.py describes the example, and has equations 2, 4 and 7 and the fusion rules.
"""

from math import dist, hypot, sqrt

import numpy as np
import pytest
import torch
from pytest import approx

from tests.method_builders import compute_scores, create_regions
from tests.test_losses import BACKGROUND_COSINE, CLASSIFIER_WEIGHT, IDENTITY, REGION, create_method
from zsd.methods.ms_zero_pp import MSZeroPP, MSZeroPPConfig
from zsd.methods.shared.method import Task
from zsd.methods.shared.spaces import MultiSpace, MultiSpaceConfig

UNSEEN_VECTORS = torch.tensor([[0.8, 0.6]])
MULTI_SPACE_WEIGHTS = {
    "spaces.semantic.classifier.weight": CLASSIFIER_WEIGHT,
    "spaces.visual.w_vis.weight": IDENTITY,
}
# The region's similarities to the unseen class and to the background. Its embedding is (0.7, 0.3).
SEMANTIC_COSINES = np.array([0.74, sqrt(0.5)]) / hypot(0.7, 0.3)
VISUAL_COSINES = np.array([0.96, BACKGROUND_COSINE])


def create_task(embedding_shapes, seen, unseen):
    """The feature dimension is 3."""
    return Task(3, embedding_shapes, seen, unseen, extra=seen[:0], outside=seen[:0])


def test_w_sem_starts_as_seen_vectors_and_their_mean():
    assert create_method("ms_zero_s", {}).space.w_sem.tolist() == [[1, 0], [0, 1], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("cosine", SEMANTIC_COSINES),
        ("l2", [1 - dist((0.7, 0.3), (0.8, 0.6)), 1 - dist((0.7, 0.3), (0.5, 0.5))]),
    ],
)
def test_equation_1_compares_projected_softmax_with_class_vectors(metric, expected):
    space = create_method("ms_zero", MULTI_SPACE_WEIGHTS, semantic_metric=metric).spaces.semantic
    similarity = space.compute_similarity(REGION.features, UNSEEN_VECTORS)
    assert similarity[0].tolist() == approx(expected)


def test_equation_2_trains_w_sem_toward_fixed_background_vector():
    """The error is (0.7, 0.3) - (0.5, 0.5). Each row gets it, weighted by its probability."""
    method = create_method("ms_zero_s", {"space.classifier.weight": CLASSIFIER_WEIGHT})
    method.loss(REGION, torch.tensor([method.background])).backward()
    expected = torch.outer(torch.tensor([0.6, 0.2, 0.2]), torch.tensor([0.2, -0.2]))
    torch.testing.assert_close(method.space.w_sem.grad, expected)


def test_equation_3_compares_projected_class_vectors_with_feature():
    """The unseen class projects to (0.8, 1.8), and the background to (0.5, 1.5)."""
    weights = {"space.w_vis.weight": torch.diag(torch.tensor([1.0, 3.0]))}
    space = create_method("ms_zero_v", weights).space
    similarity = space.compute_similarity(REGION.features, UNSEEN_VECTORS)
    expected = [9.6 / (5 * hypot(0.8, 1.8)), 7.5 / (5 * hypot(0.5, 1.5))]
    assert similarity[0].tolist() == approx(expected)


def test_equation_4_is_zero_beyond_margin():
    """The region's cosines are 1, 0 and 0.707."""
    method = create_method("ms_zero_v", {"space.w_vis.weight": IDENTITY})
    assert method.loss(create_regions([[1, 0]]), torch.tensor([0])).item() == 0


def test_equations_5_and_6_compare_pearson_correlations_of_all_classes():
    generator = torch.Generator().manual_seed(0)
    vectors = torch.rand(6, 5, generator=generator)
    weight = torch.randn(3, 5, generator=generator)
    task = create_task([[5]], *vectors.split(4))
    losses = []
    for correlation_weight in (0, 1):
        method = MSZeroPP(MSZeroPPConfig(correlation_weight=correlation_weight), task)
        method.spaces.visual.w_vis.load_state_dict({"weight": weight, "bias": torch.zeros(3)})
        losses.append(method.loss(create_regions([[1, 2, 3]]), torch.tensor([0])).item())

    errors = np.abs(np.corrcoef((vectors @ weight.T).numpy()) - np.corrcoef(vectors.numpy()))
    assert errors.max() > 1  # so that both branches of equation 6 apply
    expected = np.where(errors < 1, 0.5 * errors**2, errors - 0.5).mean()
    assert losses[1] - losses[0] == approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["ms_zero", "ms_zero_pp"])
@pytest.mark.parametrize(
    ("fusion", "expected"),
    [
        ("avg_u", (SEMANTIC_COSINES + VISUAL_COSINES) / 2),
        ("max", np.maximum(SEMANTIC_COSINES, VISUAL_COSINES)),
        (
            "avg_n",
            (SEMANTIC_COSINES / hypot(*SEMANTIC_COSINES) + VISUAL_COSINES / hypot(*VISUAL_COSINES))
            / 2,
        ),
    ],
)
def test_score_is_fused_similarity_with_background_in_search_space(name, fusion, expected):
    method = create_method(name, MULTI_SPACE_WEIGHTS, fusion=fusion, temperature=1.0)
    similarity = method.spaces.compute_similarity(REGION.features, UNSEEN_VECTORS)
    assert similarity[0].tolist() == approx(expected)
    expected_score = np.exp(expected[0]) / np.exp(expected).sum()
    assert compute_scores(method, REGION, UNSEEN_VECTORS).item() == approx(expected_score)


def test_semantic_space_takes_first_embedding_type_and_visual_space_last():
    seen = torch.arange(12.0).view(2, 6)
    spaces = MultiSpace(MultiSpaceConfig(), create_task([[2], [4]], seen, seen[:0]))
    assert spaces.semantic.w_sem.tolist() == [[0, 1], [6, 7], [3, 4]]
    assert torch.equal(spaces.visual.seen_vectors, seen[:, 2:])
