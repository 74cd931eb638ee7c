"""Builders of the inputs of a method, for tests that use no predictor."""

from dataclasses import replace

import torch

from zsd.methods.shared.method import CandidateClasses, Regions

BOX = [0.0, 0.0, 0.5, 0.5]


def create_regions(features, **fields):
    """Return a region at `BOX` of one image for each row of `features`, with `fields` replaced."""
    features = torch.as_tensor(features, dtype=torch.float32)
    region_count, feature_dim = features.shape
    boxes = torch.tensor([BOX] * region_count)
    regions = Regions(
        features=features,
        boxes=boxes,
        objectness=torch.ones(region_count),
        image=torch.zeros(region_count, dtype=torch.long),
        context=torch.ones(1, 1, 1, feature_dim),
        dense_predictions=torch.zeros(1, 2, 2, 5),
        targets=boxes,
    )
    return replace(regions, **fields)


def bind_classes(method, class_vectors, seen_indices=None):
    """Bind `method` to `class_vectors`. They are all unseen unless `seen_indices` is given."""
    seen_indices = torch.tensor(seen_indices or [-1] * len(class_vectors))
    candidates = CandidateClasses(
        vectors=class_vectors,
        seen_indices=seen_indices,
        has_seen_class=bool((seen_indices >= 0).any()),
        precomputed=method.precompute_classes(class_vectors, seen_indices),
    )
    return method.bind(candidates, method.config.calibration)


def compute_scores(method, regions, class_vectors, seen_indices=None):
    return bind_classes(method, class_vectors, seen_indices).score(regions, class_vectors)
