"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999), exact, with scikit-learn's tie rules.

The textbook loop offers each core's reachability to all its neighbours. Here a core has just one
offer in the queue, to its best unvisited row, and makes the next only when that one comes up. So
the work does not grow with max_eps, which may be infinite.

For costly distances this is the extended seed list of Brecheisen, Kriegel and Pfeifle (2004): an
offer rests on a lower bound, and the distance is computed only if the offer reaches the front.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.nested.xi import cut_by_xi, reachability_plot
from pgdense.algorithms.population import Population
from pgdense.algorithms.resolution import decimal_scales, find_min_eps
from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.errors import ParameterError
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.metrics import EUCLIDEAN
from pgdense.neighbours.nearest import (
    Index,
    descend,
    fold_nodes,
    new_stack,
    node_bound,
    pair_bound,
    places_of,
    refined,
    start_walk,
)
from pgdense.spec.units import Distance

_VISITED = 2**31 - 1  # in place of a rank


@dataclass(frozen=True)
class Optics:
    min_points: int
    max_eps: Distance | None
    eps: Distance | None
    xi: float
    min_cluster_size: int | None
    min_eps: Distance | None = None
    stored: Mapping[str, Any] | None = None  # an earlier result's columns

    def on_population(self, population: Population) -> Components:
        population.check_fits(self.stored)
        space = population.space
        limit = space.measure("max_eps", self.max_eps) if self.max_eps else math.inf
        eps = space.measure("eps", self.eps) if self.eps else None
        for name, given in (("eps", self.eps), ("min_eps", self.min_eps)):
            if given and space.measure(name, given) > limit:
                raise ParameterError(
                    f"{name} is {given}, which is above max_eps", "Lower it, or raise max_eps."
                )
        columns = dict(
            self.stored or _order(population, self.min_points, population.from_space(limit))
        )
        if eps is None:
            found = self._by_xi(population, columns, limit * space.reported_per_unit)
        else:  # the ordering alone would miss the borders that come before their core
            found = population.dbscan(eps, self.min_points)
        return found._replace(columns=columns)

    def _by_xi(
        self, population: Population, columns: Mapping[str, Any], max_eps: float
    ) -> Components:
        # min_cluster_size counts rows, but its default, min_points, is a weight.
        cores, by_weight = columns["core_distance"], not self.min_cluster_size
        min_eps = find_min_eps(population, self.min_points, cores, self.min_eps, by_weight)
        min_eps = min_eps._replace(by_row=np.minimum(min_eps.by_row, max_eps))
        cores = np.maximum(cores, min_eps.by_row)
        plot = reachability_plot(
            columns["ordering"] - 1,
            np.maximum(columns["reachability"], min_eps.by_row),
            cores,
            columns["predecessor"],
            population.rows.counts() if by_weight else np.ones(len(cores)),
        )
        nodes, component = cut_by_xi(
            plot, self.xi, self.min_points, self.min_cluster_size or self.min_points
        )
        core = np.isfinite(cores) & (component != NONE)
        chosen = {} if self.min_eps else {"min_eps": min_eps.recorded()}
        return Components(
            component, core, len(nodes.parent), nodes=nodes, chosen=chosen, reach=cores[core]
        )


class _Walk(NamedTuple):
    cores: Floats  # by place
    scales: Floats  # by group: the precision of its reachabilities, or 0 for all there is
    waiting: Ints  # by place: the row's rank, until it is visited
    node_waiting: Ints  # the lowest of those under each node
    places: Ints  # by rank
    originals: Ints  # by place: a number that exact copies of a complex object share
    has_offered: Flags  # by that number
    # By position in the ordering.
    visits: Ints  # the place
    reachabilities: Floats
    predecessors: Ints  # the position
    # The queue is a heap of offers: a reachability, and then a code that settles ties by the
    # target's rank, then by the position of the core that offers. Its lowest bit says "exact".
    offers: Floats
    codes: Ints
    counts: Ints  # of visits, of offers, and of the lowest ranks, which are all visited


def _order(population: Population, min_points: int, limit: float) -> dict[str, Any]:
    index, metric, ranks = population.index, population.metric, population.ranks
    cores, count = population.core_distances(min_points, limit), len(ranks)
    scales = decimal_scales(population, cores)
    if scales.any():
        rounded = np.flatnonzero(scales[index.groups])
        scale = scales[index.groups[rounded]]
        cores[rounded] = np.rint(cores[rounded] * scale) / scale
    walk = _Walk(
        cores,
        scales,
        ranks.copy(),
        fold_nodes(index, ranks, np.minimum),
        population.in_key_order(np.arange(count)),
        find_originals(metric, population.groups)[index.tree.rows] if metric else ranks,
        np.zeros(len(population.groups), np.bool_),
        np.empty(count, np.int64),
        np.empty(count),
        np.empty(count, np.int64),
        np.empty(count + 2),
        np.empty(count + 2, np.int64),
        np.zeros(3, np.int64),
    )
    # Postponing pays unless the distance is as cheap as a search, or the bound is a Python call.
    postpone = metric is not None and metric.kind != EUCLIDEAN and not metric.users_bound
    steps = 256 if metric else 16_384
    with population.measuring() as space:
        while walk.counts[0] < count:
            if walk.counts[1] + 2 >= len(walk.offers):
                walk = walk._replace(offers=np.tile(walk.offers, 2), codes=np.tile(walk.codes, 2))
            arguments = (index, metric, space, new_stack(), walk, limit, postpone, steps)
            population.pool.map(_advance, [arguments], progress=(int(walk.counts[0]), count))
    visited, ordering = ranks[walk.visits], np.empty(count, np.int64)
    ordering[visited] = np.arange(count)
    return {
        "ordering": ordering + 1,
        "reachability": population.lengths(walk.reachabilities[ordering]),
        "core_distance": population.lengths(population.in_key_order(cores)),
        "predecessor": np.append(visited, NONE)[walk.predecessors[ordering]],
    }


