"""The steps that follow no fixed radius or go one row at a time, as the papers state them.

They look at every pair in reach, so they serve any kind of neighbour that has no quicker way.
"""

import heapq
import math
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, address_of, kernel, separate
from pgdense.compute.ragged import grouped, least_of_each, ranges
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find, unite
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.pairs import Batch, Links, Ordering, Unassigned, empty_batch

if TYPE_CHECKING:
    from pgdense.neighbours.interface import Neighbours

_BYTES_PER_PAIR = 80  # while a graph is put together


def core_distances(
    neighbours: "Neighbours", min_points: float, limit: float, rows: Flags | None
) -> Floats:
    own, threshold = fixed_point(neighbours.rows.weights, len(neighbours), min_points)
    units, found = np.zeros(len(own), np.int64), np.full(len(own), np.inf)
    np.add.at(units, neighbours.originals, own)

    def kth_distances(batch: Batch) -> tuple[Ints, Floats]:
        lengths = np.diff(batch.starts)
        order = np.lexsort((batch.distances, np.repeat(np.arange(len(lengths)), lengths)))
        totals = np.append(0, np.minimum(units[batch.indices[order]], threshold).cumsum())
        last = np.searchsorted(totals, totals[batch.starts[:-1]] + threshold) - 1
        is_core = last < batch.starts[1:]
        return batch.rows[is_core], batch.distances[order[last[is_core]]]

    cores, distances = neighbours.pairs(limit, kth_distances, rows)
    found[cores] = distances
    return found


def ordering(neighbours: "Neighbours", min_points: float, limit: float) -> Ordering:
    count, cores = len(neighbours), neighbours.core_distances(min_points, limit)
    found = Ordering(np.full(count, NONE), np.full(count, np.inf), cores, np.full(count, NONE))
    graph, position = _graph(neighbours, limit, with_duplicates=True), 0
    for start in range(count):
        seeds = [(math.inf, start)]
        while seeds and not neighbours.pool.closed:
            _, row = heapq.heappop(seeds)
            if found.position[row] != NONE:
                continue
            found.position[row], position = position, position + 1
            own = slice(graph.starts[row], graph.starts[row + 1])
            others, reach = graph.indices[own], np.maximum(graph.distances[own], cores[row])
            is_better = (found.position[others] == NONE) & (reach < found.reachability[others])
            others, reach = others[is_better], reach[is_better]
            found.reachability[others], found.predecessor[others] = reach, row
            for seed in zip(reach.tolist(), others.tolist(), strict=True):
                heapq.heappush(seeds, seed)
    return found


def spanning_forest(neighbours: "Neighbours", core_levels: Floats, radius: float | None) -> Links:
    """This is Kruskal's algorithm, on the forest so far and one more batch."""
    count, originals, lock = len(neighbours), neighbours.originals, threading.Lock()
    duplicates = np.flatnonzero((originals != np.arange(count)) & np.isfinite(core_levels))
    forest = [Links(duplicates, originals[duplicates], core_levels[duplicates])]

    def add(batch: Batch) -> None:
        owners = batch.owners()
        levels = np.maximum(_reach(batch, core_levels, radius), core_levels[owners])
        keep = (owners < batch.indices) & np.isfinite(levels)
        new = Links(owners[keep], batch.indices[keep], levels[keep])
        with lock:
            columns: list[Any] = [*map(np.concatenate, zip(forest[0], new, strict=True))]
            links = Links(*columns)
            is_kept = np.zeros(len(links.levels), np.bool_)
            _kruskal(links, np.argsort(links.levels), np.arange(count), is_kept)
            forest[0] = Links(links.firsts[is_kept], links.seconds[is_kept], links.levels[is_kept])

    neighbours.visit(math.inf if radius is None else radius, np.unique(originals), add)
    return forest[0]


@kernel
def _kruskal(links: Links, order: Ints, parents: Ints, is_kept: Flags) -> None:
    for link in order:
        is_kept[link] = find(parents, links.firsts[link]) != find(parents, links.seconds[link])
        unite(parents, links.firsts[link], links.seconds[link])


def first_cores(
    neighbours: "Neighbours", core_levels: Floats, radius: float | None
) -> tuple[Ints, Floats]:
    def first(batch: Batch) -> tuple[Ints, Ints, Floats]:
        owners, levels = batch.owners(), _reach(batch, core_levels, radius)
        best = least_of_each(owners, levels, batch.indices)
        return owners[best], batch.indices[best], levels[best]

    rows, cores, levels = neighbours.pairs(math.inf if radius is None else radius, first)
    return np.where(levels < core_levels, cores, rows), levels


def _reach(batch: Batch, core_levels: Floats, radius: float | None) -> Floats:
    """Return the level at which each neighbour, as a core, reaches its row."""
    return np.maximum(core_levels[batch.indices], batch.distances if radius is None else 0)


def pairwise(neighbours: "Neighbours", rows: Ints) -> Floats:
    distinct, positions = np.unique(neighbours.originals[rows], return_inverse=True)
    labels, table = np.full(len(neighbours), NONE), np.full((len(distinct),) * 2, np.inf)
    labels[distinct] = np.arange(len(distinct))

    def note(batch: Batch) -> None:
        table[labels[batch.owners()], labels[batch.indices]] = batch.distances

    neighbours.visit(math.inf, distinct, note, labels)
    return table[np.ix_(positions, positions)]


def _graph(neighbours: "Neighbours", radius: float, with_duplicates: bool) -> Batch:
    """Hold all the pairs at once, if the budget allows."""
    sizes, count = [], len(neighbours)

    def entries(batch: Batch) -> tuple[Ints, Ints, Floats]:
        sizes.append(len(batch.indices))
        cause = f"this method holds over {sum(sizes):,} pairs of neighbours at once"
        neighbours.pool.budget.require(cause, _BYTES_PER_PAIR * sum(sizes), "use a smaller radius")
        return batch.owners(), batch.indices, batch.distances

    rows, others, distances = neighbours.pairs(radius, entries)
    if with_duplicates:
        members, starts = grouped(neighbours.originals, count)
        listed, firsts = ranges(starts, others)
        rows, distances = (np.repeat(each, np.diff(firsts)) for each in (rows, distances))
        others = members[listed]
    return Batch.from_pairs(np.arange(count), rows, others, distances)


class _FreeGraph(NamedTuple):
    graph: Batch
    is_free: Flags


def unassigned(neighbours: "Neighbours", radius: float) -> Unassigned:
    graph, count = _graph(neighbours, radius, with_duplicates=False), len(neighbours)
    state, batch = _FreeGraph(graph, np.ones(count, np.bool_)), empty_batch(graph.rows[:0], count)
    search, remove = address_of(_list_free, state, 0, batch), address_of(_remove, state, 0)
    return Unassigned(state, search, remove, batch, neighbours.multiplicity)


@separate
def _list_free(state: _FreeGraph, row: int, batch: Batch) -> int:
    (graph, is_free), count = state, 0
    for entry in range(graph.starts[row], graph.starts[row + 1]):
        batch.indices[count], batch.distances[count] = graph.indices[entry], graph.distances[entry]
        count += is_free[graph.indices[entry]]
    return count


@separate
def _remove(state: _FreeGraph, row: int) -> None:
    state.is_free[row] = False
