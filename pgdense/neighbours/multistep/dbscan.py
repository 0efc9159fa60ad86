"""DBSCAN for any neighbour rule: GDBSCAN (Sander, Ester, Kriegel and Xu, 1998), expanded in the
integrated multi-step way (Brecheisen, Kriegel and Pfeifle, ICDM 2004).

An exact distance is computed only if the answer can depend on it. A core test ends once it is
passed or cannot be. Two cores are compared only while they are in different components. A border
is measured against several cores only if they are in different clusters.
"""

import threading
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import heapify, pop
from pgdense.compute.kernels import Flags, Ints, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find, flatten, unite, unite_pairs
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.metrics import Workspace, is_surely_within, sure_limit
from pgdense.neighbours.multistep.refinement import (
    UNKNOWN,
    Filter,
    Search,
    bound_candidates,
    is_known_neighbour,
    is_neighbour,
    nearest_neighbour,
    swap,
)
from pgdense.neighbours.pairs import Batch, DbscanRule


class _Links(NamedTuple):
    """Each entry of a batch is a pair, which may turn out to link two components."""

    owners: Ints
    is_link: Flags
    undecided: Ints  # the entries that only an exact distance can decide
    # Threads race on these. A lost write costs a distance but never a link, as links are flagged.
    parents: Ints


def multistep_dbscan(
    search: Search, candidates: Filter, rule: DbscanRule, workspace: Workspace
) -> tuple[Ints, Flags, int, int]:
    """Return each object's label and core flag, the candidate pairs and the exact distances."""
    count = len(search.groups)
    own_units, threshold = fixed_point(rule.weights, count, rule.min_points)
    units = np.zeros(count, np.int64)
    np.add.at(units, search.originals, own_units)
    np.minimum(units, threshold, out=units)
    is_known, has_candidates = search.known != UNKNOWN, np.zeros(count, np.bool_)
    is_core = is_known.copy() if rule.is_core is None else rule.is_core & (search.groups >= 0)
    roots = np.where(is_known, search.known, np.arange(count))
    parents, lock, pairs, distances = roots.copy(), threading.Lock(), [], []

    def find_and_link_cores(batch: Batch) -> None:
        own, listed = workspace.another(), bound_candidates(search, batch)
        others = batch.indices[:listed]
        # A pair is listed from both its ends, unless one is a known core.
        pairs.append(listed + int(np.count_nonzero(is_known[others])))
        has_candidates[batch.rows] = np.diff(batch.starts) > 0
        if rule.is_core is None:
            _mark_cores(search, batch, units, threshold, is_core, own)
        # Of two cores in different batches, at least the one marked later sees the other.
        links = _Links(batch.owners(), np.zeros(listed, np.bool_), np.empty_like(others), parents)
        undecided = links.undecided[: _link_freely(search, batch, is_core, links)]
        # The likeliest come first, since each link that holds may make others needless.
        undecided[:] = undecided[np.argsort(batch.distances[undecided])]
        _link_undecided(search, others, links._replace(undecided=undecided), own)
        with lock:
            unite_pairs(roots, links.owners[links.is_link], others[links.is_link])
        distances.append(own.exact_distances[0])

    candidates(np.flatnonzero(search.groups >= 0), find_and_link_cores)
    flatten(roots)
    labels = np.where(is_core, roots, NONE)

    def assign_borders(batch: Batch) -> None:
        own = workspace.another()
        bound_candidates(search, batch)
        _assign_borders(search, batch, is_core, labels, own)
        distances.append(own.exact_distances[0])

    if rule.borders and is_core.any():
        candidates(np.flatnonzero(has_candidates & ~is_core), assign_borders)
    return labels[search.originals], is_core[search.originals], sum(pairs) // 2, int(sum(distances))


@inline
def _is_free_neighbour(search: Search, row: int, other: int, within: float) -> bool:
    """Return whether two rows are known to be neighbours without any exact distance."""
    return is_surely_within(search.metric, row, other, within) or is_known_neighbour(
        search, row, other
    )


@kernel
def _mark_cores(
    search: Search,
    batch: Batch,
    weights: Ints,
    threshold: int,
    is_core: Flags,
    workspace: Workspace,
) -> None:
    within = sure_limit(search.metric, search.eps)
    for index, row in enumerate(batch.rows):
        if is_core[row]:
            continue
        start, stop = batch.starts[index], batch.starts[index + 1]
        weight, undecided = weights[row], 0
        # First the neighbours that cost nothing, which move out of the way to the front.
        for entry in range(start, stop):
            if weight >= threshold:
                break
            other = batch.indices[entry]
            if _is_free_neighbour(search, row, other, within):
                weight += weights[other]
                swap(batch, start, entry)
                start += 1
            else:
                undecided += weights[other]
        bounds, others, left = batch.distances[start:stop], batch.indices[start:stop], stop - start
        if weight < threshold <= weight + undecided:
            heapify(bounds, others, left)
        while weight < threshold <= weight + undecided:
            other = pop(bounds, others, left)
            left, undecided = left - 1, undecided - weights[other]
            if weights[other] and is_neighbour(search, row, other, workspace):
                weight += weights[other]
        is_core[row] = weight >= threshold


@kernel
def _link_freely(search: Search, batch: Batch, is_core: Flags, links: _Links) -> int:
    """Make the links that need no distance. Return the number of entries left undecided."""
    undecided, within = 0, sure_limit(search.metric, search.eps)
    for index, row in enumerate(batch.rows):
        if not is_core[row]:
            continue
        root = find(links.parents, row)
        for entry in range(batch.starts[index], batch.starts[index + 1]):
            other = batch.indices[entry]
            if not is_core[other] or find(links.parents, other) == root:
                continue
            if _is_free_neighbour(search, row, other, within):
                root, links.is_link[entry] = unite(links.parents, root, other), True
            else:
                links.undecided[undecided], undecided = entry, undecided + 1
    return undecided


@kernel
def _link_undecided(search: Search, others: Ints, links: _Links, workspace: Workspace) -> None:
    for entry in links.undecided:
        row, other = links.owners[entry], others[entry]
        are_apart = find(links.parents, row) != find(links.parents, other)
        if are_apart and is_neighbour(search, row, other, workspace):
            unite(links.parents, row, other)
            links.is_link[entry] = True


@kernel
def _assign_borders(
    search: Search, batch: Batch, is_core: Flags, labels: Ints, workspace: Workspace
) -> None:
    for index, row in enumerate(batch.rows):
        start = stop = batch.starts[index]
        contested = False
        for entry in range(start, batch.starts[index + 1]):
            if is_core[batch.indices[entry]]:
                swap(batch, stop, entry)
                contested |= labels[batch.indices[stop]] != labels[batch.indices[start]]
                stop += 1
        bounds, cores, left = batch.distances[start:stop], batch.indices[start:stop], stop - start
        if contested:
            nearest = nearest_neighbour(search, row, bounds, cores, workspace)
            labels[row] = NONE if nearest == NONE else labels[nearest]
            continue
        heapify(bounds, cores, left)
        while left and labels[row] == NONE:
            core, left = pop(bounds, cores, left), left - 1
            if is_neighbour(search, row, core, workspace):
                labels[row] = labels[core]
