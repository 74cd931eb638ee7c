"""COCO's matching and 101-point AP, computed by hotcoco. Its ids are our indices plus 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from zsd.evaluation.ranking import Ranking
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.files import Array

if TYPE_CHECKING:
    import hotcoco

_MAX_AREA = 1e10
_MAX_DETECTIONS = 100  # per image and class
_IMAGES_PER_BATCH = 256  # bounds memory use: hotcoco returns a dict for each image and class


def compute_ap_and_recall(
    ground_truth: Annotations, detections: Detections, iou_thresholds: Sequence[float]
) -> tuple[Array, Array]:
    """Return AP and recall as fractions, each [len(iou_thresholds), C].

    Both are NaN for a class without objects in `ground_truth`.
    """
    class_count = len(ground_truth.classes)
    has_objects = np.isin(np.arange(class_count), ground_truth.labels[~ground_truth.is_ignored])
    if len(detections) > 0 and has_objects.any():
        coco_eval = _run_coco_eval(ground_truth, detections, iou_thresholds)
        coco_eval.accumulate()
        accumulated = coco_eval.eval or {}
        # The last two axes are the area range and the detection limit; there is one of each.
        ap = accumulated["precision"][..., 0, 0].mean(axis=1)
        recall = accumulated["recall"][..., 0, 0]
    else:
        ap = np.zeros((len(iou_thresholds), class_count))
        recall = np.zeros_like(ap)
    return np.where(has_objects, ap, np.nan), np.where(has_objects, recall, np.nan)


def rank_detections(
    ground_truth: Annotations, detections: Detections, iou_threshold: float
) -> list[Ranking]:
    """Return the ranking of each class's `detections`, matched at `iou_threshold`."""
    is_true_positive, is_scored = _assign_matches(ground_truth, detections, iou_threshold)
    order = np.lexsort((detections.image_indices, -detections.scores, detections.labels))
    order = order[is_scored[order]]
    offsets = np.searchsorted(detections.labels[order], np.arange(1, len(ground_truth.classes)))
    return [
        Ranking(detections.image_indices[indices], is_true_positive[indices])
        for indices in np.split(order, offsets)
    ]


def _assign_matches(
    ground_truth: Annotations, detections: Detections, iou_threshold: float
) -> tuple[Array, Array]:
    """Return masks [D] of the matched detections, and of those that are scored at all."""
    is_matched = np.zeros(len(detections), dtype=bool)
    is_scored = np.zeros(len(detections), dtype=bool)
    image_batch_ids = np.arange(ground_truth.image_count) // _IMAGES_PER_BATCH
    for batch_id in np.unique(image_batch_ids[detections.image_indices]):
        image_mask = image_batch_ids == batch_id
        coco_eval = _run_coco_eval(
            ground_truth.select_images(image_mask),
            detections.select_images(image_mask),
            [iou_threshold],
        )
        batch_indices = np.flatnonzero(image_mask[detections.image_indices])
        for matches in coco_eval.eval_imgs:
            if not matches:
                continue
            indices = batch_indices[np.array(matches["dtIds"], dtype=np.int64) - 1]
            is_matched[indices] = matches["dtMatches"][0]
            is_scored[indices] = np.logical_not(matches["dtIgnore"][0])
    return is_matched, is_scored


def _run_coco_eval(
    ground_truth: Annotations, detections: Detections, iou_thresholds: Sequence[float]
) -> "hotcoco.COCOeval":
    import hotcoco  # deferred: most processes that import this module never need it

    coco_ground_truth = hotcoco.COCO.from_arrays(
        [{"id": index + 1, "width": 1, "height": 1} for index in range(ground_truth.image_count)],
        [{"id": label + 1, "name": str(label)} for label in range(len(ground_truth.classes))],
        ground_truth.image_indices + 1,
        ground_truth.labels + 1,
        ground_truth.boxes_xywh,
        # COCO ignores a box whose area is out of range, which implements VOC's `difficult`.
        area=np.where(ground_truth.is_difficult, 2 * _MAX_AREA, 1.0),
        iscrowd=ground_truth.is_crowd,
    )
    columns = (
        detections.image_indices + 1,
        detections.boxes_xywh,
        detections.scores,
        detections.labels + 1,
    )
    coco_detections = coco_ground_truth.load_res(np.column_stack(columns))
    coco_eval = hotcoco.COCOeval(coco_ground_truth, coco_detections, "bbox")
    coco_eval.params.iou_thrs = list(iou_thresholds)
    coco_eval.params.area_rng = [[0, _MAX_AREA]]
    coco_eval.params.area_rng_lbl = ["all"]
    coco_eval.params.max_dets = [_MAX_DETECTIONS]
    coco_eval.evaluate()
    return coco_eval
