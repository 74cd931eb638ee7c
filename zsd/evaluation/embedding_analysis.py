"""The geometry of classes and objects in the semantic and the visual embedding space."""

from dataclasses import dataclass

import numpy as np

from zsd.embeddings.similarity import normalize_rows
from zsd.utils.files import Array

NEIGHBOR_COUNT = 5
_MAX_POINTS_FOR_EXACT_TSNE = 400  # exact t-SNE takes quadratic time


@dataclass(frozen=True)
class EmbeddingProjections:
    """Two-dimensional projections of C classes and, in each panel, of M unseen objects."""

    classes: list[str]  # [C] the seen classes first
    seen_class_count: int
    # By title: the points [C + M, 2], classes first, and the objects' labels [M] into `classes`.
    panels: dict[str, tuple[Array, Array]]


def count_common_neighbors(semantic: Array, visual: Array) -> list[float]:
    """Return the percentage of classes that have 0, 1, ... `NEIGHBOR_COUNT` common neighbors.

    A common neighbor is among a class's nearest both in `semantic` [C, S] and in `visual` [C, V].
    """
    neighbor_pairs = zip(_find_neighbors(semantic), _find_neighbors(visual), strict=True)
    common_counts = [
        len(set(semantic_neighbors) & set(visual_neighbors))
        for semantic_neighbors, visual_neighbors in neighbor_pairs
    ]
    histogram = np.bincount(common_counts, minlength=NEIGHBOR_COUNT + 1)
    return (100 * histogram / len(common_counts)).tolist()


def project_with_tsne(points: Array) -> Array:
    """Return [N, 2] the t-SNE projection of the L2-normalized `points` [N, F]."""
    # Deferred: scikit-learn is slow to import.
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    tsne = TSNE(
        perplexity=min(30, (len(points) - 1) / 3),
        max_iter=500,
        init="random",
        method="exact" if len(points) <= _MAX_POINTS_FOR_EXACT_TSNE else "barnes_hut",
        random_state=0,
    )
    with threadpool_limits(1):  # the result is deterministic only on one thread
        return np.asarray(tsne.fit_transform(normalize_rows(points)), dtype=float)


def _find_neighbors(points: Array) -> Array:
    """Return the indices of each point's nearest others, by cosine similarity after centering."""
    unit_vectors = normalize_rows(points - points.mean(axis=0))
    similarity = unit_vectors @ unit_vectors.T
    np.fill_diagonal(similarity, np.inf)  # each point sorts first in its own row, and is skipped
    return np.argsort(-similarity, axis=1, kind="stable")[:, 1 : NEIGHBOR_COUNT + 1]
