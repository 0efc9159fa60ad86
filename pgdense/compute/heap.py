"""A binary min-heap in two arrays, for kernels. Equal keys are ordered by their values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Floats, Ints, inline

_ONE = np.uint64(1)  # an unsigned index spares numba's check for a negative one
_ITEM = 2**32 - 1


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
def add_nearest(
    keys: Floats, weights: Ints, size: int, missing: int, distance: float, weight: int
) -> tuple[int, int]:
    """Add a neighbour, and drop the farthest that are not needed to make up a weight.

    The keys are negated distances. It returns the new size, and the weight that is now `missing`.
    """
    missing -= weight
    if size and missing + weights[0] <= 0 and distance <= -keys[0]:
        missing += weights[0]
        sift_down(keys, weights, size, 0, -distance, weight)
    else:
        push(keys, weights, size, -distance, weight)
        size += 1
    while missing + weights[0] <= 0:
        missing, size = missing + pop(keys, weights, size), size - 1
    return size, missing


class KeyedHeap(NamedTuple):
    """This heap holds each of some items at most once, and can lower an item's key."""

    keys: Floats
    values: Ints  # a rank that settles ties, and in the low 32 bits the item
    nodes: NDArray[np.int32]  # by item, and negative for one that is not in the heap


@inline
def lower_key(heap: KeyedHeap, size: int, key: float, rank: int, item: int) -> int:
    """Add an item, or move it forward if this is less than it had. Return the heap's size."""
    node, value = heap.nodes[np.uint64(item)], rank << 32 | item
    if node < 0:
        node, size = size, size + 1
    elif not _precedes(key, value, heap.keys[node], heap.values[node]):
        return size
    _rise(heap, np.uint64(node), key, value)
    return size


@inline
def pop_item(heap: KeyedHeap, size: int) -> int:
    """Take the least of a heap's `size` items out, and return it."""
    keys, values, nodes = heap
    item, node, last = values[0] & _ITEM, np.uint64(0), np.uint64(size - 1)
    # The last entry belongs near the bottom, so the gap goes all the way down before it is filled.
    while node + node + _ONE < last:
        left = node + node + _ONE
        right = min(left + _ONE, last - _ONE)
        child = left + np.uint64(_precedes(keys[right], values[right], keys[left], values[left]))
        _place(heap, node, keys[child], values[child])
        node = child
    _rise(heap, node, keys[last], values[last])
    nodes[item] = -1
    return item


@inline
def _rise(heap: KeyedHeap, node: np.uint64, key: float, value: int) -> None:
    while node:
        parent = (node - _ONE) >> _ONE
        if not _precedes(key, value, heap.keys[parent], heap.values[parent]):
            break
        _place(heap, node, heap.keys[parent], heap.values[parent])
        node = parent
    _place(heap, node, key, value)


@inline
def _place(heap: KeyedHeap, node: np.uint64, key: float, value: int) -> None:
    heap.keys[node], heap.values[node], heap.nodes[np.uint64(value & _ITEM)] = key, value, node


@inline
def _precedes(key: float, value: int, other_key: float, other_value: int) -> bool:
    return (key < other_key) | ((key == other_key) & (value < other_value))
