"""Multi-step neighbour search (Brecheisen, Kriegel and Pfeifle, ICDM 2004).

A filter lists each row's candidates, with no false drops. Candidates are then taken in the order
of their lower bounds, and an exact distance is computed only when an answer depends on it. Lists
come a batch at a time and are never all kept, so memory is linear in the rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.neighbours.metrics import Metric, Workspace, exact_distance, lower_bound

UNKNOWN = np.iinfo(np.int64).max


class Lists(NamedTuple):
    """The candidates of rows[k] are others[starts[k]:starts[k + 1]], each with a lower bound."""

    rows: Ints
    starts: Ints
    others: Ints
    bounds: Floats

    def owners(self) -> Ints:
        """The row to which each candidate belongs."""
        return np.repeat(self.rows, np.diff(self.starts))


class Filter(Protocol):
    def __call__(self, rows: Ints, consume: Callable[[Lists], None]) -> None:
        """Hand `consume`, from any thread, the candidates of these rows.

        For a bound it gives the squared gap between the two rows' boxes, or 0.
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
def bound_candidates(search: Search, lists: Lists) -> int:
    """Set the bounds, and drop the candidates that they rule out. Returns how many remain."""
    kept, first = 0, lists.starts[0]
    for index, row in enumerate(lists.rows):
        last = lists.starts[index + 1]
        lists.starts[index] = kept
        for entry in range(first, last):
            other = lists.others[entry]
            if other != row and search.groups[other] == search.groups[row]:
                bound = lower_bound(search.metric, row, other, lists.bounds[entry])
                lists.others[kept], lists.bounds[kept] = other, bound
                kept += bound <= search.eps
        first = last
    lists.starts[len(lists.rows)] = kept
    return kept


@inline
def _slot(search: Search, a: int, b: int) -> tuple[int, int]:
    """A pair's place in the cache, and its entry less the verdict in the lowest bit."""
    pair = min(a, b) * len(search.groups) + max(a, b)
    return (pair * 0x2545F4914F6CDD1D >> 32) & (len(search.verdicts) - 1), 2 * pair


@inline
def is_known_neighbour(search: Search, a: int, b: int) -> bool:
    slot, entry = _slot(search, a, b)
    return search.verdicts[slot] == entry + 1


@inline
def is_neighbour(search: Search, a: int, b: int, space: Workspace) -> bool:
    # An entry is one word, so threads can share the cache without a lock.
    slot, entry = _slot(search, a, b)
    cached = search.verdicts[slot]
    if cached & ~1 == entry:
        return cached != entry
    verdict = exact_distance(search.metric, a, b, search.eps, search.eps, space) <= search.eps
    search.verdicts[slot] = entry + verdict
    return verdict


@inline
def order_lazily(lists: Lists, start: int, stop: int) -> None:
    """Make a stretch of candidates a heap, as most searches end after the first few."""
    for node in range((stop - start) // 2 - 1, -1, -1):
        _sift(lists, start, stop - start, node)


@inline
def pop_nearest(lists: Lists, start: int, stop: int) -> int:
    """Move the heap's lowest bound to its end, and return that candidate. The heap shrinks by 1."""
    swap(lists, start, stop - 1)
    _sift(lists, start, stop - 1 - start, 0)
    return lists.others[stop - 1]


@inline
def _sift(lists: Lists, start: int, size: int, node: int) -> None:
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += child + 1 < size and _precedes(lists, start + child + 1, start + child)
        if not _precedes(lists, start + child, start + node):
            break
        swap(lists, start + node, start + child)
        node = child


@inline
def _precedes(lists: Lists, first: int, second: int) -> bool:
    if lists.bounds[first] == lists.bounds[second]:
        return lists.others[first] < lists.others[second]
    return lists.bounds[first] < lists.bounds[second]


@inline
def swap(lists: Lists, first: int, second: int) -> None:
    lists.others[first], lists.others[second] = lists.others[second], lists.others[first]
    lists.bounds[first], lists.bounds[second] = lists.bounds[second], lists.bounds[first]


@kernel
def nearest_neighbours(
    search: Search,
    row: int,
    lists: Lists,
    start: int,
    stop: int,
    nearest: Ints,
    distances: Floats,
    space: Workspace,
) -> None:
    """Fill `nearest` with the closest neighbours among a stretch of candidates; -1 pads it.

    Ties go to the lowest row. The walk ends as soon as the next bound is beyond the last place,
    which is the fewest exact distances that can settle it (Seidl and Kriegel, SIGMOD 1998).
    """
    for place in range(len(nearest)):
        nearest[place], distances[place] = -1, math.inf
    order_lazily(lists, start, stop)
    while stop > start and lists.bounds[start] <= min(distances[-1], search.eps):
        other, limit = pop_nearest(lists, start, stop), min(distances[-1], search.eps)
        stop -= 1
        distance = exact_distance(search.metric, row, other, 0.0, limit, space)
        place = len(nearest)
        while (
            distance <= limit
            and place
            and (distance, other) < (distances[place - 1], nearest[place - 1])
        ):
            place -= 1
            if place + 1 < len(nearest):
                nearest[place + 1], distances[place + 1] = nearest[place], distances[place]
            nearest[place], distances[place] = other, distance
