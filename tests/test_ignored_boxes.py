"""Both regimes leave the regions on a crowd or difficult box out of training."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.builders import create_annotations
from tests.toy import CPU
from tests.toy_detector import IMAGES, SEEN, create_dataset, create_detector
from zsd.config.training import TrainConfig
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.region_cache import RegionCache
from zsd.engine.region_sampler import RegionSampler
from zsd.methods.shared.method import Method
from zsd.models.faster_rcnn_inputs import TrainingBatch
from zsd.models.faster_rcnn_rpn import BatchedRPN
from zsd.models.region_extractor import ImageRegions, RegionExtractor, RegionShapes

IMAGE_SIZE = 100
OBJECT_LABEL = 1
BACKGROUND_LABEL = len(SEEN)
# Boxes are xyxy pixels. The flagged box is a crowd or difficult, except in the control case.
GROUND_TRUTH = {"flagged_box": (50, 50, 100, 100), "object": (0, 0, 40, 40)}
PROPOSALS = {
    "on_object": (0, 0, 40, 36),
    "overlaps_object": (20, 20, 45, 45),
    "overlaps_nothing": (60, 0, 100, 30),
    "on_flagged_box": (50, 50, 100, 96),
    "inside_flagged_box": (60, 60, 75, 75),
    "overlaps_flagged_box": (30, 60, 60, 90),
}
PROPOSAL_BOXES = torch.tensor(list(PROPOSALS.values())).float()

EXPECTED_LABELS = {
    "object": OBJECT_LABEL,
    "on_object": OBJECT_LABEL,
    "overlaps_object": BACKGROUND_LABEL,
    "overlaps_nothing": BACKGROUND_LABEL,
}
EXPECTED_LABELS_IF_NOT_IGNORED = EXPECTED_LABELS | {
    "flagged_box": 0,
    "on_flagged_box": 0,
    "inside_flagged_box": BACKGROUND_LABEL,
    "overlaps_flagged_box": BACKGROUND_LABEL,
}

pytestmark = pytest.mark.parametrize(
    ("flags", "expected_labels"),
    [
        pytest.param({"crowd_indices": [0]}, EXPECTED_LABELS, id="crowd"),
        pytest.param({"difficult_indices": [0]}, EXPECTED_LABELS, id="difficult"),
        pytest.param({}, EXPECTED_LABELS_IF_NOT_IGNORED, id="not_ignored"),
    ],
)


class FixedProposalExtractor(RegionExtractor):
    compute_device = CPU
    shapes = RegionShapes(len(PROPOSALS), feature_dim=1, context_grid_size=1, dense_grid_size=1)

    def extract_regions(self, images, ground_truth):
        regions = ImageRegions(
            boxes=PROPOSAL_BOXES / IMAGE_SIZE,
            objectness=torch.ones(len(PROPOSALS)),
            features=torch.zeros(len(PROPOSALS), 1),
            context=torch.zeros(1, 1, 1),
            dense_predictions=torch.zeros(1, 1, 5),
            ground_truth_features=torch.zeros(len(ground_truth[0]), 1),
        )
        return [regions]

    def compute_hash(self):
        return ""


@pytest.fixture
def images(flags):
    """One image. `flags` apply to its first box, which a proposal with IoU 0 also matches."""
    boxes = [(0, 0, 50, 50, 50, 50), (0, OBJECT_LABEL, 0, 0, 40, 40)]
    return replace(IMAGES, annotations=create_annotations(SEEN, boxes, **flags))


@pytest.fixture
def dataset(images, tiny_resnet):
    return create_dataset(
        tiny_resnet, images, min_size=IMAGE_SIZE, max_size=IMAGE_SIZE, box_batch_size_per_image=64
    )


def get_labels_by_name(boxes, labels):
    """Return the label of each of `boxes`, by its name in `PROPOSALS` or `GROUND_TRUTH`."""
    names = {box: name for name, box in (PROPOSALS | GROUND_TRUTH).items()}
    box_names = [names[tuple(box)] for box in boxes.round().int().tolist()]
    return dict(zip(box_names, labels.tolist(), strict=True))


def test_cached_regime_samples_no_region_on_ignored_box(images, expected_labels, tmp_path):
    write_region_cache(FixedProposalExtractor(), images, tmp_path, use_ground_truth=True)
    sampler = RegionSampler(RegionCache(tmp_path, images.annotations), np.array([0]), SEEN)
    config = TrainConfig(images=1, foreground=len(PROPOSALS), background=len(PROPOSALS))
    batches = sampler.sample_batches(config, Method.background_iou_range, np.random.default_rng(0))
    regions, labels = next(batches)
    assert get_labels_by_name(regions.boxes * IMAGE_SIZE, labels) == expected_labels


def test_end_to_end_regime_samples_no_region_on_ignored_box(dataset, expected_labels):
    model = create_detector("zenith", dataset)
    is_valid = torch.ones(1, len(PROPOSALS), dtype=torch.bool)
    batch = TrainingBatch.collate([dataset[0, 0]])
    sample = model.sample_proposals(PROPOSAL_BOXES[None], is_valid, batch)
    assert get_labels_by_name(sample.boxes[0], sample.labels[0]) == expected_labels


def test_rpn_labels_no_anchor_on_ignored_box(dataset, expected_labels):
    anchors = torch.tensor(list((PROPOSALS | GROUND_TRUTH).values())).float()
    batch = TrainingBatch.collate([dataset[0, 0]])
    (is_foreground,), (is_background,), _ = BatchedRPN(dataset.preset, 1).label_anchors(
        anchors, batch
    )
    labels = is_foreground.int()
    is_used = is_foreground | is_background
    expected = {
        name: 0 if label == BACKGROUND_LABEL else 1 for name, label in expected_labels.items()
    }
    assert get_labels_by_name(anchors[is_used], labels[is_used]) == expected
