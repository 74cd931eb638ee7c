"""The `scale` job: time and memory at ten times the images and classes. It requires Linux."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.process_usage import BYTES_PER_MB, measure_process
from benchmarks.synthetic_cache import write_synthetic_cache
from benchmarks.synthetic_data import write_coco_annotations, write_coco_results

_MEMORY_LIMIT_MB = 2048
_LVIS_CLASS_COUNT = 1203
_METHODS = ("ms_zero", "zenith")


@dataclass(frozen=True)
class DatasetSize:
    image_count: int
    class_count: int


_EVALUATION_SIZES = (
    DatasetSize(5000, 120),
    DatasetSize(50_000, 120),
    DatasetSize(5000, _LVIS_CLASS_COUNT),
)
_CACHE_SIZES = (DatasetSize(400, 120), DatasetSize(4000, 120), DatasetSize(400, _LVIS_CLASS_COUNT))
_OVERSIZED_CACHE_SIZE = DatasetSize(40_000, 120)  # exceeds `_MEMORY_LIMIT_MB`


def measure_scale(temporary_directory: Path) -> Iterator[dict[str, object]]:
    """Yield the rows of scale.csv."""
    yield from _measure_evaluation(temporary_directory)
    yield from _measure_methods(temporary_directory)
    yield _measure_training_within_limit(temporary_directory)


def _measure_evaluation(directory: Path) -> Iterator[dict[str, object]]:
    annotations_path = directory / "annotations.json"
    results_path = directory / "results.json"
    for size in _EVALUATION_SIZES:
        write_coco_annotations(annotations_path, size.image_count, size.class_count)
        write_coco_results(results_path, size.image_count, size.class_count)
        usage = measure_process("zsd", "evaluate", annotations_path, results_path)
        yield _build_row("zsd evaluate", size, results_path.stat().st_size, usage)


def _measure_methods(directory: Path) -> Iterator[dict[str, object]]:
    for size in _CACHE_SIZES:
        cache_bytes = write_synthetic_cache(directory, size.image_count, size.class_count)
        for method in _METHODS:
            for phase in ("train", "predict", "evaluate"):
                usage = measure_process("benchmarks.synthetic_cache", phase, method, directory)
                yield _build_row(f"{phase} {method}", size, cache_bytes, usage)


def _measure_training_within_limit(directory: Path) -> dict[str, object]:
    size = _OVERSIZED_CACHE_SIZE
    cache_bytes = write_synthetic_cache(directory, size.image_count, size.class_count)
    limit_bytes = _MEMORY_LIMIT_MB * BYTES_PER_MB
    usage = measure_process(
        "benchmarks.synthetic_cache", "train", "zenith", directory, limit_bytes=limit_bytes
    )
    return _build_row(f"train zenith within {_MEMORY_LIMIT_MB} MB", size, cache_bytes, usage)


def _build_row(
    job: str, size: DatasetSize, input_bytes: int, usage: dict[str, float]
) -> dict[str, object]:
    return {
        "job": job,
        "images": size.image_count,
        "classes": size.class_count,
        "input_mb": input_bytes // BYTES_PER_MB,
        **usage,
    }
