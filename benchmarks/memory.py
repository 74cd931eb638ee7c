"""The `memory` job: training, evaluation and reporting at the size of full COCO, within 8 GB."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.process_usage import BYTES_PER_MB, measure_process
from benchmarks.synthetic_cache import write_synthetic_cache

_MEMORY_LIMIT_BYTES = 8 * 10**9
_METHOD = "ms_zero"
_CLASS_COUNT = 80
# The image counts of the 65/15 split, and the phases that read each set.
_PHASES_BY_IMAGE_COUNT = {62_300: ["train"], 40_504: ["predict", "evaluate", "report"]}


def measure_memory(temporary_directory: Path) -> Iterator[dict[str, object]]:
    """Yield the rows of memory.csv. A phase that exceeds the limit raises an error."""
    for image_count, phases in _PHASES_BY_IMAGE_COUNT.items():
        cache_bytes = write_synthetic_cache(temporary_directory, image_count, _CLASS_COUNT)
        for phase in phases:
            arguments = ("benchmarks.synthetic_cache", phase, _METHOD, temporary_directory)
            usage = measure_process(*arguments, limit_bytes=_MEMORY_LIMIT_BYTES)
            yield {
                "job": f"{phase} {_METHOD}",
                "images": image_count,
                "input_mb": cache_bytes // BYTES_PER_MB,
                "peak_mb": usage["peak_mb"],
            }
