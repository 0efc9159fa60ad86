"""Joins the components that were found block by block.

Each block is clustered with a halo wide enough to settle the rows that it owns. A halo row may
miss some of its neighbours, but never gains one. So one that is a core within the block is a true
core, and its component there is the same cluster as its component in the block that owns it.
"""

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.union_find import flatten, unite_pairs
from pgdense.kernels import Flags, Ints


class Seams:
    def __init__(self) -> None:
        self._owned: list[tuple[Ints, Ints, Flags]] = []
        self._halo_cores: list[tuple[Ints, Ints]] = []
        self._limit = self._candidate_pairs = self._exact_distances = 0

    def add(self, keys: Ints, owned: Flags, found: Components) -> None:
        components = np.where(found.component == NONE, NONE, found.component + self._limit)
        self._owned.append((keys[owned], components[owned], found.core[owned]))
        links = found.core & ~owned
        self._halo_cores.append((keys[links], components[links]))
        self._limit += found.limit
        self._candidate_pairs += found.candidate_pairs
        self._exact_distances += found.exact_distances

    def join(self) -> Components:
        """The components of all the owned rows, in key order."""
        keys, components, core = map(np.concatenate, zip(*self._owned, strict=True))
        halo_keys, halo_components = map(np.concatenate, zip(*self._halo_cores, strict=True))
        order = np.argsort(keys)
        owners = order[np.searchsorted(keys, halo_keys, sorter=order)]
        roots = np.arange(self._limit)
        unite_pairs(roots, halo_components, components[owners])
        flatten(roots)
        return Components(
            np.append(roots, NONE)[components[order]],
            core[order],
            self._limit,
            self._candidate_pairs,
            self._exact_distances,
        )