@kernel
def _advance(
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    walk: _Walk,
    limit: float,
    postpone: bool,
    steps: int,
) -> None:
    counts = walk.counts
    for _ in range(steps):
        if counts[0] == len(walk.cores) or counts[1] + 2 >= len(walk.offers):
            return
        reach, position, is_exact = math.inf, NONE, True
        if counts[1]:
            reach, code = walk.offers[0], walk.codes[0]
            rank, position, is_exact = code >> 32, (code & 0xFFFFFFFF) >> 1, code & 1 == 1
            _pop(walk)
        else:
            while walk.waiting[walk.places[counts[2]]] == _VISITED:
                counts[2] += 1
            rank = counts[2]
        place, source = walk.places[rank], walk.visits[position] if position != NONE else NONE
        if walk.waiting[place] != _VISITED:
            if is_exact:
                _visit(index, walk, place, reach, position)
                # The original of a core that has been visited can make no better offer than it did.
                is_twin = metric is None and reach == 0 and walk.cores[place] == 0
                is_twin |= walk.has_offered[walk.originals[place]]
                walk.has_offered[walk.originals[place]] = True
                if walk.cores[place] < math.inf and not is_twin:
                    _offer(
                        index, metric, space, stack, walk, counts[0] - 1, -1.0, 0, limit, postpone
                    )
            else:
                core = walk.cores[source]
                exact = max(refined(index, metric, source, place, reach, core, limit, space), core)
                scale = walk.scales[index.groups[source]]
                if _rounded(exact, scale) <= _rounded(limit, scale) and exact < math.inf:
                    _push(walk, _rounded(exact, scale), rank, position, True)
        # An exact offer that follows a postponed one does not move its core's search on.
        if position != NONE and not (postpone and is_exact):
            _offer(index, metric, space, stack, walk, position, reach, rank, limit, postpone)


@inline
def _visit(index: Index, walk: _Walk, place: int, reach: float, predecessor: int) -> None:
    position, leaves = walk.counts[0], index.tree.leaves
    walk.visits[position], walk.reachabilities[position] = place, reach
    walk.predecessors[position], walk.counts[0] = predecessor, position + 1
    walk.waiting[place] = lowest = _VISITED
    node = leaves + ((place + 1) * leaves - 1) // len(walk.cores)
    for other in places_of(index, node):
        lowest = min(lowest, walk.waiting[other])
    while node and walk.node_waiting[node] != lowest:
        walk.node_waiting[node] = lowest
        node, lowest = node // 2, min(lowest, walk.node_waiting[node ^ 1])


@helper
def _offer(
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    walk: _Walk,
    position: int,
    last_reach: float,
    last_rank: int,
    limit: float,
    postpone: bool,
) -> None:
    """Queue a core's next offer: the least (reachability, rank) after its last one."""
    place = walk.visits[position]
    scale = walk.scales[index.groups[place]]
    core, best, best_rank = walk.cores[place], min(_rounded(limit, scale), 1e308), _VISITED
    top = start_walk(index, place, stack)
    while top:
        top -= 1
        node = stack[top]
        if walk.node_waiting[node] == _VISITED:
            continue
        bound = max(_rounded(node_bound(index, node, place), scale), core)
        if bound > best or (bound == best and walk.node_waiting[node] > best_rank):
            continue
        if node < index.tree.leaves:
            top = descend(index, node, place, stack, top)
            continue
        for other in places_of(index, node):
            rank = walk.waiting[other]
            if rank == _VISITED:
                continue
            reach = max(_rounded(pair_bound(index, metric, place, other), scale), core)
            if metric is not None and (reach, rank) < (best, best_rank) and not postpone:
                most = best + 1 / scale if scale else best
                reach = refined(index, metric, place, other, reach, core, most, space)
                reach = max(_rounded(reach, scale), core)
            is_new = reach > last_reach or (reach == last_reach and rank > last_rank)
            if is_new and (reach < best or (reach == best and rank < best_rank)):
                best, best_rank = reach, rank
    if best_rank != _VISITED:
        _push(walk, best, best_rank, position, not postpone)


@inline
def _rounded(distance: float, scale: float) -> float:
    """So that keys, and not rounding errors, settle the ties in a grid."""
    return np.rint(distance * scale) / scale if scale else distance


@inline
def _is_before(walk: _Walk, slot: int, reach: float, code: int) -> bool:
    return (walk.offers[slot] < reach) | ((walk.offers[slot] == reach) & (walk.codes[slot] < code))


@inline
def _push(walk: _Walk, reach: float, rank: int, position: int, is_exact: bool) -> None:
    slot, code = walk.counts[1], rank << 32 | position << 1 | is_exact
    walk.counts[1] += 1
    while slot and not _is_before(walk, (slot - 1) // 2, reach, code):
        parent = (slot - 1) // 2
        walk.offers[slot], walk.codes[slot], slot = walk.offers[parent], walk.codes[parent], parent
    walk.offers[slot], walk.codes[slot] = reach, code


@inline
def _pop(walk: _Walk) -> None:
    walk.counts[1] -= 1
    size, slot = walk.counts[1], 0
    reach, code = walk.offers[size], walk.codes[size]
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += _is_before(walk, child + 1, walk.offers[child], walk.codes[child])
        if not _is_before(walk, child, reach, code):
            break
        walk.offers[slot], walk.codes[slot], slot = walk.offers[child], walk.codes[child], child
    walk.offers[slot], walk.codes[slot] = reach, code
