"""Analyses of trained predictors for the plots. Training and model selection never read them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from zsd.engine.inference import TestSetInference
from zsd.evaluation.embedding_analysis import (
    EmbeddingProjections,
    count_common_neighbors,
    project_with_tsne,
)
from zsd.evaluation.metrics import compute_class_metrics, round_metrics
from zsd.evaluation.proposal_recall import match_proposals
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import TradeOffPoint
from zsd.models.predictor import ZeroShotPredictor

_SEEN_WEIGHTS = (1.0, 0.1, 0.01, 0.001)
_MAX_PROJECTED_OBJECTS = 200


def sweep_seen_weight(
    inference: TestSetInference, predictor: ZeroShotPredictor
) -> list[TradeOffPoint]:
    """Return the seen and unseen GZSD mAP50 at decreasing `seen_weight`, if both are defined."""
    split = inference.split
    protocol = EvaluationProtocol(split)
    image_mask = protocol.settings["gzsd"].image_mask
    ground_truth = split.test.select_images(image_mask)
    points = []
    for seen_weight in _SEEN_WEIGHTS:
        calibration = replace(predictor.method.config.calibration, seen_weight=seen_weight)
        detect = inference.create_detect_function(predictor, calibration)
        detections = detect(split.test.classes, np.flatnonzero(image_mask))
        detections = detections.select_images(image_mask)
        per_class = compute_class_metrics(ground_truth, detections, protocol.ap_rule)
        metrics = protocol.summarize_metrics({"gzsd": per_class})
        if "gzsd_hm_map50" not in metrics:  # there is no seen object, or no unseen one
            return []
        point = TradeOffPoint(
            method=predictor.method_name,
            seen_weight=f"{seen_weight:g}",
            seen_map50=round(metrics["gzsd_seen_map50"], 2),
            unseen_map50=round(metrics["gzsd_unseen_map50"], 2),
        )
        points.append(point)
    return points


def compare_class_neighbors(inference: TestSetInference) -> dict[str, list[float]]:
    """Compare each embedding type's nearest classes with those of the mean test features."""
    arrays = inference.cache.arrays
    objects, proposal_indices = match_proposals(inference.split.test, arrays["boxes"])
    class_means = {}
    for label in np.unique(objects.labels):
        is_class = objects.labels == label
        features = arrays["features"][objects.image_indices[is_class], proposal_indices[is_class]]
        class_means[objects.classes[label]] = features.mean(axis=0, dtype=np.float64)
    if not class_means:
        return {}
    visual_vectors = np.stack(list(class_means.values()))
    common_neighbors = {}
    for embedding_type, vectors in sorted(inference.embeddings.vectors.items()):
        if vectors.ndim == 2:  # a description has a vector for each word
            (class_vectors,) = inference.embeddings.get_vectors(list(class_means), [embedding_type])
            common_neighbors[embedding_type] = count_common_neighbors(class_vectors, visual_vectors)
    return round_metrics(common_neighbors)


@torch.inference_mode()
def project_embedding_spaces(
    inference: TestSetInference, predictors: Sequence[ZeroShotPredictor]
) -> EmbeddingProjections:
    """Project every class, and a sample of unseen objects, in each predictor's spaces."""
    split = inference.split
    unseen_objects = split.test.select_classes(split.unseen)
    objects, proposal_indices = match_proposals(unseen_objects, inference.cache.arrays["boxes"])
    shuffled_indices = np.random.default_rng(0).permutation(objects.box_count)
    sample = np.sort(shuffled_indices[:_MAX_PROJECTED_OBJECTS])
    labels = objects.labels[sample] + len(split.seen)

    def get_class_vectors(predictor: ZeroShotPredictor) -> torch.Tensor:
        return predictor.build_candidates(inference.embeddings, split.test.classes).vectors

    class_points = project_with_tsne(get_class_vectors(predictors[-1]).cpu().numpy())
    panels = {"class vectors": (class_points, labels[:0])}
    if objects.box_count == 0:
        return EmbeddingProjections(split.test.classes, len(split.seen), panels)

    regions = inference.cache.select_proposals(
        objects.image_indices[sample], proposal_indices[sample]
    )
    for predictor in predictors:
        spaces = predictor.method.embed_for_plotting(
            predictor.normalize_regions(regions), get_class_vectors(predictor)
        )
        for space_name, classes_and_regions in spaces.items():
            points = project_with_tsne(torch.cat(classes_and_regions).cpu().numpy())
            panels[f"{predictor.method_name}, {space_name} space"] = (points, labels)
    return EmbeddingProjections(split.test.classes, len(split.seen), panels)
