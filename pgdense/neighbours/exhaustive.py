"""The steps that follow no fixed radius or go one row at a time, as the papers state them.

They look at every pair that is listed, so they serve any kind of neighbour that has no quicker way.
"""

import math
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, address_of, helper, kernel, separate
from pgdense.compute.pool import chunks
from pgdense.compute.ragged import grouped, least_of_each, pick
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find, unite
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.pairs import Batch, Links, Ordering, Unassigned, empty_batch

if TYPE_CHECKING:
    from pgdense.neighbours.interface import Neighbours

_BYTES_PER_PAIR = 90  # while a graph is put together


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
    cores = neighbours.core_distances(min_points, limit)
    return order_by_links(neighbours, all_pairs(neighbours, limit), cores)


class _Seeds(NamedTuple):
    """OPTICS runs on a graph of the originals. Each array of starts is as in a `Batch`."""

    graph: Batch
    members: Ints  # the rows, by original
    member_starts: Ints
    offers: Floats  # by original: the least that it has had
    # A tournament: each node has the waiting row under it that is next in turn, or NONE.
    winners: Ints


def order_by_links(neighbours: "Neighbours", links: Links, cores: Floats) -> Ordering:
    """Order the rows, given the distances between originals. A pair need be listed only once."""
    count, originals = len(neighbours), neighbours.originals
    order, starts = grouped(np.concatenate(links[:2]), count)
    others = np.concatenate([links.seconds, links.firsts])[order]
    graph = Batch(originals[:0], starts, others, links.levels.take(order, mode="wrap"))
    winners = np.full(2 << (count - 1).bit_length(), NONE)
    seeds = _Seeds(graph, *grouped(originals, count), np.full(count, np.inf), winners)
    found = Ordering(np.full(count, NONE), np.full(count, np.inf), cores, np.full(count, NONE))
    for start, stop in chunks(count, 4096):
        neighbours.pool.map(_visit_in_order, [(start, stop, seeds, found)], (start, count))
    return found


@kernel
def _visit_in_order(start: int, stop: int, seeds: _Seeds, found: Ordering) -> None:
    graph, winners, reachability = seeds.graph, seeds.winners, found.reachability
    for row in range(0 if start else len(reachability)):
        _enter(winners, reachability, row, row)
    for position in range(start, stop):
        row = winners[1]
        found.position[row] = position
        _enter(winners, reachability, row, NONE)
        # A duplicate comes after its original, and can make no better offer than that did.
        for entry in range(graph.starts[row], graph.starts[row + 1]):
            other = graph.indices[entry]
            reach = max(graph.distances[entry], found.core_distance[row])
            if reach < seeds.offers[other]:
                seeds.offers[other] = reach
                for index in range(seeds.member_starts[other], seeds.member_starts[other + 1]):
                    member = seeds.members[index]
                    if found.position[member] == NONE:
                        reachability[member], found.predecessor[member] = reach, row
                        _enter(winners, reachability, member, member)


@helper
def _enter(winners: Ints, reachability: Floats, row: int, entry: int) -> None:
    """Put a row, or NONE, in the row's place. Ties go to the lower row, which is on the left."""
    node = len(winners) // 2 + row
    winners[node] = entry
    while node > 1:
        node //= 2
        left, right = winners[2 * node], winners[2 * node + 1]
        is_right = left == NONE or (right != NONE and reachability[right] < reachability[left])
        winners[node] = right if is_right else left


def spanning_forest(neighbours: "Neighbours", core_levels: Floats, radius: float | None) -> Links:
    """This is Kruskal's algorithm, on the forest so far and one more batch."""
    forest, lock = [duplicate_links(neighbours, core_levels)], threading.Lock()

    def add(batch: Batch) -> None:
        owners = batch.owners()
        levels = np.maximum(_reach(batch, core_levels, radius), core_levels[owners])
        keep = (owners < batch.indices) & np.isfinite(levels)
        new = Links(owners[keep], batch.indices[keep], levels[keep])
        with lock:
            forest[0] = joining(joined(forest[0], new), np.arange(len(neighbours)))

    neighbours.visit(math.inf if radius is None else radius, np.unique(neighbours.originals), add)
    return forest[0]


def duplicate_links(neighbours: "Neighbours", core_levels: Floats) -> Links:
    originals = neighbours.originals
    rows = np.flatnonzero((originals != np.arange(len(originals))) & np.isfinite(core_levels))
    return Links(rows, originals[rows], core_levels[rows])


def joined(*parts: Links) -> Links:
    columns: list[Any] = [*map(np.concatenate, zip(*parts, strict=True))]
    return Links(*columns)


def joining(links: Links, parents: Ints) -> Links:
    """Unite some sets by the lightest links first, and return those that close no cycle."""
    is_kept = np.zeros(len(links.levels), np.bool_)
    _kruskal(links, np.argsort(links.levels), parents, is_kept)
    return pick(links, is_kept)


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

    rows, cores, found = neighbours.pairs(math.inf if radius is None else radius, first)
    hosts, levels = np.arange(len(neighbours)), np.full(len(neighbours), np.inf)
    hosts[rows], levels[rows] = np.where(found < core_levels[rows], cores, rows), found
    return hosts, levels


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


def all_pairs(neighbours: "Neighbours", radius: float) -> Links:
    """Hold all the pairs of originals at once, if the budget allows."""
    sizes = []

    def entries(batch: Batch) -> Links:
        sizes.append(len(batch.indices))
        cause = f"this method holds over {sum(sizes):,} pairs of neighbours at once"
        neighbours.pool.budget.require(cause, _BYTES_PER_PAIR * sum(sizes), "use a smaller radius")
        return Links(batch.owners(), batch.indices, batch.distances)

    rows = np.unique(neighbours.originals[neighbours.groups != NONE])
    return joined(Links(rows[:0], rows[:0], np.empty(0)), *neighbours.visit(radius, rows, entries))


class _FreeGraph(NamedTuple):
    graph: Batch
    is_free: Flags


def unassigned(neighbours: "Neighbours", radius: float) -> Unassigned:
    count = len(neighbours)
    graph = Batch.from_pairs(np.arange(count), *all_pairs(neighbours, radius))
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
