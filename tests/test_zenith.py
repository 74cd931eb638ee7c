"""Zenith's scores against examples computed from the equations in docs/zenith.md."""

import math

import pytest
import torch

from tests.method_builders import bind_classes, compute_scores, create_regions
from zsd.methods.shared.method import Task
from zsd.methods.zenith import Zenith, ZenithConfig
from zsd.utils.errors import InputError

CLASS_MEANS = torch.tensor([[2.0, 0, 0], [0, 2, 0], [-2, 0, 0], [0, -2, 0]])
SEEN_VECTORS = CLASS_MEANS[:, :2] / 2
UNSEEN_VECTORS = torch.tensor([[1.0, 1], [-1, -1]])  # each is between two seen classes


def create_task(seen_vectors):
    empty = seen_vectors[:0]
    shapes = [[seen_vectors.shape[1]]]
    return Task(3, shapes, seen=seen_vectors, unseen=empty, extra=empty, outside=empty)


def fit_zenith(**settings):
    """Fit to two objects per class, which differ only in z."""
    method = Zenith(ZenithConfig(**settings), create_task(SEEN_VECTORS))
    offset = torch.tensor([0, 0, 0.1])
    features = torch.cat([CLASS_MEANS + offset, CLASS_MEANS - offset])
    method.prepare([(create_regions(features), torch.arange(8) % 4)])
    return method


def test_closeness_is_cosine_to_predicted_mean_within_seen_span():
    method = bind_classes(fit_zenith(), UNSEEN_VECTORS)
    features = torch.tensor([[1.0, 1, 9], [3, 0, 0]])
    closeness = method.compute_closeness(features, UNSEEN_VECTORS, method.candidates.precomputed)
    expected = [1, -1, math.sqrt(0.5), -math.sqrt(0.5)]
    assert closeness.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_joint_scores_follow_equation_6():
    mean_typicality = math.sqrt(40 / (40 + 0.01 / 0.11))
    typicality = math.sqrt(0.5) / mean_typicality * torch.tensor([1, 1, -1, -1])
    seen_logits = typicality + 0.04 * math.log(1 / 5)  # the classifier is untrained
    logits = torch.cat([seen_logits, torch.tensor([1 + 0.15, -1 + 0.15, 0.45])])
    expected = (logits / 0.15).softmax(dim=0)
    method = fit_zenith(joint=True)
    region = create_regions([[1, 1, 0]])

    unseen_scores = compute_scores(method, region, UNSEEN_VECTORS)
    assert unseen_scores[0].tolist() == pytest.approx(expected[4:6].tolist(), abs=1e-5)
    vectors = torch.stack([UNSEEN_VECTORS[1], SEEN_VECTORS[1], UNSEEN_VECTORS[0]])
    mixed_scores = compute_scores(method, region, vectors, seen_indices=[-1, 1, -1])
    assert mixed_scores[0].tolist() == pytest.approx(expected[[5, 1, 4]].tolist(), abs=1e-5)


def test_unseen_class_takes_score_from_seen_class():
    method = fit_zenith(joint=True)
    region = create_regions([[1, 1, 0]])
    alone = compute_scores(method, region, SEEN_VECTORS[:1], seen_indices=[0])
    vectors = torch.stack([SEEN_VECTORS[0], UNSEEN_VECTORS[0]])
    together = compute_scores(method, region, vectors, seen_indices=[0, -1])
    assert together[0, 0] < alone[0, 0] / 5


def test_independent_unseen_score_follows_equation_9():
    # Whitening divides x and y by sqrt(0.1), and z by sqrt(0.11).
    mean_typicality = math.sqrt(40 / (40 + 0.01 / 0.11))
    gate = 1 / (1 + math.exp(-(1 - math.sqrt(0.5) / mean_typicality) / 0.1))
    scores = compute_scores(
        fit_zenith(temperature=1.0), create_regions([[1, 1, 0]]), UNSEEN_VECTORS
    )
    assert scores[0].tolist() == pytest.approx([gate / (1 + math.exp(-2)), 0], abs=1e-5)


def test_gate_suppresses_unseen_score_on_seen_object():
    seen_object = create_regions([[2, 0, 0]])
    gated_score = compute_scores(fit_zenith(gate=0.8), seen_object, UNSEEN_VECTORS[:1]).item()
    ungated_score = compute_scores(fit_zenith(gate=None), seen_object, UNSEEN_VECTORS[:1]).item()
    assert gated_score == pytest.approx(ungated_score / (1 + math.exp(2)), rel=0.02)


@pytest.mark.parametrize(
    ("damp_atypical", "expected_score"), [(False, 0.2), (True, 0.2 / (1 + math.exp(4)))]
)
def test_seen_score_is_damped_on_atypical_region(damp_atypical, expected_score):
    method = fit_zenith(damp_atypical=damp_atypical)
    atypical_region = create_regions([[0, 0, 1]])
    scores = compute_scores(method, atypical_region, SEEN_VECTORS, seen_indices=[0, 1, 2, 3])
    assert scores[0, 0].item() == pytest.approx(expected_score)


def test_alignment_separates_classes_that_differ_outside_seen_span():
    def compute_aligned_scores(alignment):
        method = Zenith(ZenithConfig(alignment=alignment, gate=None), create_task(CLASS_MEANS / 2))
        method.prepare([(create_regions(CLASS_MEANS), torch.arange(4))])
        class_vectors = torch.tensor([[1.0, 0, 1], [1, 0, -1]])
        return compute_scores(method, create_regions([[1, 0, 1]]), class_vectors)[0].tolist()

    assert compute_aligned_scores(0) == pytest.approx([0.5, 0.5])
    assert compute_aligned_scores(1) == pytest.approx([1, 0], abs=1e-3)


def test_alignment_rejects_vectors_of_another_space():
    with pytest.raises(InputError, match="needs the vectors of the backbone's own model"):
        fit_zenith(alignment=0.5)
