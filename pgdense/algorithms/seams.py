"""Joins the components that were found block by block.

Each block is clustered with a halo wide enough to settle the rows that it owns. A halo row may
miss some of its neighbours, but never gains one. So one that is a core within the block is a true
core, and its component there is the same cluster as its component in the block that owns it.
"""

from typing import NamedTuple

import numpy as np

from pgdense.algorithms.labels import NONE, Components, renamed, tally
from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.ragged import pick
from pgdense.compute.union_find import flatten, unite_pairs


class HaloCores(NamedTuple):
    keys: Ints
    components: Ints


def cut_off_halo(found: Components, keys: Ints, owned: Flags) -> tuple[Components, HaloCores]:
    """Components are renumbered by their lowest key, so that a second try gives the same."""
    sizes, first_rows = tally(found)
    present = np.flatnonzero(sizes)
    names = np.full(found.limit, NONE)
    names[present[np.argsort(first_rows[present])]] = np.arange(len(present))
    found, links = renamed(found, names, len(present)), found.core & ~owned
    halo, ties = HaloCores(keys[links], found.component[links]), found.ties
    if ties is not None:
        ties = pick(ties, owned[ties.rows])
        ties = ties._replace(rows=(np.cumsum(owned) - 1)[ties.rows])
    columns = {name: column[owned] for name, column in found.columns.items()}
    own = {"component": found.component[owned], "core": found.core[owned]}
    return found._replace(**own, columns=columns, ties=ties), halo  # type: ignore[arg-type]


def components_at(found: Components, own_keys: Ints, keys: Ints) -> Ints:
    """NONE for a key that is not among the sorted `own_keys`."""
    if not len(own_keys):
        return np.full(len(keys), NONE)
    rows = np.searchsorted(own_keys[:-1], keys)
    return np.where(own_keys[rows] == keys, found.component[rows], NONE)


def join(count: int, links: list[tuple[Ints, Ints]]) -> Ints:
    """For each of `count` components, the lowest that the links connect it with."""
    roots = np.arange(count)
    for firsts, seconds in links:
        unite_pairs(roots, firsts, seconds)
    flatten(roots)
    return roots
