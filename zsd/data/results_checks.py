"""Detecting results whose boxes or category ids follow another convention than the dataset's.

Such a file is valid, so the only evidence is that its highest-scoring detections agree with the
ground truth far better under the other convention.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from zsd.structures.annotations import Annotations
from zsd.structures.boxes import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError
from zsd.utils.files import Array

_SAMPLE_SIZE = 500
_MIN_IOU = 0.5
_MIN_AGREEMENT_RATIO = 3  # of matches under another convention to matches as written
_MIN_BOX_FORMAT_MATCHES = 3
_MIN_EXPLAINED_FRACTION = 0.25  # of the matched objects, for a known numbering of the classes
_MIN_PERMUTATION_MATCHES = 10
_MIN_PERMUTATION_FRACTION = 0.8
_MAX_COORDINATE = 1e9  # keeps the areas finite


def format_offset_advice(offset: int) -> str:
    """Return how to state `offset` on the command line, in Python and in params.yaml."""
    return (
        f"state the offset with --category-offset {offset} (`category_offset` in zsd.evaluate "
        "and in an `external` entry)"
    )


def check_box_format(
    detections: Detections, annotations: Annotations, is_voc: bool, error_context: object
) -> None:
    """Raise `InputError` if `detections` match the objects only in another box format.

    `is_voc` says whether the file had VOC's corners, rather than COCO's xywh.
    """
    sample = _sample_detections(detections)
    match_count = len(_match_objects(sample, annotations)[0])
    if match_count * _MIN_AGREEMENT_RATIO >= len(sample):
        return
    values = sample.boxes_xywh
    expected_format = "[x, y, width, height]"
    if is_voc:
        values = convert_xywh_to_xyxy(values) + np.array([1, 1, 0, 0])
        expected_format = "[xmin, ymin, xmax, ymax]"
    sizes = values[:, 2:]
    image_sizes = np.tile(annotations.image_sizes[sample.image_indices], 2)
    boxes_by_format = {
        "[xmin, ymin, xmax, ymax]": convert_xyxy_to_xywh(values),
        "[x, y, width, height]": values,
        "[center x, center y, width, height]": np.hstack([values[:, :2] - sizes / 2, sizes]),
        "[ymin, xmin, ymax, xmax]": convert_xyxy_to_xywh(values[:, [1, 0, 3, 2]]),
        "percentages of the image size": values * image_sizes / 100,
    }
    # A few matches may be a coincidence, unless the boxes as written are impossible.
    min_match_count = 1 if _are_boxes_invalid(sample, image_sizes) else _MIN_BOX_FORMAT_MATCHES
    for box_format, boxes_xywh in boxes_by_format.items():
        count = len(_match_objects(replace(sample, boxes_xywh=boxes_xywh), annotations)[0])
        is_frequent = count >= max(min_match_count, len(sample) * _MIN_EXPLAINED_FRACTION)
        if is_frequent and count > match_count * _MIN_AGREEMENT_RATIO:
            raise InputError(
                f"{error_context}: the boxes look like {box_format}: read so, the best "
                f"{len(sample)} detections match {count} objects instead of {match_count}; "
                f"convert them to {expected_format} in pixels"
            )


def check_category_ids(
    detections: Detections, annotations: Annotations, error_context: object
) -> None:
    """Raise `InputError` if `detections` match their objects' classes only with other ids."""
    labels, true_labels = _match_objects(_sample_detections(detections), annotations)
    correct_count = np.count_nonzero(labels == true_labels)
    if correct_count * _MIN_AGREEMENT_RATIO >= len(labels):
        return
    used_labels = np.flatnonzero(np.bincount(detections.labels))
    for cause, label_map in _list_numberings(annotations):
        count = np.count_nonzero(label_map[labels] == true_labels)
        is_frequent = count > len(labels) * _MIN_EXPLAINED_FRACTION
        is_possible = (label_map[used_labels] >= 0).all()
        if is_possible and is_frequent and count > correct_count * _MIN_AGREEMENT_RATIO:
            raise _create_id_error(labels, true_labels, annotations, cause, error_context)
    if _is_permutation(labels, true_labels):
        cause = "The detector seems to have another class order: convert its ids to the dataset's"
        raise _create_id_error(labels, true_labels, annotations, cause, error_context)


def _create_id_error(
    labels: Array, true_labels: Array, annotations: Annotations, cause: str, error_context: object
) -> InputError:
    is_wrong = labels != true_labels
    pairs = zip(labels[is_wrong].tolist(), true_labels[is_wrong].tolist(), strict=True)
    (label, true_label), _ = Counter(pairs).most_common(1)[0]
    return InputError(
        f"{error_context}: {np.count_nonzero(is_wrong)} of {len(labels)} detected objects have "
        f"another class's category id: {annotations.classes[true_label]!r} is "
        f"{annotations.class_ids[true_label]} in the dataset and {annotations.class_ids[label]} "
        f"in the results. {cause}. If the ids are right as written, state an offset of 0."
    )


