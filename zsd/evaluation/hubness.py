"""Hubness: classes that are the nearest neighbor of more objects than belong to them."""

import numpy as np

from zsd.evaluation.bootstrap import sample_image_weights
from zsd.structures.annotations import Annotations
from zsd.utils.files import Array


def compute_hubness(objects: Annotations, nearest_classes: Array) -> tuple[float, Array]:
    """Return the hubness and its bootstrap samples [R].

    `nearest_classes` [B] is the predicted label of each of `objects`; its class counts are H_1 of
    Gupta et al. Hubness is the sum over classes of the predictions in excess of the class's object
    count, as a percentage of all objects.
    """
    image_count = objects.image_count
    excess_per_image = np.zeros((image_count, len(objects.classes)))
    np.add.at(excess_per_image, (objects.image_indices, nearest_classes), 1)
    np.add.at(excess_per_image, (objects.image_indices, objects.labels), -1)

    # Column 0 is the test set itself, and the other columns are its resamples.
    image_weights = np.column_stack([np.ones(image_count), sample_image_weights(image_count)])
    excess_counts = (excess_per_image.T @ image_weights).clip(min=0).sum(axis=0)
    object_counts = image_weights[objects.image_indices].sum(axis=0)
    percentages = 100 * excess_counts / object_counts.clip(min=1)
    return float(percentages[0]), percentages[1:]
