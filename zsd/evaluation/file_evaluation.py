"""`zsd.evaluate`: scoring a results file against a dataset."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import numpy as np

from zsd.data.problems import describe_missing_images, find_problems
from zsd.data.readers import detect_format, load_dataset, require_exhaustive_annotations
from zsd.data.results import add_results_classes, read_detections
from zsd.evaluation.average_precision import APRule
from zsd.evaluation.metrics import (
    average_class_metrics,
    compute_class_metrics,
    compute_harmonic_metrics,
)
from zsd.evaluation.subset_inference import infer_image_mask
from zsd.structures.class_names import match_classes
from zsd.utils.errors import InputError, require_known

logger = logging.getLogger(__name__)


def evaluate(
    dataset: str | os.PathLike[str],
    detections: str | os.PathLike[str],
    unseen: Iterable[str] = (),
    ap: APRule | None = None,
    subset: str | None = None,
    category_offset: int | None = None,
) -> dict[str, Any]:
    """Return metrics in percent: per class, and averaged over the seen and the `unseen` classes.

    `dataset` is a dataset directory, a COCO JSON file, a VOC image list or a YOLO data.yaml.
    `detections` is a COCO results file or a directory of VOC results files.
    `ap` is the AP rule, by default "voc07" for a VOC dataset and "coco" for any other.
    `subset` defaults to "val", or for a VOC directory to the subset that `detections` are on.
    `category_offset` is subtracted from each category id in `detections`: 1 for Ultralytics.
    """
    dataset_path = Path(dataset)
    is_voc = detect_format(dataset_path) == "voc"
    default_rule: APRule = "voc07" if is_voc else "coco"
    ap_rule = ap or default_rule
    require_known([ap_rule], get_args(APRule), "AP rule", "ap")

    default_subset = None if is_voc else "val"
    loaded_dataset = load_dataset(dataset_path, subset=subset or default_subset)
    require_exhaustive_annotations(loaded_dataset, dataset_path)
    if loaded_dataset.annotations.box_count == 0:
        raise InputError(f"{dataset_path}: has no annotations, so no detection can be scored")
    results_path = Path(detections)
    ground_truth = add_results_classes(loaded_dataset.annotations, results_path)
    requested_names = [unseen] if isinstance(unseen, str) else unseen
    unseen_classes = match_classes(requested_names, ground_truth.classes, "unseen")
    seen_classes = [name for name in ground_truth.classes if name not in unseen_classes]

    results = read_detections(results_path, ground_truth, category_offset)
    if loaded_dataset.subsets and subset is None:
        image_mask = infer_image_mask(
            ground_truth.image_ids, loaded_dataset.subsets, results, dataset_path
        )
        ground_truth = ground_truth.select_images(image_mask)
        results = results.select_images(image_mask)
    shorter_sides = np.minimum(results.boxes_xywh[:, 2], results.boxes_xywh[:, 3])
    degenerate_count = np.count_nonzero(shorter_sides <= 0)
    if degenerate_count > 0:
        logger.warning("%d detections have no area and can match nothing", degenerate_count)

    per_class = compute_class_metrics(ground_truth, results, ap_rule)
    seen_metrics = average_class_metrics(per_class, seen_classes)
    unseen_metrics = average_class_metrics(per_class, unseen_classes)
    report: dict[str, Any] = {
        "ap": ap_rule,
        "images": ground_truth.image_count,
        "detections": len(results),
        "without_truth": [name for name in ground_truth.classes if name not in per_class],
        "per_class": per_class,
        "all": average_class_metrics(per_class, ground_truth.classes),
        "seen": seen_metrics,
        "unseen": unseen_metrics,
        "harmonic_mean": compute_harmonic_metrics(seen_metrics, unseen_metrics),
    }
    known_problems = {"unusable_images": describe_missing_images(ground_truth)}
    if results_path.is_dir():  # without the classes that only the results have
        ground_truth = ground_truth.select_classes(loaded_dataset.annotations.classes)
    problems = find_problems(ground_truth, known_problems | loaded_dataset.problems)
    if problems:
        report["problems"] = problems
    return report