def _list_numberings(annotations: Annotations) -> list[tuple[str, Array]]:
    """Return the advice for each common numbering, and [C] the label that it means by each id."""
    if not all(map(str.isdecimal, annotations.class_ids)):
        return []
    class_ids = [int(class_id) for class_id in annotations.class_ids]
    labels_by_id = {class_id: label for label, class_id in enumerate(class_ids)}
    candidates = []
    if 0 in labels_by_id:
        cause = f"Ultralytics numbers categories from 1: {format_offset_advice(1)}"
        candidates.append((cause, {key + 1: label for key, label in labels_by_id.items()}))
    cause = f"They look like class indices from 0: {format_offset_advice(-1)}"
    candidates.append((cause, {key - 1: label for key, label in labels_by_id.items()}))
    all_labels = [labels_by_id[class_id] for class_id in sorted(labels_by_id)]
    annotated_labels = set(annotations.labels.tolist())
    for labels in (all_labels, [label for label in all_labels if label in annotated_labels]):
        for start in (0, 1):
            cause = f"They look like class indices from {start}: convert them to category ids"
            candidates.append((cause, dict(enumerate(labels, start))))
    return [
        (cause, np.array([labels_by_key.get(class_id, -1) for class_id in class_ids]))
        for cause, labels_by_key in candidates
    ]


def _is_permutation(labels: Array, true_labels: Array) -> bool:
    """Return whether a one-to-one renaming of several `labels` gives most of `true_labels`."""
    pair_counts = Counter(zip(labels.tolist(), true_labels.tolist(), strict=True))
    label_map: dict[int, int] = {}
    for (label, true_label), _ in pair_counts.most_common():
        if label not in label_map and true_label not in label_map.values():
            label_map[label] = true_label
    counts = [pair_counts[pair] for pair in label_map.items() if pair[0] != pair[1]]
    min_count = max(_MIN_PERMUTATION_MATCHES, len(labels) * _MIN_PERMUTATION_FRACTION)
    return sum(counts) >= min_count and max(counts) < sum(counts) * _MIN_PERMUTATION_FRACTION


def _are_boxes_invalid(detections: Detections, image_sizes: Array) -> bool:
    """Return whether most of `detections` have no area or end well past their image's border."""
    boxes_xyxy = convert_xywh_to_xyxy(detections.boxes_xywh)
    is_outside = ((boxes_xyxy > image_sizes * 1.1) & (image_sizes > 0)).any(axis=1)
    is_empty = (detections.boxes_xywh[:, 2:] <= 0).any(axis=1)
    return bool(np.mean(is_outside | is_empty) >= 0.5)


def _sample_detections(detections: Detections) -> Detections:
    """Return the `_SAMPLE_SIZE` highest-scoring `detections`, by descending score."""
    if len(detections) > _SAMPLE_SIZE:
        indices = np.argpartition(detections.scores, -_SAMPLE_SIZE)[-_SAMPLE_SIZE:]
        detections = detections.select(indices)
    boxes_xywh = detections.boxes_xywh.clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    return replace(detections, boxes_xywh=boxes_xywh).sort_by_score()


def _match_objects(detections: Detections, annotations: Annotations) -> tuple[Array, Array]:
    """Return the detected and the true label of each object that `detections` overlap.

    A detection may match an object of any class. Of an object's detections, the first counts.
    """
    starts = np.searchsorted(annotations.image_indices, detections.image_indices)
    counts = np.searchsorted(annotations.image_indices, detections.image_indices, "right") - starts
    detection_indices = np.repeat(np.arange(len(detections)), counts)
    box_indices = np.arange(counts.sum()) + np.repeat(starts + counts - counts.cumsum(), counts)
    iou = _compute_elementwise_iou(
        detections.boxes_xywh[detection_indices],
        annotations.boxes_xywh[box_indices].clip(-_MAX_COORDINATE, _MAX_COORDINATE),
    )
    # An overlapping object of the detection's own class takes precedence.
    is_same_class = detections.labels[detection_indices] == annotations.labels[box_indices]
    pairs = np.flatnonzero(iou >= _MIN_IOU)
    pairs = pairs[np.lexsort((-iou[pairs], ~is_same_class[pairs], detection_indices[pairs]))]
    pairs = pairs[np.unique(detection_indices[pairs], return_index=True)[1]]
    pairs = pairs[np.unique(box_indices[pairs], return_index=True)[1]]
    return detections.labels[detection_indices[pairs]], annotations.labels[box_indices[pairs]]


def _compute_elementwise_iou(boxes1_xywh: Array, boxes2_xywh: Array) -> Array:
    """Return [P] the IoU of the corresponding rows of two [P, 4] arrays."""
    top_left = np.maximum(boxes1_xywh[:, :2], boxes2_xywh[:, :2])
    bottom_right = np.minimum(
        boxes1_xywh[:, :2] + boxes1_xywh[:, 2:], boxes2_xywh[:, :2] + boxes2_xywh[:, 2:]
    )
    intersection = (bottom_right - top_left).clip(0).prod(axis=1)
    union = boxes1_xywh[:, 2:].prod(axis=1) + boxes2_xywh[:, 2:].prod(axis=1) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-9))
