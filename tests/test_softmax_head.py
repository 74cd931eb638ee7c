"""The plain detector's classifier, for the methods that cannot train with the network."""

from math import log

import pytest
from pytest import approx

from tests.method_builders import compute_scores
from tests.test_losses import CLASSIFIER_WEIGHT, IDENTITY, REGION, compute_loss, create_method
from tests.toy_detector import create_batch, create_dataset, create_detector
from zsd.config.loader import load_project_config
from zsd.config.methods import list_method_names
from zsd.engine.method_settings import get_detector_head
from zsd.methods.shared.softmax_head import SOFTMAX_HEAD_NAME, SoftmaxHead


def test_loss_is_cross_entropy_and_unseen_classes_score_zero():
    head = create_method(SOFTMAX_HEAD_NAME, {"classifier.weight": CLASSIFIER_WEIGHT})
    assert compute_loss(head) == approx(-log(0.6))
    assert compute_loss(head, label=head.background) == approx(-log(0.2))
    scores = compute_scores(head, REGION, IDENTITY[[1, 0, 0]], seen_indices=[1, -1, 0])
    assert scores[0].tolist() == approx([0.2, 0, 0.6])


@pytest.mark.parametrize("name", ["dses", "gtnet", "ridge", "su", "zenith"])
def test_two_stage_method_trains_on_softmax_detector(name, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    plan = load_project_config().build_method_plan(name)
    assert get_detector_head(plan, ["attributes"]) == (SOFTMAX_HEAD_NAME, {})


def test_detector_trains_only_a_linear_classifier_beside_the_network(tiny_resnet):
    dataset = create_dataset(tiny_resnet)
    model = create_detector(SOFTMAX_HEAD_NAME, dataset)
    head = model.predictor.method
    assert isinstance(head, SoftmaxHead)
    assert list(head.state_dict()) == ["classifier.weight", "classifier.bias"]
    model(create_batch(dataset))["loss_classifier"].backward()
    assert head.classifier.weight.grad.abs().sum() > 0


def test_softmax_head_is_not_a_benchmark_method():
    assert SOFTMAX_HEAD_NAME not in list_method_names()
