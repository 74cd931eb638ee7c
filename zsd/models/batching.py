"""Batching items that differ in shape."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence


def group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the indices of each distinct key, in the order of first occurrence."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())


def map_in_groups[T, R](
    function: Callable[[list[T]], Iterable[R]], items: Sequence[T], get_key: Callable[[T], Hashable]
) -> list[R]:
    """Call `function` on each group of `items` with one key. Return the results in input order."""
    results: dict[int, R] = {}
    for indices in group_indices(map(get_key, items)):
        results.update(zip(indices, function([items[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(items))]
