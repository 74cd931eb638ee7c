"""A detector's accuracy, and how often it finds classes that an image lacks. All in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from zsd.config.training import PostprocessConfig
from zsd.evaluation import coco_ap
from zsd.evaluation.metrics import Metrics, average_class_metrics, compute_class_metrics
from zsd.models.postprocessing import detect_in_batches
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.files import Array


@dataclass(frozen=True)
class ScoredImages:
    """The K boxes of each of the N images of `annotations`, scored for its C classes."""

    annotations: Annotations
    boxes: Tensor  # [N, K, 4] normalized xyxy
    scores: Tensor  # [N, K, C]
    postprocessing: PostprocessConfig

    @cached_property
    def detections(self) -> Detections:
        image_count, box_count, class_count = self.scores.shape
        return detect_in_batches(
            lambda indices: (self.boxes[indices], self.scores[indices]),
            np.arange(image_count),
            self.annotations.image_sizes,
            box_count,
            class_count,
            self.postprocessing,
        )

    @cached_property
    def absent_scores(self) -> Array:
        """The best score of each class in each image that has no box of it."""
        annotations = self.annotations
        is_absent = np.ones((annotations.image_count, len(annotations.classes)), bool)
        is_absent[annotations.image_indices, annotations.labels] = False
        return self.scores.amax(dim=1).numpy()[is_absent]

    def compute_map(self) -> Metrics:
        """Return COCO's mAP over the classes that have objects."""
        per_class = compute_class_metrics(self.annotations, self.detections, "coco")
        means = average_class_metrics(per_class, per_class)
        return {name: means[name] for name in ("map50", "map75", "map")}

    def compute_operating_point(self, min_score: float) -> Metrics:
        """Recall and precision are at IoU 0.5, over all objects and all detections."""
        annotations = self.annotations
        detections = self.detections.select(self.detections.scores >= min_score)
        _, (recalls,) = coco_ap.compute_ap_and_recall(annotations, detections, [0.5])
        object_counts = list(annotations.drop_ignored_boxes().count_boxes_per_class().values())
        match_count = float(np.nansum(recalls * object_counts))
        absent_count = np.count_nonzero(self.absent_scores >= min_score)
        return {
            "recall": 100 * match_count / sum(object_counts),
            "mean_class_recall": 100 * float(np.nanmean(recalls)),
            "absent_classes_with_a_box": 100 * int(absent_count) / max(1, len(self.absent_scores)),
            "precision": 100 * match_count / max(1, len(detections)),
        }


def find_min_score(image_sets: Sequence[ScoredImages], absent_fraction: float) -> float:
    """Return the score that `absent_fraction` of the absent classes in `image_sets` reach."""
    scores = np.concatenate([images.absent_scores for images in image_sets])
    return float(np.quantile(scores, 1 - absent_fraction))
