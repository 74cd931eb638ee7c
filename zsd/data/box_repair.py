"""Repairing ground-truth boxes for training."""

from dataclasses import replace

import numpy as np

from zsd.structures.annotations import Annotations
from zsd.structures.boxes import convert_xywh_to_xyxy, convert_xyxy_to_xywh


def repair_boxes(annotations: Annotations) -> tuple[Annotations, dict[str, int]]:
    """Clip the boxes to their images and drop the empty ones. Also return the count of each."""
    boxes_xyxy = convert_xywh_to_xyxy(annotations.boxes_xywh)
    upper_bounds = np.tile(annotations.image_sizes[annotations.image_indices], 2)
    clipped_xyxy = boxes_xyxy.clip(0, upper_bounds)
    has_area = (clipped_xyxy[:, 2] > clipped_xyxy[:, 0]) & (clipped_xyxy[:, 3] > clipped_xyxy[:, 1])
    is_clipped = has_area & ~np.isclose(boxes_xyxy, clipped_xyxy).all(axis=1)
    repair_counts = {
        "boxes_clipped": int(np.count_nonzero(is_clipped)),
        "boxes_without_area": int(np.count_nonzero(~has_area)),
    }
    clipped = replace(annotations, boxes_xywh=convert_xyxy_to_xywh(clipped_xyxy))
    return clipped.select_boxes(has_area), repair_counts


def select_trainable_images(annotations: Annotations) -> tuple[Annotations, dict[str, int]]:
    """Apply `repair_boxes`, then keep the images that have a box that is not ignored."""
    repaired, repair_counts = repair_boxes(annotations)
    is_trainable = repaired.drop_ignored_boxes().find_images_with(repaired.classes)
    return repaired.select_images(is_trainable), repair_counts
