"""A ragged array keeps its runs end to end: run k is entries[starts[k]:starts[k + 1]]."""

from typing import Any, TypeVar

import numpy as np

from pgdense.compute.kernels import Ints, kernel

Table = TypeVar("Table", bound=tuple[Any, ...])


def pick(table: Table, chosen: Any) -> Table:
    """Return the same entries from each array of a named tuple."""
    return type(table)(*(column[chosen] for column in table))


def starts_of(counts: Ints) -> Ints:
    """Return where runs of these lengths start when they stand end to end, and then the total."""
    return np.append(0, counts.cumsum())


def owners_of(starts: Ints, entries: Ints) -> Ints:
    """Return the run that holds each of the entries."""
    return np.searchsorted(starts, entries, "right") - 1


def grouped(owners: Ints, count: int, entries: Ints | None = None) -> tuple[Ints, Ints]:
    """Return the entries in a stable sort by owner, and where each owner starts."""
    starts = np.bincount(owners + 1, minlength=count + 1).cumsum()
    starts -= starts[0]
    order = np.empty(starts[-1], np.int64)
    _bucket(owners, np.arange(len(owners)) if entries is None else entries, starts.copy(), order)
    return order, starts


def ranges(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Return the entries of the chosen runs end to end, and where each run now starts."""
    counts = starts[chosen + 1] - starts[chosen]
    firsts = starts_of(counts)
    return np.repeat(starts[chosen] - firsts[:-1], counts) + np.arange(firsts[-1]), firsts


def least_of_each(owners: Ints, *keys: Any) -> Ints:
    """Return the entry with the least keys, compared in turn, from each run of equal owners."""
    entries = np.arange(len(owners))
    for key in (*keys, entries):
        firsts = np.flatnonzero(np.diff(owners[entries], prepend=-1))
        if len(firsts) < len(entries):
            values = key[entries]
            least = np.minimum.reduceat(values, firsts)
            entries = entries[values == np.repeat(least, np.diff(firsts, append=len(entries)))]
    return entries


@kernel
def _bucket(owners: Ints, items: Ints, next_free: Ints, order: Ints) -> None:
    """Place the items by counting sort. Those with a negative owner are left out."""
    for item in items:
        owner = owners[item]
        if owner >= 0:
            order[next_free[owner]] = item
            next_free[owner] += 1
