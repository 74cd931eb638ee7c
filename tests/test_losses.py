"""Each method's loss against an example computed from its paper's equations.

The two seen classes have the vectors (1, 0) and (0, 1), so the mean background is (0.5, 0.5).
The region has the feature (3, 4). Its cosines with the three are 0.6, 0.8 and 0.7 sqrt(2).
"""

from dataclasses import replace
from math import exp, log, sqrt

import numpy as np
import pytest
import torch
from pytest import approx
from torch.nn import functional

from tests.method_builders import compute_scores, create_regions
from zsd.methods.blc import sample_dense_predictions
from zsd.methods.gtnet import compute_embedding_loss
from zsd.methods.shared.method import Task
from zsd.methods.shared.registry import get_method_class, parse_method_config
from zsd.methods.shared.spaces import fuse_similarities
from zsd.methods.shared.wgan import ConditionalWGAN

IDENTITY = torch.eye(2)
ZEROS = torch.zeros(2, 2)
NO_VECTORS = torch.zeros(0, 2)
REGION = create_regions([[3, 4]])
BACKGROUND_COSINE = 0.7 * sqrt(2)
RANKING_LOSS = (0.1 - 0.6 + 0.8) + (0.1 - 0.6 + BACKGROUND_COSINE)
# Gives the region the probabilities 0.6, 0.2 and 0.2, and so the embedding (0.7, 0.3).
CLASSIFIER_WEIGHT = torch.tensor([[log(3) / 3, 0], [0, 0], [0, 0]])
SEMANTIC_LOSS = -log(0.6) + ((0.7 - 1) ** 2 + 0.3**2) / 2


def create_method(
    name, weights, unseen=NO_VECTORS, extra=NO_VECTORS, outside=NO_VECTORS, **settings
):
    """Build the method `name` and load `weights`. A bias that is not in `weights` is zero."""
    task = Task(2, [[2]], IDENTITY, unseen, extra, outside)
    method = get_method_class(name)(parse_method_config(name, settings, name), task)
    state = method.state_dict()
    zero_biases = {key: torch.zeros_like(state[key]) for key in state if key.endswith("bias")}
    method.load_state_dict(state | zero_biases | weights)
    return method


def compute_loss(method, label=0, region=REGION):
    return method.loss(region, torch.tensor([label])).item()


def softplus(x):
    return log(1 + exp(x))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def test_devise_loss():
    method = create_method("devise", {"project.weight": IDENTITY})
    assert compute_loss(method) == approx(RANKING_LOSS)


def test_conse_loss_and_score():
    method = create_method("conse", {"classifier.weight": CLASSIFIER_WEIGHT}, temperature=None)
    assert compute_loss(method) == approx(-log(0.6))
    similarity = 0.75 / sqrt(0.75**2 + 0.25**2)
    scores = compute_scores(method, REGION, IDENTITY[:1])
    assert scores.item() == approx((similarity + 1) / 2 * 0.8)


def test_ms_zero_s_loss():
    method = create_method("ms_zero_s", {"space.classifier.weight": CLASSIFIER_WEIGHT})
    assert compute_loss(method) == approx(SEMANTIC_LOSS)


def test_ms_zero_v_loss():
    method = create_method("ms_zero_v", {"space.w_vis.weight": IDENTITY})
    assert compute_loss(method) == approx(RANKING_LOSS)


def test_ms_zero_loss():
    weights = {
        "spaces.semantic.classifier.weight": CLASSIFIER_WEIGHT,
        "spaces.visual.w_vis.weight": IDENTITY,
    }
    assert compute_loss(create_method("ms_zero", weights)) == approx(SEMANTIC_LOSS + RANKING_LOSS)


@pytest.mark.parametrize(
    ("fusion", "expected"), [("avg_u", [0.55, 0.5]), ("avg_n", [0.7, 0.7]), ("max", [0.8, 0.6])]
)
def test_ms_zero_fusion(fusion, expected):
    semantic = torch.tensor([[0.8, 0.6]])
    visual = torch.tensor([[0.3, 0.4]])
    assert fuse_similarities(semantic, visual, fusion)[0].tolist() == approx(expected)


