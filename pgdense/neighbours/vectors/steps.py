"""What each step does with a sweep's candidates. Arrays are by slot, and limits are exclusive."""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import add_nearest
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.union_find import find
from pgdense.neighbours.vectors.products import Search
from pgdense.neighbours.vectors.sweep import Sweep, measure, next_tile
from pgdense.neighbours.vectors.tiles import squared_reach


@kernel
def add_weights(sweep: Sweep, weights: Ints, enough: float, sums: Ints, has_met: Flags) -> None:
    limits, pairs = sweep.search.limits, sweep.workspace.pairs
    while next_tile(sweep):
        for entry in range(sweep.found[0]):
            a, b = pairs[entry, 0], pairs[entry, 1]
            limit = max(limits[a], limits[b])
            if limit and measure(sweep, a, b, limit) < limit:
                for slot, other in ((a, b), (b, a)):
                    sums[slot] += weights[other]
                    has_met[slot] = True
                    if sums[slot] >= enough:
                        limits[slot] = 0


@kernel
def link_neighbours(sweep: Sweep, limit: float, links: Ints) -> int:
    """List the pairs that join two sets, and return their number.

    Threads race on the sets. That may lose a union, but makes no false one, so the list is whole.
    """
    parents, pairs, found = sweep.search.parents, sweep.workspace.pairs, 0
    while next_tile(sweep):
        for entry in range(sweep.found[0]):
            a, b = pairs[entry, 0], pairs[entry, 1]
            first, second = find(parents, a), find(parents, b)
            if first != second and measure(sweep, a, b, limit) < limit:
                # A root is put under a lower slot, and only once by each call: so `links` has room.
                parents[max(first, second)] = min(first, second)
                links[0, found], links[1, found] = a, b
                found += 1
    return found


class Nearest(NamedTuple):
    """Some slots each have a heap of the fewest neighbours that make it a core."""

    weights: Ints
    missing: Ints  # the weight that a slot still lacks
    heaps: Ints  # which one is the slot's
    # By heap.
    sizes: Ints
    keys: Floats  # distances, negated so that the farthest is on top
    held: Ints  # weights


@kernel
def keep_nearest(sweep: Sweep, nearest: Nearest) -> None:
    """Lower each limit to the core distance."""
    limits, workspace = sweep.search.limits, sweep.workspace
    while next_tile(sweep):
        for entry in range(sweep.found[0]):
            a, b = workspace.pairs[entry, 0], workspace.pairs[entry, 1]
            limit = max(
                limits[a] if nearest.weights[b] else 0, limits[b] if nearest.weights[a] else 0
            )
            if limit and workspace.bounds[entry] <= squared_reach(sweep.tiles, limit):
                distance = measure(sweep, a, b, limit)
                for slot, other in ((a, b), (b, a)):
                    if distance < limits[slot] and nearest.weights[other]:
                        farthest = _keep(nearest, slot, distance, nearest.weights[other])
                        limits[slot] = min(limits[slot], farthest)


@inline
def _keep(nearest: Nearest, slot: int, distance: float, weight: int) -> float:
    """Add a neighbour, and return the core distance so far."""
    heap, missing = nearest.heaps[slot], nearest.missing[slot]
    keys, held, size = nearest.keys[heap], nearest.held[heap], nearest.sizes[heap]
    size, missing = add_nearest(keys, held, size, missing, distance, weight)
    nearest.missing[slot], nearest.sizes[heap] = missing, size
    return -keys[0] if missing <= 0 else math.inf


class WaysOut(NamedTuple):
    """Each slot has its lightest known link to another set, under mutual reachability."""

    core_levels: Floats
    targets: Ints
    levels: Floats
    tolerance: float  # a link that is this near to its set's lightest is a tie, and is found too


@kernel
def find_ways_out(sweep: Sweep, ways: WaysOut) -> None:
    search, workspace = sweep.search, sweep.workspace
    while next_tile(sweep):
        for entry in range(sweep.found[0]):
            a, b = workspace.pairs[entry, 0], workspace.pairs[entry, 1]
            least = max(ways.core_levels[a], ways.core_levels[b])
            limit = max(_limit(search, ways, a), _limit(search, ways, b))
            within = search.radius or limit
            if least >= limit or workspace.bounds[entry] > squared_reach(sweep.tiles, within):
                continue
            distance = measure(sweep, a, b, within)
            level = least if search.radius and distance < within else max(least, distance)
            for slot, other in ((a, b), (b, a)):
                if level < _limit(search, ways, slot):
                    ways.targets[slot], ways.levels[slot] = other, level
                    # Threads race here, but whatever is written is just above a recorded link.
                    root, above = search.parents[slot], np.nextafter(level + ways.tolerance, np.inf)
                    search.limits[root] = min(search.limits[root], above)
                    if level <= search.floors[slot]:
                        search.floors[slot] = math.inf  # it can do no better


@inline
def _limit(search: Search, ways: WaysOut, slot: int) -> float:
    return min(search.limits[search.parents[slot]], ways.levels[slot])
