"""Perceptual hashes of images, and the search for hashes at a small Hamming distance."""

import hashlib

import numpy as np
from PIL import Image

from zsd.utils.files import Array

THUMBNAIL_SIZE = 32  # the input size of pHash

# pHash compares DCT coefficients with their median. Most coefficients of a flat or symmetric image
# are 0, so compression noise would decide its bits. Blending in a fixed pattern stabilizes them.
_DITHER_PATTERN = Image.frombytes(
    "L", (THUMBNAIL_SIZE, THUMBNAIL_SIZE), hashlib.shake_128(b"").digest(THUMBNAIL_SIZE**2)
)
_DITHER_WEIGHT = 0.125

_HASH_BITS = 64
_CHUNK_BITS = 16
# At this distance, at least one of the 4 chunks of two hashes differs in at most 1 bit.
_MAX_HAMMING_DISTANCE = 7


def compute_perceptual_hash(thumbnail: Image.Image) -> str:
    """Return the 64-bit pHash of `thumbnail`, a square of `THUMBNAIL_SIZE`, in hexadecimal."""
    import imagehash  # only the download stage needs it

    dithered = Image.blend(thumbnail.convert("L"), _DITHER_PATTERN, _DITHER_WEIGHT)
    return str(imagehash.phash(dithered))


def find_near_hashes(query_hashes: list[str], reference_hashes: list[str]) -> Array:
    """Return [N] a mask of the `query_hashes` that are near any of `reference_hashes`.

    This is multi-index hashing: only hashes with a nearly equal chunk are compared.
    """
    queries, query_indices = np.unique(_parse_hashes(query_hashes), return_inverse=True)
    references = np.unique(_parse_hashes(reference_hashes))
    has_match = np.zeros(len(queries), dtype=bool)
    for shift in range(0, _HASH_BITS, _CHUNK_BITS):
        reference_chunks = _extract_chunks(references, shift)
        sorted_references = references[np.argsort(reference_chunks)]
        bucket_sizes = np.bincount(reference_chunks, minlength=1 << _CHUNK_BITS)
        bucket_offsets = np.concatenate([[0], np.cumsum(bucket_sizes)])
        for flipped_bit in (0, *(1 << bit for bit in range(_CHUNK_BITS))):
            buckets = _extract_chunks(queries, shift) ^ flipped_bit
            positions = bucket_offsets[buckets]
            ends = bucket_offsets[buckets + 1]
            pending = np.flatnonzero(~has_match & (positions < ends))
            while pending.size > 0:  # each iteration compares one entry of each query's bucket
                differing_bits = queries[pending] ^ sorted_references[positions[pending]]
                has_match[pending] = np.bitwise_count(differing_bits) <= _MAX_HAMMING_DISTANCE
                positions[pending] += 1
                pending = pending[~has_match[pending] & (positions[pending] < ends[pending])]
    return has_match[query_indices]


def _parse_hashes(hashes: list[str]) -> Array:
    return np.array([int(text, 16) for text in hashes], dtype=np.uint64)


def _extract_chunks(hashes: Array, shift: int) -> Array:
    return ((hashes >> shift) % (1 << _CHUNK_BITS)).astype(np.int64)
