"""A binary min-heap in two arrays, for kernels. Equal keys are ordered by their values."""

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline

_ONE = np.uint64(1)  # an unsigned index spares numba's check for a negative one


@inline
def heapify(keys: Floats, values: Ints, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        sift_down(keys, values, size, node, keys[node], values[node])


@inline
def push(keys: Floats, values: Ints, size: int, key: float, value: int) -> None:
    """Add an entry to a heap of `size` entries."""
    node = np.uint64(size)
    while node:
        parent = (node - _ONE) >> _ONE
        if _precedes(keys[parent], values[parent], key, value):
            break
        keys[node], values[node], node = keys[parent], values[parent], parent
    keys[node], values[node] = key, value


@inline
def pop(keys: Floats, values: Ints, size: int) -> int:
    """Move the least of a heap's `size` entries to just past its new end, and return its value."""
    key, value, last = keys[0], values[0], size - 1
    sift_down(keys, values, last, 0, keys[last], values[last])
    keys[last], values[last] = key, value
    return value


@inline
def sift_down(keys: Floats, values: Ints, size: int, start: int, key: float, value: int) -> None:
    """Put an entry in the place of the one at `start`."""
    node, end = np.uint64(start), np.uint64(size)
    while node + node + _ONE < end:
        left = node + node + _ONE
        right = min(left + _ONE, end - _ONE)
        child = left + np.uint64(_precedes(keys[right], values[right], keys[left], values[left]))
        if not _precedes(keys[child], values[child], key, value):
            break
        keys[node], values[node], node = keys[child], values[child], child
    keys[node], values[node] = key, value


@inline
def _precedes(key: float, value: int, other_key: float, other_value: int) -> bool:
    return (key < other_key) | ((key == other_key) & (value < other_value))
