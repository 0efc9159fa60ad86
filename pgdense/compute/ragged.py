"""Entries that belong to owners, kept end to end in flat arrays."""

from typing import Any, TypeVar

import numpy as np

from pgdense.compute.kernels import Ints, kernel

Table = TypeVar("Table", bound=tuple[Any, ...])


def pick(table: Table, chosen: Any) -> Table:
    """The same entries from each array of a named tuple."""
    return type(table)(*(column[chosen] for column in table))


def grouped(owners: Ints, count: int, entries: Ints | None = None) -> tuple[Ints, Ints]:
    """The entries owner by owner, each one's in their order; and where each owner starts."""
    starts = np.bincount(owners + 1, minlength=count + 1).cumsum()
    starts -= starts[0]
    order = np.empty(starts[-1], np.int64)
    _bucket(owners, np.arange(len(owners)) if entries is None else entries, starts.copy(), order)
    return order, starts


def ranges(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The entries of the chosen ranges end to end, and where each now starts."""
    counts = starts[chosen + 1] - starts[chosen]
    firsts = np.concatenate(([0], counts.cumsum()))
    return np.repeat(starts[chosen] - firsts[:-1], counts) + np.arange(firsts[-1]), firsts


def least_of_each(owners: Ints, *merits: Any) -> Ints:
    """For each run of equal owners, the entry with the least merits, compared in turn."""
    entries = np.arange(len(owners))
    for merit in (*merits, entries):
        firsts = np.flatnonzero(np.diff(owners[entries], prepend=-1))
        if len(firsts) < len(entries):
            values = merit[entries]
            least = np.minimum.reduceat(values, firsts)
            entries = entries[values == np.repeat(least, np.diff(firsts, append=len(entries)))]
    return entries


@kernel
def _bucket(owners: Ints, items: Ints, next_free: Ints, order: Ints) -> None:
    """Counting sort: put each item at its owner's next free place. Negative owners are left out."""
    for item in items:
        owner = owners[item]
        if owner >= 0:
            order[next_free[owner]] = item
            next_free[owner] += 1
