"""Multi-step neighbour search (Brecheisen, Kriegel and Pfeifle, ICDM 2004).

A filter batch each row's candidates, with no false drops. Candidates are then taken in the order
of their lower bounds, and an exact distance is computed only when an answer depends on it. They
come a batch at a time and are never all kept, so memory is linear in the rows.

Here a row is known by its number among all the objects, those that take no part included.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from pgdense.compute.heap import heapify, pop
from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.neighbours.metrics import Metric, Workspace, exact_distance, lower_bound
from pgdense.neighbours.pairs import Batch

UNKNOWN = np.iinfo(np.int64).max


class Filter(Protocol):
    def __call__(self, rows: Ints, consume: Callable[[Batch], None]) -> None:
        """Hand `consume`, from any thread, the candidates of these objects.

        For a distance it gives the squared gap between the two objects' boxes, or 0.
        """


class Search(NamedTuple):
    metric: Metric
    eps: float
    groups: Ints  # a code for each row; negative for a row that takes no part
    originals: Ints  # the row that stands for each: itself, or else it takes no part
    verdicts: Ints  # a fixed-size cache of pairs, so that most are measured once, not from each end
    # For a row that is known to be a core, the lowest row that it is known to be connected to. A
    # filter need give it only the rows whose entry is lower, since the others will list it.
    known: Ints


def new_search(metric: Metric, eps: float, groups: Ints, originals: Ints | None = None) -> Search:
    own, slots = np.arange(len(groups)), 1 << min(max((32 * len(groups)).bit_length(), 16), 22)
    originals = own if originals is None else originals
    groups, known = np.where(originals == own, groups, -1), np.full(len(groups), UNKNOWN)
    return Search(metric, eps, groups, originals, np.zeros(slots, np.int64), known)


@kernel
def bound_candidates(search: Search, batch: Batch) -> int:
    """Set the bounds, and drop the candidates that they rule out. Return how many remain."""
    kept, first = 0, batch.starts[0]
    for index, row in enumerate(batch.rows):
        last = batch.starts[index + 1]
        batch.starts[index] = kept
        for entry in range(first, last):
            other = batch.indices[entry]
            if other != row and search.groups[other] == search.groups[row]:
                bound = lower_bound(search.metric, row, other, batch.distances[entry])
                batch.indices[kept], batch.distances[kept] = other, bound
                kept += bound <= search.eps
        first = last
    batch.starts[len(batch.rows)] = kept
    return kept


@inline
def _slot(search: Search, a: int, b: int) -> tuple[int, int]:
    """Return a pair's slot in the cache, and its entry less the verdict in the lowest bit."""
    pair = min(a, b) * len(search.groups) + max(a, b)
    return (pair * 0x2545F4914F6CDD1D >> 32) & (len(search.verdicts) - 1), 2 * pair


@inline
def is_known_neighbour(search: Search, a: int, b: int) -> bool:
    slot, entry = _slot(search, a, b)
    return search.verdicts[slot] == entry + 1


@inline
def is_neighbour(search: Search, a: int, b: int, workspace: Workspace) -> bool:
    # An entry is one word, so threads can share the cache without a lock.
    slot, entry = _slot(search, a, b)
    cached = search.verdicts[slot]
    if cached & ~1 == entry:
        return cached != entry
    verdict = exact_distance(search.metric, a, b, search.eps, search.eps, workspace) <= search.eps
    search.verdicts[slot] = entry + verdict
    return verdict


@inline
def swap(batch: Batch, first: int, second: int) -> None:
    batch.indices[first], batch.indices[second] = batch.indices[second], batch.indices[first]
    batch.distances[first], batch.distances[second] = (
        batch.distances[second],
        batch.distances[first],
    )


@inline
def nearest_neighbour(
    search: Search, row: int, bounds: Floats, candidates: Ints, workspace: Workspace
) -> int:
    """Return the nearest neighbour among some candidates, or NONE. Ties go to the lowest row.

    The search ends as soon as the next bound is beyond the best distance, which takes the fewest
    exact distances that can settle it (Seidl and Kriegel, SIGMOD 1998).
    """
    nearest, least, left = NONE, search.eps, len(candidates)
    heapify(bounds, candidates, left)
    while left and bounds[0] <= least:
        other, left = pop(bounds, candidates, left), left - 1
        distance = exact_distance(search.metric, row, other, 0.0, least, workspace)
        if distance < least or (distance == least and (nearest == NONE or other < nearest)):
            nearest, least = other, distance
    return nearest


@kernel
def measure_candidates(
    search: Search, firsts: Ints, seconds: Ints, distances: Floats, workspace: Workspace
) -> None:
    """Measure pairs of objects. A distance above eps need not be exact."""
    for pair in range(len(firsts)):
        a, b = firsts[pair], seconds[pair]
        if a != b:
            distances[pair] = exact_distance(search.metric, a, b, 0.0, search.eps, workspace)
