"""MLC against its paper's equations, as a head on cached regions and in the Faster R-CNN.

The two seen classes have the vectors (1, 0) and (0, 1), and the region has the feature (3, 4).
"""

from dataclasses import replace
from math import exp, log, sqrt

import pytest
import torch
from pytest import approx
from torch.nn import functional

from tests.method_builders import compute_scores, create_regions
from tests.toy import DEFAULT_DEVICE
from tests.toy_detector import create_batch, create_dataset, create_detector
from zsd import InputError
from zsd.config.end_to_end import PAPER_CALIBRATION
from zsd.methods.mlc import MLC, MLCConfig
from zsd.methods.shared.method import Task
from zsd.models.faster_rcnn_context import GlobalContext
from zsd.models.predictor import ZeroShotPredictor

IDENTITY = torch.eye(2)
REGION = create_regions([[3, 4]])
FIRST_LABEL = torch.tensor([0])
BACKGROUND_LABEL = torch.tensor([2])


def softplus(value):
    return log(1 + exp(value))


def create_mlc(map_channels=2, **settings):
    """Every layer is the identity. With `map_channels` 0, it is the head for cached regions."""
    no_vectors = torch.zeros(0, 2)
    task = Task(2, [[2]], IDENTITY, no_vectors, no_vectors, no_vectors, map_channels=map_channels)
    method = MLC(MLCConfig(channels=2, **settings), task)
    for layer in method.children():
        layer.load_state_dict({"weight": IDENTITY, "bias": torch.zeros(2)})
    return method


def create_identity_context(roi_size):
    """Return a context branch whose map X is its input, of one channel at stride 1."""
    context = GlobalContext(1, 1, roi_size, stride=1)
    torch.nn.init.dirac_(context.conv.weight)
    torch.nn.init.zeros_(context.conv.bias)
    return context


@pytest.fixture(scope="module")
def dataset(tiny_resnet):
    return create_dataset(tiny_resnet, pooling="pyramid")


@pytest.fixture(scope="module")
def detector(dataset):
    return create_detector("mlc", dataset, DEFAULT_DEVICE)


def test_equation_1_adds_max_and_mean_of_unpadded_map():
    feature_map = torch.tensor([[1.0, 2, 99], [3, 6, 99]])
    image_features, _ = create_identity_context(1)(feature_map[None, None], [(2, 2)])
    assert image_features.tolist() == [[6 + 3]]


def test_equation_2_sums_over_classes_with_labels_from_annotations():
    """The second class is annotated in the image, although no sampled region has its label."""
    regions = replace(
        REGION, image_features=torch.tensor([[2.0, -1]]), image_labels=torch.tensor([[False, True]])
    )
    losses = create_mlc().compute_losses(regions, BACKGROUND_LABEL)
    assert losses["mll"].item() == approx(softplus(2) + softplus(1))


def test_equation_3_pools_whole_image_without_padding():
    """Each value is its column, so each bin gets the x coordinate of its center."""
    feature_map = torch.arange(12.0).expand(1, 1, 6, 12)
    _, global_features = create_identity_context(2)(feature_map, [(4, 8)])
    assert global_features.tolist() == [[[[2, 6], [2, 6]]]]


