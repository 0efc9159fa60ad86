"""The exact distance between two feature vectors, which decides whatever the filter lets pass."""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline
from pgdense.compute.pool import chunks
from pgdense.compute.store import Store
from pgdense.neighbours.callback import call_back

# A cosine distance is a whole number of these, so that 0 and 0.5 do not depend on rounding.
COSINE_STEPS = 1e12
_VALUES_AT_ONCE = 2**17


class Vectors(NamedTuple):
    values: Floats  # by row; for the cosine, of length 1
    rows: Ints  # by slot
    attributes: Floats  # by slot: the group, and then the value in each window
    tolerances: Floats  # by which neighbours may differ in each of those
    is_cosine: bool
    predicate: int  # the address of a callback that takes two rows, or 0


def row_chunks(count: int, width: int) -> list[tuple[int, int]]:
    """Cut some rows of a matrix into parts that are small enough to copy."""
    return chunks(count, _VALUES_AT_ONCE // max(width, 1) + 1)


def copy_rows(vectors: Floats, rows: Ints, store: Store, as_directions: bool) -> Floats:
    """Copy some vectors, and perhaps scale each to length 1 unless it is zero or not finite."""
    copies = store.empty(len(rows), vectors.shape[1])
    for start, stop in row_chunks(*copies.shape):
        some = vectors[rows[start:stop]]
        if as_directions:
            # The first division rules out overflow, and gives exact multiples the same bits.
            largest = np.abs(some).max(axis=1, keepdims=True, initial=0)
            usable = (largest > 0) & np.isfinite(largest)
            np.divide(some, largest, out=some, where=usable)
            lengths = np.sqrt(np.square(np.where(usable, some, 1)).sum(axis=1, keepdims=True))
            np.divide(some, lengths, out=some, where=usable)
            some += 0.0  # clears the sign of -0
        copies[start:stop] = some
    return copies


@inline
def distance(vectors: Vectors, a: int, b: int, limit: float) -> float:
    """Return the distance of two slots if it is below the limit and they may be neighbours.

    Otherwise return infinity.
    """
    for column, tolerance in enumerate(vectors.tolerances):
        if abs(vectors.attributes[a, column] - vectors.attributes[b, column]) > tolerance:
            return math.inf
    first, second = min(vectors.rows[a], vectors.rows[b]), max(vectors.rows[a], vectors.rows[b])
    squares = _squares(vectors.values[first], vectors.values[second], 1.0)
    if vectors.is_cosine:  # unlike 1 minus a product, this loses no digits near 0
        found = np.rint(squares / 2 * COSINE_STEPS) / COSINE_STEPS
    elif 2.0**-900 < squares < math.inf:
        found = math.sqrt(squares)
    else:  # the squares have overflowed, or may have vanished
        scale = 2.0**600 if squares < 1 else 2.0**-600
        found = math.sqrt(_squares(vectors.values[first], vectors.values[second], scale)) / scale
    if found < limit and (not vectors.predicate or call_back(vectors.predicate, first, second) > 0):
        return found
    return math.inf


@inline
def _squares(first: Floats, second: Floats, scale: float) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += ((first[axis] - second[axis]) * scale) ** 2
    return total
