"""Cosine similarity of NumPy arrays."""

import numpy as np

from zsd.utils.files import Array


def normalize_rows(vectors: Array) -> Array:
    """Scale each row of `vectors` [N, d] to unit L2 norm. A zero row stays zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / norms.clip(min=1e-9))