def test_ms_zero_pp_loss():
    """In two dimensions, every correlation is 1 or -1.

    The projection flips only those of the unseen class (2, 1). So four of the nine correlations
    change by 2, at a smooth L1 loss of 1.5 each.
    """
    weights = {
        "spaces.semantic.classifier.weight": CLASSIFIER_WEIGHT,
        "spaces.visual.w_vis.weight": torch.diag(torch.tensor([1.0, 3.0])),
    }
    method = create_method("ms_zero_pp", weights, unseen=torch.tensor([[2.0, 1.0]]))
    ranking_loss = (0.1 - 0.6 + 0.8) + (0.1 - 0.6 + 15 / (5 * sqrt(10)))
    assert compute_loss(method) == approx(SEMANTIC_LOSS + ranking_loss + 4 * 1.5 / 9)


@pytest.mark.parametrize(
    ("feature", "expected"),
    [([24, 7], [0.96, 0.28, 0]), ([3, 4], [0, 0, 0])],
    ids=["object", "background"],
)
def test_paper_score_is_similarity_unless_background_is_nearest(feature, expected):
    method = create_method("devise", {"project.weight": IDENTITY}, temperature=0)
    class_vectors = torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    scores = compute_scores(method, create_regions([feature]), class_vectors)
    assert scores[0].tolist() == approx(expected)


def test_ridge_loss():
    method = create_method("ridge", {"weights": IDENTITY / 2}, alpha=2)
    assert compute_loss(method) == approx(0.5**2 + 2**2 + 2 * 0.5)


def test_ridge_closed_form_minimizes_its_loss():
    method = create_method("ridge", {})
    regions = create_regions([[3, 4], [2, 1], [1, -1], [0, 2]])
    labels = torch.tensor([0, 0, 0, 1])
    method.prepare([(regions, labels)])
    method.loss(regions, labels).backward()
    assert method.weights.abs().max() > 0.05
    assert method.weights.grad.abs().max() < 1e-5


def test_sb_background_is_the_first_basis_vector():
    method = create_method("sb", {"project.weight": IDENTITY})
    assert compute_loss(method, label=1) == approx(2 * (1 - 0.8 + 0.6))


def test_dses_ranks_extra_classes():
    method = create_method("dses", {"project.weight": IDENTITY}, extra=torch.tensor([[0.6, 0.8]]))
    assert compute_loss(method, label=3) == approx(0.6 + 0.8 + 0.6)


def test_lab_labels_background_with_nearest_outside_word():
    outside_vectors = torch.tensor([[-1.0, 0], [0.6, 0.8]])
    method = create_method("lab", {"project.weight": IDENTITY}, outside=outside_vectors)
    method.training_progress = 0.5
    assert compute_loss(method, label=2) == approx(0.6 + 0.8 + 0)


def test_hre_loss():
    weights = {"classifier.weight": CLASSIFIER_WEIGHT[:2], "project.weight": IDENTITY}
    assert compute_loss(create_method("hre", weights)) == approx(-log(0.75) + 0.1 - 0.6 + 0.8)


def test_san_loss():
    """The scores are 3, 4 and 3.5 sqrt(2), and each class is alone in its meta-class."""
    method = create_method("san", {"project.weight": IDENTITY})
    assert compute_loss(method) == approx((softplus(1) + softplus(3.5 * sqrt(2) - 3)) / 2)


def test_pl_loss():
    """The logits are 3 - 3 and 4 - 3."""
    weights = {
        "project.weight": IDENTITY,
        "vocabulary_metric": IDENTITY * 20,
        "logit_bias": torch.tensor(-3.0),
    }
    positive_loss = 0.25 * 0.5**2 * log(2) * sigmoid(0)
    negative_loss = 0.75 * sigmoid(1) ** 2 * softplus(1) * sigmoid(0.5 * (sigmoid(1) - 0.5))
    assert compute_loss(create_method("pl", weights)) == approx(positive_loss + negative_loss)


