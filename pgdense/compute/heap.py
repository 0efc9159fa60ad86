"""A binary min-heap in two arrays, for kernels. Equal keys are ordered by their values."""

from pgdense.compute.kernels import Floats, Ints, inline


@inline
def heapify(keys: Floats, values: Ints, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        sift_down(keys, values, size, node, keys[node], values[node])


@inline
def push(keys: Floats, values: Ints, size: int, key: float, value: int) -> None:
    """Add an entry to a heap of `size` entries."""
    node = size
    while node and not _precedes(keys[(node - 1) >> 1], values[(node - 1) >> 1], key, value):
        parent = (node - 1) >> 1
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
def sift_down(keys: Floats, values: Ints, size: int, node: int, key: float, value: int) -> None:
    """Put an entry in the place of a node's."""
    child = 2 * node + 1
    while child < size:
        right = min(child + 1, size - 1)
        child += _precedes(keys[right], values[right], keys[child], values[child])
        if not _precedes(keys[child], values[child], key, value):
            break
        keys[node], values[node] = keys[child], values[child]
        node, child = child, 2 * child + 1
    keys[node], values[node] = key, value


@inline
def _precedes(key: float, value: int, other_key: float, other_value: int) -> bool:
    return (key < other_key) | ((key == other_key) & (value < other_value))
