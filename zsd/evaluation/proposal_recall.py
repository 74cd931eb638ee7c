"""The objects that the proposals cover: an upper bound on every method's recall.

`proposals` [N, K, 4] are K normalized xyxy boxes for each image.
"""

from collections.abc import Sequence

import numpy as np

from zsd.evaluation.metrics import round_metrics
from zsd.evaluation.records import ProposalRecall
from zsd.structures.annotations import Annotations
from zsd.structures.boxes import compute_iou_xywh, convert_xyxy_to_xywh
from zsd.structures.split import Split
from zsd.utils.files import Array

_MATCH_IOU = 0.5
_OBJECTS_PER_BATCH = 4096


def match_proposals(ground_truth: Annotations, proposals: Array) -> tuple[Annotations, Array]:
    """Return the objects of `ground_truth` that one of `proposals` covers at IoU 0.5.

    The second result is the index, within its image, of each covered object's best proposal.
    """
    objects = ground_truth.drop_ignored_boxes()
    normalized_xywh = objects.boxes_xywh / np.tile(objects.image_sizes[objects.image_indices], 2)
    proposal_indices = np.zeros(objects.box_count, dtype=np.int64)
    is_covered = np.zeros(objects.box_count, dtype=bool)
    for start in range(0, objects.box_count, _OBJECTS_PER_BATCH):
        batch = slice(start, start + _OBJECTS_PER_BATCH)
        proposals_xywh = convert_xyxy_to_xywh(proposals[objects.image_indices[batch]])
        ious = compute_iou_xywh(normalized_xywh[batch, None], proposals_xywh)  # [batch, K]
        proposal_indices[batch] = ious.argmax(axis=1)
        is_covered[batch] = ious.max(axis=1) >= _MATCH_IOU
    return objects.select_boxes(is_covered), proposal_indices[is_covered]


def compute_proposal_recall(split: Split, proposals: Array) -> ProposalRecall:
    """Return the rounded recall of `proposals` over all test images of `split`."""
    covered_objects, _ = match_proposals(split.test, proposals)
    covered_counts = covered_objects.count_boxes_per_class()
    object_counts = split.test.drop_ignored_boxes().count_boxes_per_class()

    def compute_recall(class_names: Sequence[str]) -> float | None:
        object_count = sum(object_counts[name] for name in class_names)
        if object_count == 0:
            return None
        covered_count = sum(covered_counts[name] for name in class_names)
        return round_metrics(100 * covered_count / object_count)

    return ProposalRecall(
        per_image=proposals.shape[1],
        seen_recall50=compute_recall(split.seen),
        unseen_recall50=compute_recall(split.unseen),
        per_class={name: compute_recall([name]) for name in split.test.classes},
    )
