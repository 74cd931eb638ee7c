"""Converting scored boxes to detections: class-wise NMS, a limit per image, and pixel units."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from zsd.config.training import PostprocessConfig
from zsd.models.box_ops import compute_pairwise_iou
from zsd.structures.boxes import convert_xyxy_to_xywh
from zsd.structures.detections import Detections
from zsd.utils.files import Array

_SCORING_BATCH_SIZE = 16  # images; few enough that their features stay in the CPU cache
_IOU_BATCH_SIZE = 8  # images
_NMS_BATCH_ELEMENTS = 1 << 22  # many, since each NMS iteration has a fixed cost

PredictFunction = Callable[[Array], tuple[Tensor, Tensor]]
"""Maps image indices [B] to normalized xyxy boxes [B, K, 4] and scores [B, K, C]."""


def detect_in_batches(
    predict: PredictFunction,
    image_indices: Array,
    image_sizes: Array,
    box_count: int,
    class_count: int,
    config: PostprocessConfig,
) -> Detections:
    """Run `predict` on `image_indices` and postprocess. `image_sizes` [N, 2] is of all images."""
    nms_batch_size = max(1, _NMS_BATCH_ELEMENTS // (box_count * max(box_count, class_count)))
    results = []
    for indices in split_into_batches(image_indices, nms_batch_size):
        outputs = [predict(batch) for batch in split_into_batches(indices, _SCORING_BATCH_SIZE)]
        boxes = torch.cat([batch_boxes for batch_boxes, _ in outputs])
        scores = torch.cat([batch_scores for _, batch_scores in outputs])
        detections = postprocess_detections(boxes, scores, image_sizes[indices], config)
        results.append(replace(detections, image_indices=indices[detections.image_indices]))
    return Detections.concatenate(results)


def postprocess_detections(
    boxes: Tensor, scores: Tensor, image_sizes: Array, config: PostprocessConfig
) -> Detections:
    """Take normalized xyxy `boxes` [B, K, 4], `scores` [B, K, C] and `image_sizes` [B, 2]."""
    can_coexist = torch.cat(
        [compute_pairwise_iou(batch) <= config.nms for batch in boxes.split(_IOU_BATCH_SIZE)]
    )
    image_indices, labels, box_indices, kept_scores = apply_batched_nms(
        scores.mT.cpu().numpy(), can_coexist.cpu().numpy(), config.per_image
    )
    normalized_boxes = boxes.cpu().numpy()[image_indices, box_indices].astype(float)
    boxes_xyxy = normalized_boxes * np.tile(image_sizes[image_indices], 2)
    boxes_xywh = convert_xyxy_to_xywh(boxes_xyxy)
    return Detections(image_indices, labels, boxes_xywh, kept_scores.astype(float))


def apply_batched_nms(scores: Array, can_coexist: Array, max_per_image: int) -> tuple[Array, ...]:
    """Run greedy class-wise NMS on B images at once, and stop at `max_per_image` detections.

    `scores` is [B, C, K]. `can_coexist` [B, K, K] is true where two boxes' IoU is low enough to
    keep both. Return the image index, label, box index and score of each detection, sorted by
    image and then by descending score.
    """
    scores = scores.copy(order="C")
    image_indices = np.arange(len(scores))
    max_class_scores = scores.max(axis=2)
    iterations = []
    for _ in range(max_per_image):  # each iteration keeps one detection of every image
        labels = max_class_scores.argmax(axis=1)
        class_scores = scores[image_indices, labels]
        box_indices = class_scores.argmax(axis=1)
        kept_scores = class_scores[image_indices, box_indices]
        iterations.append((image_indices, labels, box_indices, kept_scores))
        class_scores *= can_coexist[image_indices, box_indices]
        class_scores[image_indices, box_indices] = 0
        scores[image_indices, labels] = class_scores
        max_class_scores[image_indices, labels] = class_scores.max(axis=1)
        if not max_class_scores.any():
            break
    columns = [np.stack(column, axis=1) for column in zip(*iterations, strict=True)]
    is_detection = columns[-1] > 0
    return tuple(column[is_detection] for column in columns)


def split_into_batches(indices: Array, batch_size: int) -> list[Array]:
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
