"""The `comparison` job: `zsd compare` on the committed records. No other tool reads them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Timing, run_python, time_repeated_calls

_DATASETS = ("shapes", "voc07_val")


def time_comparison(temporary_directory: Path) -> Iterator[Timing]:
    """Time the whole process, on a small and on a large leaderboard."""
    for dataset in _DATASETS:
        arguments = ("-m", "zsd", "compare", "zenith", "ms_zero", "--dataset", dataset)
        seconds, _ = time_repeated_calls(partial(run_python, *arguments))
        yield Timing(f"compare two rows of {dataset} (command line)", seconds)
