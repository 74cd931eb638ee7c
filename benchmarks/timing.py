"""The result row of a timed job, and the timers that every job uses."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

_MAX_REPEATED_SECONDS = 5.0


@dataclass(frozen=True)
class Timing:
    """A row of a job's CSV file. `job` and `peer` are labels."""

    job: str
    ours_seconds: float
    peer: str = ""
    peer_seconds: float | None = None

    def to_row(self) -> dict[str, object]:
        """Return the CSV columns. `ratio` is the speedup over the peer, if there is one."""
        peer_seconds = None
        ratio = None
        if self.peer_seconds is not None:
            peer_seconds = _round_significant_digits(self.peer_seconds)
            ratio = _round_significant_digits(self.peer_seconds / self.ours_seconds)
        return {
            "job": self.job,
            "ours_seconds": _round_significant_digits(self.ours_seconds),
            "peer": self.peer,
            "peer_seconds": peer_seconds,
            "ratio": ratio,
        }


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    """Call `function` once, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function` once, and return the elapsed seconds."""
    seconds, _ = time_call(function)
    return seconds


def time_repeated_calls[T](function: Callable[[], T]) -> tuple[float, T]:
    """Return the median seconds of three calls to `function`, and the first call's result.

    A first call that takes more than five seconds is not repeated.
    """
    seconds, result = time_call(function)
    if seconds > _MAX_REPEATED_SECONDS:
        return seconds, result
    return median([seconds, measure_seconds(function), measure_seconds(function)]), result


def run_python(
    *arguments: object,
    working_directory: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> str:
    """Run the current interpreter with `arguments` in a new process, and return its stdout."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=working_directory, env=environment, text=True)


def _round_significant_digits(value: float) -> float:
    return float(f"{value:.3g}")
