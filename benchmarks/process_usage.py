"""The time and the peak memory of a Python process. It requires Linux."""

import resource
import subprocess
import sys
import time
from functools import partial

import psutil

BYTES_PER_MB = 1 << 20
_POLL_INTERVAL_SECONDS = 0.01


def measure_process(
    module: str, *arguments: object, limit_bytes: int = resource.RLIM_INFINITY
) -> dict[str, float]:
    """Run `module` with `arguments`, and return its "seconds" and "peak_mb".

    The peak and `limit_bytes` exclude memory-mapped files, whose pages the kernel can evict.
    """
    command = [sys.executable, "-m", module, *map(str, arguments)]
    set_limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    peak_bytes = 0
    start_time = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=set_limit)
    while process.poll() is None:
        memory = process.memory_info()
        peak_bytes = max(peak_bytes, memory.rss - memory.shared)
        time.sleep(_POLL_INTERVAL_SECONDS)
    seconds = time.perf_counter() - start_time
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": round(seconds, 1), "peak_mb": peak_bytes // BYTES_PER_MB}
