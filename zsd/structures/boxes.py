"""Box format conversion and IoU on arrays [..., 4].

`xywh` is x, y, width, height, and `xyxy` is x1, y1, x2, y2. A normalized box is `xyxy` divided by
the image's size. Leading dimensions broadcast.
"""

import numpy as np

from zsd.utils.files import Array


def convert_xywh_to_xyxy(boxes_xywh: Array) -> Array:
    top_left = boxes_xywh[..., :2]
    return np.concatenate([top_left, top_left + boxes_xywh[..., 2:]], axis=-1)


def convert_xyxy_to_xywh(boxes_xyxy: Array) -> Array:
    top_left = boxes_xyxy[..., :2]
    return np.concatenate([top_left, boxes_xyxy[..., 2:] - top_left], axis=-1)


def compute_iou_xywh(boxes1: Array, boxes2: Array) -> Array:
    top_left = np.maximum(boxes1[..., :2], boxes2[..., :2])
    bottom_right = np.minimum(boxes1[..., :2] + boxes1[..., 2:], boxes2[..., :2] + boxes2[..., 2:])
    overlap_size = (bottom_right - top_left).clip(0)
    intersection = overlap_size[..., 0] * overlap_size[..., 1]
    union = boxes1[..., 2] * boxes1[..., 3] + boxes2[..., 2] * boxes2[..., 3] - intersection
    return np.asarray(intersection / np.where(intersection > 0, union, 1))
