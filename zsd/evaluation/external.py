"""Another codebase's detections, evaluated under the benchmark's protocol."""

import logging
from dataclasses import replace

import numpy as np
from msgspec import structs

from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.ranking import compute_rank_in_group
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError
from zsd.utils.files import Array

logger = logging.getLogger(__name__)

_SETTINGS_WITH_SEEN_CLASSES = ("gzsd", "test_seen", "test_mix")


def evaluate_external(
    name: str,
    detections: Detections,
    test_annotations: Annotations,
    protocol: EvaluationProtocol,
    max_per_image: int,
    error_context: object,
) -> RowEvaluation:
    """Return the row `name` for `detections`, which index `test_annotations`.

    `test_annotations` is the test set before the split, since a results file may include unused
    classes. Each class group keeps its `max_per_image` highest-scoring detections per image.
    Without a detection of a seen class, the row has no metric that involves seen classes.
    """
    image_count = test_annotations.image_count
    if len(set(test_annotations.image_ids)) < image_count:
        raise InputError(
            f"{error_context}: cannot be scored, since parts of the test set share image ids"
        )
    ranked = detections.sort_by_score()

    def detect(class_names: list[str], image_indices: Array) -> Detections:
        labels_by_name = {class_name: label for label, class_name in enumerate(class_names)}
        label_map = np.array(
            [labels_by_name.get(class_name, -1) for class_name in test_annotations.classes]
        )
        relabeled = replace(ranked, labels=label_map[ranked.labels])
        is_requested = (relabeled.labels >= 0) & np.isin(relabeled.image_indices, image_indices)
        requested = relabeled.select(is_requested)
        return requested.select(compute_rank_in_group(requested.image_indices) < max_per_image)

    covered_image_count = len(np.unique(detections.image_indices))
    predictions = Predictions(
        method=name,
        vectors="its own",
        uses_unseen_vectors=False,
        settings={"images_with_detections": covered_image_count},
        seeds=[SeedPredictions(protocol.run_detector(detect))],
    )
    evaluation = Evaluator(protocol).evaluate(predictions)
    logger.info(
        "%s: detections on %d of the %d test images",
        error_context,
        covered_image_count,
        image_count,
    )
    seen_detections = detect(protocol.split.seen, np.arange(image_count))
    if len(seen_detections) == 0:
        return _drop_seen_class_metrics(evaluation)
    return evaluation


def _drop_seen_class_metrics(evaluation: RowEvaluation) -> RowEvaluation:
    row = structs.replace(
        evaluation.row,
        metrics=_select_unseen_metrics(evaluation.row.metrics),
        metric_intervals=_select_unseen_metrics(evaluation.row.metric_intervals),
        object_counts=_select_unseen_metrics(evaluation.row.object_counts),
        bootstrap_samples=_select_unseen_metrics(evaluation.row.bootstrap_samples),
    )
    return replace(evaluation, row=row)


def _select_unseen_metrics[T](values_by_metric: dict[str, T]) -> dict[str, T]:
    return {
        metric: value
        for metric, value in values_by_metric.items()
        if not metric.startswith(_SETTINGS_WITH_SEEN_CLASSES)
    }
