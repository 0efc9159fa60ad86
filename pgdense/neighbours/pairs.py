"""The forms in which searches take their questions and give their answers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints


class Batch(NamedTuple):
    """The neighbours of rows[k] are indices[starts[k]:starts[k + 1]], as in a CSR matrix."""

    rows: Ints
    starts: Ints
    indices: Ints
    distances: Floats

    @classmethod
    def from_pairs(cls, rows: Ints, positions: Ints, indices: Ints, distances: Floats) -> Self:
        """Make a batch of pairs in any order. `positions` says whose each is, among `rows`."""
        order = np.argsort(positions, kind="stable")
        starts = np.searchsorted(positions[order], np.arange(len(rows) + 1))
        return cls(rows, starts, indices[order], distances[order])

    def owners(self) -> Ints:
        """Return the row to which each entry belongs."""
        return np.repeat(self.rows, np.diff(self.starts))

    def head(self, count: int) -> "Batch":
        starts, end = self.starts[: count + 1], self.starts[count]
        return Batch(self.rows[:count], starts, self.indices[:end], self.distances[:end])

    def where(self, keep: Flags) -> "Batch":
        starts = np.append(0, keep.cumsum())[self.starts]
        return Batch(self.rows, starts, self.indices[keep], self.distances[keep])


def empty_batch(rows: Ints, room: int) -> Batch:
    """Make room for a kernel to fill. What is never written takes no memory."""
    return Batch(rows, np.empty(len(rows) + 1, np.int64), np.empty(room, np.int64), np.empty(room))


class DbscanRule(NamedTuple):
    weights: Floats | None
    min_points: float
    is_core: Flags | None  # if it is given, it replaces the core test
    borders: bool


class Links(NamedTuple):
    """These are the edges of a forest."""

    firsts: Ints
    seconds: Ints
    levels: Floats


class Ordering(NamedTuple):
    """This is OPTICS's answer for each row. What is undefined is infinite, or NONE."""

    position: Ints  # from 0
    reachability: Floats
    core_distance: Floats
    predecessor: Ints


class Unassigned(NamedTuple):
    """A kernel that grows clusters one at a time finds the rows that are still free through this.

    `search(state, row, batch)` lists a row's free neighbours in the batch and returns their
    number, and `remove(state, row)` ends a row's being free.
    """

    state: Any
    search: Callable[[Any, int, Batch], int]
    remove: Callable[[Any, int], None]
    batch: Batch
    multiplicity: Floats  # as in `Neighbours`
