"""The proposal network of the cached regime: pooling, assignment, selection and training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.ops import roi_align

from tests.builders import create_annotations, create_noise_image
from tests.toy import CPU, DEFAULT_DEVICE
from zsd.config.regions import ProposalConfig
from zsd.data.image_dataset import ImageDataset
from zsd.engine.proposal_ablation import ABLATIONS, compute_best_ious, summarize_recalls
from zsd.engine.proposal_losses import assign_locations
from zsd.engine.proposal_training import train_proposal_network
from zsd.methods.shared.box_iou import compute_box_iou
from zsd.models.backbone import FeatureMaps, FeatureMapSource, stack_images
from zsd.models.feature_pyramid import PyramidLayout
from zsd.models.proposal_network import ProposalNetwork, load_proposal_network
from zsd.models.proposal_selection import select_by_nms, select_by_soft_nms
from zsd.models.roi_pooling import average_pool_boxes, compute_align_weights
from zsd.models.self_similarity import compute_neighbor_similarities, convert_to_unit_vectors

CONFIG = ProposalConfig(per_image=20, channels=16, epochs=8, lr=0.01)


def create_images(image_count, seed):
    """Return wide and tall one-hot feature maps with one object each, and their annotations."""
    generator = np.random.default_rng(seed)
    images = []
    boxes = []
    for index in range(image_count):
        height, width = (6, 8) if index % 2 == 0 else (8, 6)
        x, y = generator.integers(0, 4, 2)
        feature_map = torch.eye(4)[0].repeat(height, width, 1).half()
        feature_map[y : y + 3, x : x + 3] = torch.eye(4)[1]
        pixels = torch.zeros(14 * height, 14 * width, 3, dtype=torch.uint8)
        images.append(FeatureMaps(pixels, [feature_map], [feature_map]))
        boxes.append((index, 0, 100 * x / width, 100 * y / height, 300 / width, 300 / height))
    return images, create_annotations(["cat"], boxes, image_count=image_count)


def create_pyramid_image(strides):
    generator = torch.Generator().manual_seed(0)
    maps = [torch.randn(64 // stride, 96 // stride, 4, generator=generator) for stride in strides]
    pixels = torch.randint(255, (64, 96, 3), generator=generator, dtype=torch.uint8)
    return FeatureMaps(pixels, maps, maps[-1:])


@pytest.fixture(scope="module")
def trained_network():
    return train_proposal_network(*create_images(32, seed=0), CONFIG, DEFAULT_DEVICE, seed=0).cpu()


def test_average_pooling_returns_mean_inside_box():
    feature_map = torch.arange(8.0).reshape(2, 4, 1)
    boxes = torch.tensor([[0, 0, 1, 1], [0.5, 0, 1, 0.5], [0.125, 0, 0.5, 0.5]])
    features = average_pool_boxes(feature_map, boxes, central_fraction=1)
    assert features.flatten().tolist() == pytest.approx([3.5, 2.5, 2 / 3])


def test_align_weights_match_densely_sampled_roi_align():
    feature_map = torch.randn(6, 8, generator=torch.Generator().manual_seed(0))
    boxes = torch.tensor([[0.1, 0.2, 0.9, 0.7], [0.4, 0.4, 0.45, 0.5]])
    y_weights, x_weights = compute_align_weights(boxes, 3, (6, 8))
    scaled_boxes = boxes * torch.tensor([8, 6, 8, 6])
    expected = roi_align(feature_map[None, None], [scaled_boxes], 3, 1, 64, aligned=True)
    assert torch.allclose(y_weights @ feature_map @ x_weights.mT, expected[:, 0], atol=1e-3)


def test_every_object_gets_locations_with_its_weight_even_if_it_is_thinner_than_one():
    image = create_pyramid_image([16])
    network = ProposalNetwork(PyramidLayout.from_example(image), CONFIG)
    outputs = network(stack_images([image], CPU.device))
    objects = torch.tensor([[[0.0, 0, 0.6, 1], [0.83, 0.24, 0.84, 0.26], [0, 0, 0, 0]]])
    object_weights = torch.tensor([[1.0, 0.5, 0]])
    ious = compute_box_iou(outputs.boxes[:, None], objects[:, :, None])
    matched_indices, weights = assign_locations(outputs, ious, objects, object_weights)
    weight_sums = [weights[matched_indices == index].sum().item() for index in range(3)]
    assert weight_sums == pytest.approx([1, 0.5, 0])
    assert (weights[matched_indices == 0] > 0).sum() == 12


def test_neighbor_similarities_are_cosines_at_fixed_offsets():
    feature_maps = torch.randn(2, 5, 7, 8, generator=torch.Generator().manual_seed(0))
    unit_maps = convert_to_unit_vectors(feature_maps)
    separate = torch.cat(list(map(compute_neighbor_similarities, unit_maps.split(1))))
    torch.testing.assert_close(compute_neighbor_similarities(unit_maps), separate)
    similarities = compute_neighbor_similarities(unit_maps)[0, 3, 4]
    neighbors = [(0, 1), (0, 4), None, (2, 3), (2, 4), (2, 5), (3, 1), (3, 3), (3, 5), None]
    neighbors += [(4, 3), (4, 4), (4, 5), None, None, None]
    cosines = unit_maps[0] @ unit_maps[0, 3, 4]
    expected = [2 * cosines[location].item() if location else 0 for location in neighbors]
    assert similarities.tolist() == pytest.approx(expected, abs=1e-5)


def test_nms_treats_images_separately_and_pads():
    boxes = torch.tensor([[0, 0, 1, 1], [0, 0, 1, 0.9], [0, 0, 0.5, 0.5]]).repeat(2, 1, 1)
    scores = torch.tensor([[0.9, 0.8, 0.1], [0.3, 0.4, 0.5]])
    kept_boxes, kept_scores = select_by_nms(boxes, scores, count=4, iou_threshold=0.7)
    assert torch.equal(kept_scores, torch.tensor([[0.9, 0.1, 0, 0], [0.5, 0.4, 0, 0]]))
    assert torch.equal(kept_boxes[1, :2], boxes[1, [2, 1]])


def test_soft_nms_defers_duplicates_and_keeps_boxes_and_scores():
    boxes = torch.tensor([[[0, 0, 0.5, 1], [0, 0, 0.5, 0.95], [0.5, 0, 1, 1]]])
    scores = torch.tensor([[0.9, 0.8, 0.7]])
    kept_boxes, kept_scores = select_by_soft_nms(boxes, scores, count=4, sigma=1)
    assert torch.equal(kept_scores, torch.tensor([[0.9, 0.7, 0.8, 0]]))
    assert torch.equal(kept_boxes[0, :3], boxes[0, [0, 2, 1]])


@pytest.mark.parametrize("strides", [[8, 16, 32], [16, 16]])
def test_every_feature_map_and_the_pixels_reach_the_predictions(strides):
    torch.manual_seed(0)
    image = create_pyramid_image(strides)
    network = ProposalNetwork(PyramidLayout.from_example(image), CONFIG).eval()
    expected = network(stack_images([image], CPU.device))
    assert expected.boxes.shape == (1, 4 * 6 + 8 * 12, 4)
    changed_images = [replace(image, pixels=255 - image.pixels)]
    for index in range(len(strides)):
        maps = [-item if i == index else item for i, item in enumerate(image.proposal_maps)]
        changed_images.append(replace(image, proposal_maps=maps))
    for boxes in network(stack_images(changed_images, CPU.device)).boxes:
        assert not torch.allclose(boxes, expected.boxes[0], atol=1e-4)


@torch.no_grad()
def test_trained_network_localizes_objects_after_it_is_saved(trained_network, tmp_path):
    trained_network.save(tmp_path / "network.safetensors")
    network = load_proposal_network(tmp_path / "network.safetensors", CPU.device)
    images, annotations = create_images(8, seed=1)
    for image, ground_truth in zip(images, annotations.normalize_boxes(), strict=True):
        proposals = network.generate_proposals(stack_images([image], CPU.device))
        assert proposals.boxes.shape == (1, 20, 4)
        assert proposals.dense_predictions.shape == (1, *image.region_maps[-1].shape[:2], 5)
        assert compute_box_iou(proposals.boxes[0, 0], torch.from_numpy(ground_truth)) > 0.6


def test_training_skips_images_without_boxes():
    images, annotations = create_images(4, seed=0)
    annotations = annotations.select_boxes(annotations.image_indices == 0)
    network = train_proposal_network(images, annotations, replace(CONFIG, epochs=1), CPU, seed=0)
    assert all(parameter.isfinite().all() for parameter in network.parameters())


def test_ablation_measures_the_proposals_and_each_change_to_them():
    images, annotations = create_images(8, seed=1)
    hashes = list("abcdefgh")
    source = FeatureMapSource(
        SimpleNamespace(compute_device=CPU), dict(zip(hashes, images, strict=True))
    )
    dataset = ImageDataset(annotations, hashes, create_noise_image)
    torch.manual_seed(0)
    network = ProposalNetwork(PyramidLayout.from_example(images[0]), CONFIG).eval()
    best_ious = compute_best_ious(source, network, dataset)
    ious = dict(zip(ABLATIONS, best_ious.unbind(1), strict=True))
    proposals = network.generate_proposals(stack_images(images[:1], CPU.device))
    ground_truth = torch.from_numpy(annotations.normalize_boxes()[0]).float()
    assert ious["all"][0, -1] == compute_box_iou(proposals.boxes[0], ground_truth).max()
    for name in ABLATIONS[1:]:
        assert not torch.equal(ious[name], ious["all"]), name


def test_ablation_reports_recall_at_each_iou_threshold():
    best_ious = torch.tensor([0.4, 0.6, 0.8, 0.9])[:, None, None].expand(4, len(ABLATIONS), 3)
    recalls = summarize_recalls(best_ious)[0]
    assert recalls["recall50_best3"] == 75
    assert recalls["recall75_best100"] == 50
