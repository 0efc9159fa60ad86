"""The minimum spanning forest under mutual reachability, by Borůvka's rounds over the tree."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.population import Population
from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.union_find import find, flatten, unite
from pgdense.neighbours.nearest import (
    Index,
    descend,
    fold_nodes,
    node_bound,
    pair_bound,
    places_of,
    refined,
    start_walk,
)


class Links(NamedTuple):
    firsts: Ints
    seconds: Ints
    levels: Floats


class _Round(NamedTuple):
    components: Ints
    lightest: Floats  # for each component, the lightest way out of it found so far
    # Each place's nearest in another component, or -1; and its level, or a lower bound of that.
    # Both outlast a round, which spares most of the next one's searches.
    targets: Ints
    levels: Floats


def spanning_forest(population: Population, cores: Floats, index: Index) -> Links:
    """`cores` is by place. The links are between rows in key order, and in the index's measure."""
    count, node_cores = len(cores), fold_nodes(index, cores, np.minimum)
    state = _Round(np.arange(count), np.full(count, np.inf), np.full(count, -1), cores.copy())
    links = Links(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
    found, before = 0, -1
    while before < found < count - 1:
        lowest, highest = (fold_nodes(index, state.components, f) for f in (np.minimum, np.maximum))
        shared = (cores, node_cores, np.where(lowest == highest, lowest, -1), state)
        population.each(_find_ways_out, lambda shared=shared: shared, index)  # type: ignore[misc]
        parents = state.components.copy()
        before, found = found, _join(state, parents, np.full(count, -1), links, found)
        flatten(parents)
        _begin_round(state, parents)
    ranks = population.ranks
    return Links(ranks[links.firsts[:found]], ranks[links.seconds[:found]], links.levels[:found])


@kernel
def _find_ways_out(
    start: int,
    stop: int,
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    cores: Floats,
    node_cores: Floats,
    node_components: Ints,
    state: _Round,
) -> None:
    for place in range(start, stop):
        own, floor = state.components[place], state.levels[place]
        # Threads race on `lightest`, but whatever is there is the level of some recorded way out.
        best, target = state.lightest[own], -1
        if state.targets[place] >= 0 or floor >= best:
            continue
        top = start_walk(index, place, stack)
        while top and best > floor:
            top -= 1
            node = stack[top]
            if (
                node_components[node] == own
                or node_cores[node] >= best
                or node_bound(index, node, place) >= best
            ):
                continue
            if node < index.tree.leaves:
                top = descend(index, node, place, stack, top)
                continue
            for other in places_of(index, node):
                least = max(floor, cores[other])
                if state.components[other] != own and least < best:
                    bound = pair_bound(index, metric, place, other)
                    if bound < best:
                        level = max(
                            refined(index, metric, place, other, bound, least, best, space), least
                        )
                        if level < best:
                            best, target = level, other
        state.targets[place], state.levels[place] = target, best
        state.lightest[own] = min(state.lightest[own], best)


@kernel
def _join(state: _Round, parents: Ints, chosen: Ints, links: Links, found: int) -> int:
    for place, own in enumerate(state.components):
        if state.targets[place] >= 0 and (
            chosen[own] < 0 or state.levels[place] < state.levels[chosen[own]]
        ):
            chosen[own] = place
    for place in chosen:
        # Links of equal level can close a cycle, and then any one of them may be left out.
        if place >= 0 and find(parents, place) != find(parents, state.targets[place]):
            unite(parents, place, state.targets[place])
            links.firsts[found], links.seconds[found] = place, state.targets[place]
            links.levels[found] = state.levels[place]
            found += 1
    return found


@kernel
def _begin_round(state: _Round, components: Ints) -> None:
    for place, own in enumerate(components):
        # A root is its component's lowest place, so it is met before the others.
        state.components[place], state.lightest[place] = own, math.inf
        if state.targets[place] >= 0 and components[state.targets[place]] == own:
            state.targets[place] = -1
        if state.targets[place] >= 0:
            state.lightest[own] = min(state.lightest[own], state.levels[place])
