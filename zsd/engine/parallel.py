"""Running inference on several CPU cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

_PREFETCH_FACTOR = 2  # pending items per thread


def map_on_cores[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` in order, in inference mode, with one item on each core.

    No core waits for another, and the results do not depend on the number of cores.
    """

    def run_inference(item: T) -> R:
        with torch.inference_mode():
            return function(item)

    core_count = torch.get_num_threads()
    torch.set_num_threads(1)
    executor = ThreadPoolExecutor(core_count)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(run_inference, item))
            if len(pending) > _PREFETCH_FACTOR * core_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)