@torch.no_grad()
def test_equation_4_adds_global_features_before_box_head(detector, dataset):
    network = detector.network
    batch = create_batch(dataset, 2).to(DEFAULT_DEVICE.device)
    boxes = batch.boxes.repeat(1, 3, 1)
    inputs = {}
    with (
        network.global_context.conv.register_forward_pre_hook(
            lambda _, x: inputs.update(conv=x[0])
        ),
        network.roi_heads.box_head[0].register_forward_pre_hook(
            lambda _, x: inputs.update(head=x[0])
        ),
    ):
        rpn_outputs = network(batch.images)
        network.run_roi_heads(rpn_outputs, boxes)
    instance_features = network.roi_heads.box_roi_pool(rpn_outputs.feature_maps, boxes)

    assert inputs["conv"].shape == (2, 512, 64 // 32, 64 // 32)  # C5 at full size
    assert rpn_outputs.image_features.shape == (2, 256)
    assert rpn_outputs.global_features.shape == (2, 256, 7, 7)
    assert instance_features.shape == (2, 3, 256, 7, 7)
    global_features = rpn_outputs.global_features.to(instance_features.dtype)
    assert torch.equal(inputs["head"], (instance_features + global_features[:, None]).flatten(0, 1))
    assert detector.predictor.method.semantic_projection.in_features == 1024  # no bottleneck


def test_box_regression_gets_gradient_from_context(detector, dataset):
    """The regressor starts at zero, which would block every gradient."""
    torch.nn.init.normal_(detector.network.roi_heads.bbox_pred[0].weight, std=0.01)
    losses = detector(create_batch(dataset))
    (gradient,) = torch.autograd.grad(
        losses["loss_box_reg"], detector.network.global_context.conv.weight
    )
    assert gradient.abs().sum() > 0


def test_rpn_does_not_use_background_vector(detector, dataset):
    losses = detector(create_batch(dataset))
    v_b = detector.predictor.method.v_b
    assert torch.autograd.grad(losses["loss_objectness"], v_b, allow_unused=True) == (None,)


def test_equation_5_trains_background_vector_from_mean_of_seen_vectors():
    method = create_mlc(context=False)
    assert method.v_b.tolist() == approx([sqrt(0.5), sqrt(0.5)])
    method.v_b.data = torch.tensor([0.5, -0.25])
    assert method.compute_losses(REGION, FIRST_LABEL)["bdg"].item() == approx(softplus(0.5))
    loss = method.compute_losses(REGION, BACKGROUND_LABEL)["bdg"]
    assert loss.item() == approx(softplus(-0.5))
    assert torch.autograd.grad(loss, method.v_b)[0].all()


def test_equation_6_is_linear_in_softmax_and_applies_background_once():
    method = create_mlc(**PAPER_CALIBRATION)
    method.v_b.data = torch.tensor([1.0, 0.5])
    first, second, _ = torch.tensor([3.0, 4, 5]).softmax(dim=0).tolist()
    class_vectors = torch.tensor([[1, 0], [0.6, 0.8], [0.8, 0.6]])
    scores = compute_scores(method, REGION, class_vectors, seen_indices=[0, -1, -1])
    expected = [first, 0.6 * first + 0.8 * second, 0.8 * first + 0.6 * second]
    assert scores[0].tolist() == approx(expected)


def test_equation_7_sums_losses_with_equal_weights_on_cached_regions():
    """The context is (1, 0), so x_fusion is (4, 4) and the image's logits are (2, 0).

    The background vector (0.5, -0.25) has the logit 1 in the head, and 0.5 in the generator.
    """
    method = create_mlc(map_channels=0)
    method.v_b.data = torch.tensor([0.5, -0.25])
    regions = replace(REGION, context=torch.tensor([[[[1.0, 0]]]]))
    expected = {
        "zsh": -log(exp(4) / (2 * exp(4) + exp(1))),
        "mll": softplus(-2) + softplus(0),
        "bdg": softplus(0.5),
    }
    losses = method.compute_losses(regions, FIRST_LABEL)
    assert {name: loss.item() for name, loss in losses.items()} == approx(expected)
    assert method.loss(regions, FIRST_LABEL).item() == approx(sum(expected.values()))


def test_fixed_background_vector_can_win_softmax():
    method = create_mlc(context=False, dynamic_background=False)
    regions = create_regions([[20, 20], [20, 0]])
    background_scores, object_scores = compute_scores(method, regions, IDENTITY, [0, 1])
    assert background_scores.sum() < 0.01
    assert object_scores[0] > 0.99
    assert list(method.compute_losses(REGION, FIRST_LABEL)) == ["zsh"]


def test_calibrated_transfer_compares_centered_vectors():
    """Centered, the seen vectors are opposite, and each candidate is parallel to one of them."""
    method = create_mlc(context=False, dynamic_background=False, temperature=1.0)
    first, second, _ = torch.tensor([3, 4, 7 * sqrt(0.5)]).softmax(dim=0).tolist()
    similarity = (first - second) / (first + second)
    expected = functional.softmax(torch.tensor([similarity, -similarity]), dim=0) * (first + second)
    torch.testing.assert_close(compute_scores(method, REGION, IDENTITY)[0], expected)


def test_transfer_temperature_softens_only_the_scores_of_unseen_classes():
    """With a hundred times the logits, the background takes all but e^-95 of P_S."""
    regions = create_regions([[300, 400]])
    settings = {"context": False, "dynamic_background": False}
    plain = create_mlc(**settings)
    softened = create_mlc(**settings, transfer_temperature=100)
    plain_scores = compute_scores(plain, regions, IDENTITY, [0, -1])[0]
    soft_scores = compute_scores(softened, regions, IDENTITY, [0, -1])[0]
    assert plain_scores[1] < 1e-20
    assert soft_scores[0] == plain_scores[0]
    assert soft_scores[1].item() == approx(
        compute_scores(plain, REGION, IDENTITY, [0, -1])[0, 1].item()
    )


def test_paper_scoring_ignores_transfer_temperature():
    scores = [
        compute_scores(
            create_mlc(**PAPER_CALIBRATION, transfer_temperature=value), REGION, IDENTITY
        )
        for value in (1, 4)
    ]
    assert torch.equal(*scores)


def test_predictor_keeps_its_structure_and_revision_when_stored(detector, tmp_path, monkeypatch):
    path = tmp_path / "predictor.safetensors"
    detector.predictor.save(path)
    loaded = ZeroShotPredictor.load(path, [], DEFAULT_DEVICE.device)
    torch.testing.assert_close(loaded.state_dict(), detector.predictor.state_dict())
    assert loaded.method.revision == 2

    monkeypatch.setattr(MLC, "revision", 1)
    with pytest.raises(InputError, match="revision 2 of mlc needs a newer zsd"):
        ZeroShotPredictor.load(path, [], DEFAULT_DEVICE.device)
