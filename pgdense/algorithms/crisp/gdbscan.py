"""DBSCAN for any neighbour rule: GDBSCAN (Sander, Ester, Kriegel and Xu, 1998), expanded in the
integrated multi-step way (Brecheisen, Kriegel and Pfeifle, ICDM 2004).

An exact distance is computed only if the answer can depend on it. A core test ends once it is
passed or cannot be. Two cores are compared only while they are in different components. A border
is measured against several cores only if they are in different clusters.
"""

import threading

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.union_find import find, flatten, unite, unite_pairs
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.metrics import Workspace, is_surely_within, new_workspace, sure_limit
from pgdense.neighbours.multistep import (
    UNKNOWN,
    Filter,
    Lists,
    Search,
    bound_candidates,
    is_known_neighbour,
    is_neighbour,
    nearest_neighbours,
    order_lazily,
    pop_nearest,
    swap,
)


def expand(
    search: Search,
    candidates: Filter,
    weights: Floats | None,
    min_weight: float,
    borders: bool,
    cores: Flags | None,
) -> Components:
    """The components of the rows that take part. `cores`, if given, is for those rows."""
    count, rows = len(search.groups), np.flatnonzero(search.groups >= 0)
    own_units, threshold = fixed_point(weights, count, min_weight)
    units = np.zeros(count, np.int64)
    np.add.at(units, search.originals, own_units)
    np.minimum(units, threshold, out=units)
    is_known = search.known != UNKNOWN
    is_core, has_candidates = is_known.copy(), np.zeros(count, np.bool_)
    taking_part = search.originals[search.groups[search.originals] >= 0]
    if cores is not None:
        is_core[taking_part] = cores
    # Threads race on `hints`. A lost write there costs a distance, never a link: each link is also
    # listed, and applied to `roots` under the lock.
    roots = np.where(is_known, search.known, np.arange(count))
    hints, lock = roots.copy(), threading.Lock()
    workspace, pairs, distances = new_workspace(search.metric), [], []

    def find_and_link_cores(lists: Lists) -> None:
        space = workspace.another()
        listed = bound_candidates(search, lists)
        # A pair is listed from both its ends, unless one is a known core.
        pairs.append(listed + int(np.count_nonzero(is_known[lists.others[:listed]])))
        has_candidates[lists.rows] = np.diff(lists.starts) > 0
        if cores is None:
            _mark_cores(search, lists, units, threshold, is_core, space)
        # Of two cores in different batches, at least the one marked later sees the other.
        links, doubts = np.empty((2, 2, lists.starts[-1]), np.int64)
        linked, doubted = _link_freely(search, lists, is_core, hints, links, doubts)
        # Likeliest first, since each link that holds may make others needless.
        order = np.argsort(lists.bounds[doubts[1, :doubted]])
        linked = _link_doubts(search, lists, doubts, order, hints, links, linked, space)
        with lock:
            unite_pairs(roots, links[0, :linked], links[1, :linked])
        distances.append(space.exact_distances[0])

    candidates(rows, find_and_link_cores)
    flatten(roots)
    components = np.where(is_core, roots, NONE)

    def adopt_borders(lists: Lists) -> None:
        space = workspace.another()
        bound_candidates(search, lists)
        _adopt(search, lists, is_core, components, np.empty(1, np.int64), np.empty(1), space)
        distances.append(space.exact_distances[0])

    if borders and is_core.any():
        candidates(np.flatnonzero(has_candidates & ~is_core), adopt_borders)
    return Components(
        components[taking_part], is_core[taking_part], count, sum(pairs) // 2, int(sum(distances))
    )


@kernel
def _mark_cores(
    search: Search, lists: Lists, weights: Ints, threshold: int, is_core: Flags, space: Workspace
) -> None:
    within = sure_limit(search.metric, search.eps)
    for index, row in enumerate(lists.rows):
        if is_core[row]:
            continue
        start, stop = lists.starts[index], lists.starts[index + 1]
        weight, undecided = weights[row], 0
        # First the neighbours that cost nothing, which move out of the way to the front.
        for entry in range(start, stop):
            if weight >= threshold:
                break
            other = lists.others[entry]
            if is_surely_within(search.metric, row, other, within) or is_known_neighbour(
                search, row, other
            ):
                weight += weights[other]
                swap(lists, start, entry)
                start += 1
            else:
                undecided += weights[other]
        if weight < threshold <= weight + undecided:
            order_lazily(lists, start, stop)
        while weight < threshold <= weight + undecided:
            other = pop_nearest(lists, start, stop)
            stop, undecided = stop - 1, undecided - weights[other]
            if weights[other] and is_neighbour(search, row, other, space):
                weight += weights[other]
        is_core[row] = weight >= threshold


@kernel
def _link_freely(
    search: Search, lists: Lists, is_core: Flags, parents: Ints, links: Ints, doubts: Ints
) -> tuple[int, int]:
    """Make the links that need no distance, and list the rest as (row, entry). Returns counts."""
    linked, doubted, within = 0, 0, sure_limit(search.metric, search.eps)
    for index, row in enumerate(lists.rows):
        if not is_core[row]:
            continue
        root = find(parents, row)
        for entry in range(lists.starts[index], lists.starts[index + 1]):
            other = lists.others[entry]
            if not is_core[other] or find(parents, other) == root:
                continue
            if is_surely_within(search.metric, row, other, within) or is_known_neighbour(
                search, row, other
            ):
                root = unite(parents, root, other)
                links[0, linked], links[1, linked] = row, other
                linked += 1
            else:
                doubts[0, doubted], doubts[1, doubted] = row, entry
                doubted += 1
    return linked, doubted


@kernel
def _link_doubts(
    search: Search,
    lists: Lists,
    doubts: Ints,
    order: Ints,
    parents: Ints,
    links: Ints,
    linked: int,
    space: Workspace,
) -> int:
    for doubt in order:
        row, other = doubts[0, doubt], lists.others[doubts[1, doubt]]
        if find(parents, row) != find(parents, other) and is_neighbour(search, row, other, space):
            unite(parents, row, other)
            links[0, linked], links[1, linked] = row, other
            linked += 1
    return linked


@kernel
def _adopt(
    search: Search,
    lists: Lists,
    is_core: Flags,
    components: Ints,
    nearest: Ints,
    distances: Floats,
    space: Workspace,
) -> None:
    for index, row in enumerate(lists.rows):
        start = stop = lists.starts[index]
        contested = False
        for entry in range(start, lists.starts[index + 1]):
            if is_core[lists.others[entry]]:
                swap(lists, stop, entry)
                contested |= components[lists.others[stop]] != components[lists.others[start]]
                stop += 1
        if contested:
            nearest_neighbours(search, row, lists, start, stop, nearest, distances, space)
            components[row] = components[nearest[0]] if nearest[0] >= 0 else NONE
            continue
        order_lazily(lists, start, stop)
        while stop > start and components[row] == NONE:
            other = pop_nearest(lists, start, stop)
            stop -= 1
            if is_neighbour(search, row, other, space):
                components[row] = components[other]
