"""The error types of unseen objects."""

import numpy as np
import pytest

from tests.builders import create_annotations, create_detections
from zsd.evaluation.error_analysis import ERROR_TYPES, count_error_types
from zsd.structures.boxes import convert_xywh_to_xyxy

# Boxes as xywh, named by their overlap with the unseen object.
EXACT = (10, 10, 40, 40)
PARTIAL = (10, 10, 40, 10)
DISJOINT = (60, 60, 20, 20)

CAT = 0  # the only seen class
DOG = 1
FOX = 2


@pytest.mark.parametrize(
    ("error_type", "proposal_xywh", "ranked_detections"),
    [
        ("found", EXACT, [(CAT, EXACT), (DOG, EXACT)]),
        ("missed_by_proposals", PARTIAL, [(DOG, PARTIAL)]),
        ("badly_placed", EXACT, [(DOG, PARTIAL), (DOG, EXACT)]),
        ("taken_for_seen", EXACT, [(DOG, DISJOINT), (CAT, EXACT), (DOG, EXACT)]),
        ("taken_for_other_unseen", EXACT, [(FOX, EXACT), (CAT, EXACT)]),
        ("taken_for_background", EXACT, [(DOG, DISJOINT), (DOG, EXACT), (CAT, EXACT)]),
        ("taken_for_background", EXACT, [(CAT, DISJOINT)]),
    ],
)
def test_each_unseen_object_has_one_error_type(error_type, proposal_xywh, ranked_detections):
    boxes = [(0, CAT, *DISJOINT), (0, DOG, *EXACT)]
    ground_truth = create_annotations(["cat", "dog", "fox"], boxes)
    detections = create_detections(
        [(0, label, *box_xywh, -rank) for rank, (label, box_xywh) in enumerate(ranked_detections)]
    )
    proposals = convert_xywh_to_xyxy(np.array([[proposal_xywh]])) / 100
    counts = count_error_types(ground_truth, detections, proposals, seen_class_count=1)
    assert counts == dict.fromkeys(ERROR_TYPES, 0) | {error_type: 1}
