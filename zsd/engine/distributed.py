"""The process group that `torchrun` starts. Without it, there is one process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed


@contextmanager
def init_process_group() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def get_world_size() -> int:
    return distributed.get_world_size() if _is_initialized() else 1


def get_rank() -> int:
    return distributed.get_rank() if _is_initialized() else 0


def is_main_process() -> bool:
    """Only the main process writes files."""
    return get_rank() == 0


def reduce_mean(values: Tensor) -> Tensor:
    """Return the mean of `values` over the processes."""
    if get_world_size() > 1:
        distributed.all_reduce(values)
    return values / get_world_size()


def map_across_processes[T](
    compute: Callable[[range], Iterator[T]], start: int, stop: int
) -> Iterator[T]:
    """Shard the indices from the main process's `start` to `stop`, and `compute` each shard.

    The main process gets every result, in order. The others get none, but must exhaust the
    iterator.
    """
    world_size = get_world_size()
    if world_size == 1:
        yield from compute(range(start, stop))
        return
    shared_start = torch.tensor(start)
    distributed.broadcast(shared_start, src=0)
    start = int(shared_start)
    local_results = compute(range(start + get_rank(), stop, world_size))
    for first_index in range(start, stop, world_size):
        gathered: list[Any] | None = [None] * world_size if is_main_process() else None
        distributed.gather_object(next(local_results, None), gathered)
        if gathered is not None:
            yield from gathered[: stop - first_index]
    next(local_results, None)  # runs the generator's cleanup


def _is_initialized() -> bool:
    return distributed.is_available() and distributed.is_initialized()
