"""The batched parts of the Faster R-CNN against the torchvision code that they replace."""

from dataclasses import replace

import pytest
import torch
from torchvision.models.detection._utils import BoxCoder as TorchvisionBoxCoder
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import MultiScaleRoIAlign, nms

from benchmarks.synchronization import count_synchronizations
from tests.toy import DEFAULT_DEVICE
from tests.toy_detector import PRESET, create_batch, create_dataset, create_trainer
from zsd.models.faster_rcnn_boxes import (
    BoxCoder,
    compute_parallel_nms_mask,
    sample_balanced_indices,
)
from zsd.models.faster_rcnn_inputs import TrainingBatch, TrainingExample
from zsd.models.faster_rcnn_roi_align import BatchedRoIAlign
from zsd.models.faster_rcnn_rpn import AnchorPredictions, BatchedRPN

DEVICE = DEFAULT_DEVICE.device


@pytest.fixture(autouse=True)
def seed_generators():
    torch.manual_seed(0)


def create_boxes(*shape, size=100):
    """Return random xyxy boxes [*shape, 4] inside a square of `size`."""
    return (size * torch.rand(*shape, 2, 2)).sort(dim=-2).values.flatten(-2).to(DEVICE)


def test_box_coder_matches_torchvision():
    boxes = create_boxes(50)
    target_boxes = create_boxes(50)
    coder = BoxCoder(center_weight=10, size_weight=5)
    reference = TorchvisionBoxCoder((10, 10, 5, 5))
    deltas = reference.encode_single(target_boxes, boxes)
    torch.testing.assert_close(coder.encode(target_boxes, boxes), deltas, atol=1e-3, rtol=1e-3)
    decoded = coder.decode(deltas, boxes, boxes.new_full([4], 80))
    torch.testing.assert_close(decoded, reference.decode_single(deltas, boxes).clamp(0, 80))


@pytest.mark.parametrize("strides", [[16], [4, 8, 16, 32]])
def test_roi_align_and_its_gradient_match_torchvision(strides):
    feature_maps = [
        torch.randn(2, 3, 96 // stride, 128 // stride, device=DEVICE, requires_grad=True)
        for stride in strides
    ]
    boxes = create_boxes(2, 40, size=96)
    boxes[0, :3] = torch.tensor([[0, 0, 0, 0], [0, 0, 128, 96], [127, 95, 128, 96]])
    actual = BatchedRoIAlign(strides, 7, canonical_scale=24)(feature_maps, boxes).flatten(0, 1)
    named_maps = {str(index): feature_map for index, feature_map in enumerate(feature_maps)}
    reference = MultiScaleRoIAlign(list(named_maps), 7, sampling_ratio=2, canonical_scale=24)
    expected = reference(named_maps, list(boxes), [(96, 128)] * 2)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)

    output_gradient = torch.randn_like(expected)
    gradients = torch.autograd.grad(actual, feature_maps, output_gradient)
    expected_gradients = torch.autograd.grad(expected, feature_maps, output_gradient)
    assert all(gradient.any() for gradient in expected_gradients)
    torch.testing.assert_close(gradients, expected_gradients, atol=1e-3, rtol=1e-4)


def test_parallel_nms_matches_greedy_nms():
    boxes = create_boxes(2, 800, size=40) + torch.tensor([0, 0, 20, 20], device=DEVICE)
    scores = torch.arange(800.0, 0, -1, device=DEVICE)
    for group, is_kept in zip(boxes, compute_parallel_nms_mask(boxes, 0.7), strict=True):
        expected = nms(group, scores, 0.7).tolist()
        assert len(expected) < 600
        assert is_kept.nonzero()[:, 0].tolist() == expected


def test_proposals_match_torchvision():
    rpn = BatchedRPN(replace(PRESET, pooling="pyramid", rpn_post_nms_top_n_train=60), 4)
    level_anchor_counts = [300, 100, 10]
    logits = torch.randn(2, 410, device=DEVICE)
    deltas = 0.2 * torch.randn(2, 410, 4, device=DEVICE)
    anchors = create_boxes(410)
    predictions = AnchorPredictions(anchors, level_anchor_counts, logits, deltas)
    max_coordinates = torch.tensor([[[100.0, 80] * 2], [[10.0, 10] * 2]], device=DEVICE)
    boxes, scores = rpn.select_proposals(predictions, max_coordinates)

    decoded = TorchvisionBoxCoder((1, 1, 1, 1)).decode(deltas, [anchors] * 2).view(2, -1, 4)
    expected = rpn.filter_proposals(decoded, logits, [(80, 100), (10, 10)], level_anchor_counts)
    is_proposal = scores > 0
    assert is_proposal[0].all()
    assert not is_proposal[1].all()
    torch.testing.assert_close(boxes[is_proposal], torch.cat(expected[0]))
    torch.testing.assert_close(scores[is_proposal], torch.cat(expected[1]))


def test_anchor_labels_match_torchvision():
    rpn = BatchedRPN(PRESET, 4)
    anchors = create_boxes(500)
    objects = [create_boxes(1), create_boxes(5)]
    examples = [
        TrainingExample(torch.zeros(1), boxes.cpu(), torch.zeros(len(boxes)), torch.zeros(0, 4), 0)
        for boxes in objects
    ]
    batch = TrainingBatch.collate(examples).to(DEVICE)
    is_foreground, is_background, matched_indices = rpn.label_anchors(anchors, batch)

    targets = [{"boxes": boxes} for boxes in objects]
    labels, boxes = RegionProposalNetwork.assign_targets_to_anchors(rpn, [anchors] * 2, targets)
    assert torch.equal(is_foreground, torch.stack(labels) == 1)
    assert torch.equal(is_background, torch.stack(labels) == 0)
    matched_boxes = objects[1][matched_indices[1]]
    assert torch.equal(matched_boxes[is_foreground[1]], boxes[1][is_foreground[1]])


@pytest.mark.parametrize(
    ("positive_count", "negative_count", "expected_positive_count", "expected_unique_count"),
    [(10, 10, 2, 8), (1, 10, 1, 8), (10, 2, 4, 4), (1, 0, 8, 1)],
)
def test_sample_is_balanced_and_repeats_only_without_enough_candidates(
    positive_count, negative_count, expected_positive_count, expected_unique_count
):
    candidates = torch.arange(30)[None]
    is_positive = candidates < positive_count
    is_negative = candidates >= 30 - negative_count
    (indices,) = sample_balanced_indices(is_positive, is_negative, torch.rand(1, 30), 8, 0.25)
    assert (is_positive | is_negative)[0, indices].all()
    assert is_positive[0, indices].sum() == expected_positive_count
    assert len(indices.unique()) == expected_unique_count


@pytest.mark.parametrize(
    ("name", "pooling", "cpu_count", "cuda_count"),
    [("ms_zero", "c4", 2, 0), ("mlc", "pyramid", 10, 0)],
)
def test_step_waits_for_device_only_in_sequential_nms(
    tiny_resnet, name, pooling, cpu_count, cuda_count
):
    """A CPU runs NMS for each image and level. CUDA runs it in parallel on this few boxes."""
    dataset = create_dataset(tiny_resnet, pooling=pooling, pyramid_channels=16, roi_size=2)
    trainer = create_trainer(name, dataset, compute_device=DEFAULT_DEVICE)
    batch = create_batch(dataset, 2)
    batches = [batch.pin_memory() if DEVICE.type == "cuda" else batch]
    trainer.train_step(batches)
    count = count_synchronizations(lambda: trainer.train_step(batches), DEVICE)
    assert count == (cuda_count if DEVICE.type == "cuda" else cpu_count)