def test_td_loss():
    """Centered on the mean word, the classes' words are (0.5, -0.5) and (-0.5, 0.5)."""
    method = create_method("td", {"project.weight": IDENTITY})
    affinity = -0.1 * sqrt(2)
    assert compute_loss(method) == approx(softplus(3 - 8 * affinity) + softplus(-8 * affinity - 3))


def test_td_attends_to_matching_word_and_ignores_padding():
    method = create_method("td", {"project.weight": IDENTITY})
    method.task = replace(method.task, embedding_shapes=[[3, 2]])
    description = torch.tensor([[1.1, 1.3, -0.1, -0.3, 0, 0]])
    affinity, attention = method.compute_attention(REGION, description)
    assert affinity.flatten()[:2].tolist() == approx([1, -1])
    assert attention.flatten().tolist() == approx([sigmoid(2), sigmoid(-2), 0])


def test_blc_weights_three_stages_with_increasing_iou_thresholds():
    """At IoU 0.625 the box is foreground for two stages. The delta of its bottom edge is 3.75."""
    method = create_method("blc", {"background_projection.weight": ZEROS})
    region = replace(REGION, targets=torch.tensor([[0, 0, 0.5, 0.3125]]))
    expected = log(2) + 1.75 * log(3) + 1.5 * (3.75 - 0.5)
    assert compute_loss(method, region=region) == approx(expected)


def test_blc_regresses_boxes_to_ground_truth(toy):
    predictor = toy.train_predictor("blc", lr=0.01, steps=60)
    proposals = predictor.normalize_regions(toy.test_cache.get_proposals(np.array([0])))
    ground_truth_box = proposals.boxes.new_tensor([0.1, 0.1, 0.5, 0.5])
    # Only the first proposal overlaps the object.
    initial_error = (proposals.boxes[0] - ground_truth_box).abs().max()
    refined_error = (predictor.method.refine(proposals)[0] - ground_truth_box).abs().max()
    assert refined_error < initial_error / 3
    boxes = ground_truth_box.expand_as(proposals.boxes)
    offsets = sample_dense_predictions(proposals, boxes)[0, :36]
    assert offsets.abs().max() < 1e-6


def test_closed_form_gradient_penalty_matches_autograd():
    torch.manual_seed(0)
    gan = ConditionalWGAN(condition_dim=3, feature_dim=4, noise_dim=32, hidden_dim=128)
    real = torch.randn(5, 4)
    condition = torch.randn(5, 3)
    interpolated = real.clone().requires_grad_()  # every interpolation, since fake equals real
    hidden = functional.leaky_relu(gan.critic_in(torch.cat([interpolated, condition], 1)), 0.2)
    critic_scores = gan.critic_out(hidden)
    (gradient,) = torch.autograd.grad(critic_scores.sum(), interpolated)
    expected = 10 * (gradient.norm(dim=1) - 1).square().mean() - critic_scores.mean()
    assert gan.compute_loss(real, real, condition).item() == approx(expected.item(), rel=1e-5)


def test_gtnet_embedding_loss():
    fake = torch.tensor([[3.0, 4.0], [0.0, 1.0]])
    loss = compute_embedding_loss(IDENTITY, fake, torch.tensor([0, 1]))
    assert loss.item() == approx(0.4 / 2 + 0.8 / 2)


@pytest.mark.parametrize("name", ["gtnet", "su"])
def test_generated_features_are_diverse_and_match_their_unseen_class(toy, name):
    predictor = toy.train_predictor(name, lr=0.003, steps=60)
    annotations = toy.test_cache.annotations
    unseen_label = len(annotations.classes) - 1
    candidates = predictor.build_candidates(toy.embeddings, [annotations.classes[unseen_label]])
    fake, _ = predictor.method.synthesize_features(candidates.vectors.repeat(40, 1))
    proposals = toy.test_cache.get_proposals(np.arange(len(annotations.image_ids)))
    # Each image has four proposals, of which the first is on its object.
    real = predictor.normalize_regions(proposals).features[::4]
    nearest_index = (real @ fake.mean(dim=0)).argmax().item()
    assert annotations.labels[nearest_index] == unseen_label
    assert fake.std(dim=0).mean() > 0.02
