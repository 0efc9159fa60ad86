"""The minimum spanning forest under mutual reachability, by Borůvka's rounds over the tree."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.union_find import find, flatten, unite
from pgdense.neighbours.pairs import Links
from pgdense.neighbours.tree.boxes import Tree, fold_nodes, slots_of
from pgdense.neighbours.tree.traversal import (
    Traversal,
    descend,
    node_bound,
    pair_bound,
    refined,
    start_walk,
)


class _Round(NamedTuple):
    components: Ints
    lightest: Floats  # for each component, the lightest way out of it found so far
    # Each slot's nearest in another component, or -1; and its level, or a lower bound of that.
    # Both outlast a round, which spares most of the next one's searches.
    targets: Ints
    levels: Floats


def spanning_forest(tree: Tree, core_levels: Floats, on_all_slots: Callable[..., None]) -> Links:
    """Link the slots, in the tree's measure. `on_all_slots` runs a kernel with some arguments."""
    count, node_levels = len(core_levels), fold_nodes(tree, core_levels, np.minimum)
    state = _Round(np.arange(count), np.full(count, np.inf), np.full(count, -1), core_levels.copy())
    links = Links(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
    found, before = 0, -1
    while before < found < count - 1:
        lowest, highest = (fold_nodes(tree, state.components, f) for f in (np.minimum, np.maximum))
        node_components = np.where(lowest == highest, lowest, -1)
        on_all_slots(_find_ways_out, core_levels, node_levels, node_components, state)
        parents = state.components.copy()
        before, found = found, _join(state, parents, np.full(count, -1), links, found)
        flatten(parents)
        _begin_round(state, parents)
    return Links(links.firsts[:found], links.seconds[:found], links.levels[:found])


@kernel
def _find_ways_out(
    start: int,
    stop: int,
    traversal: Traversal,
    core_levels: Floats,
    node_levels: Floats,
    node_components: Ints,
    state: _Round,
) -> None:
    index, metric, workspace, stack = traversal
    for slot in range(start, stop):
        own, floor = state.components[slot], state.levels[slot]
        # Threads race on `lightest`, but whatever is there is the level of some recorded way out.
        best, target = state.lightest[own], -1
        if state.targets[slot] >= 0 or floor >= best:
            continue
        top = start_walk(index, slot, stack)
        while top and best > floor:
            top -= 1
            node = stack[top]
            if (
                node_components[node] == own
                or node_levels[node] >= best
                or node_bound(index, node, slot) >= best
            ):
                continue
            if node < index.tree.leaves:
                top = descend(index, node, slot, stack, top)
                continue
            for other in slots_of(index.tree, node):
                least = max(floor, core_levels[other])
                if state.components[other] != own and least < best:
                    bound = pair_bound(index, metric, slot, other)
                    if bound < best:
                        level = max(
                            refined(index, metric, workspace, (slot, other), bound, least, best),
                            least,
                        )
                        if level < best:
                            best, target = level, other
        state.targets[slot], state.levels[slot] = target, best
        state.lightest[own] = min(state.lightest[own], best)


@kernel
def _join(state: _Round, parents: Ints, chosen: Ints, links: Links, found: int) -> int:
    for slot, own in enumerate(state.components):
        if state.targets[slot] >= 0 and (
            chosen[own] < 0 or state.levels[slot] < state.levels[chosen[own]]
        ):
            chosen[own] = slot
    for slot in chosen:
        # Links of equal level can close a cycle, and then any one of them may be left out.
        if slot >= 0 and find(parents, slot) != find(parents, state.targets[slot]):
            unite(parents, slot, state.targets[slot])
            links.firsts[found], links.seconds[found] = slot, state.targets[slot]
            links.levels[found] = state.levels[slot]
            found += 1
    return found


@kernel
def _begin_round(state: _Round, components: Ints) -> None:
    for slot, own in enumerate(components):
        # A root is its component's lowest slot, so it is met before the others.
        state.components[slot], state.lightest[slot] = own, math.inf
        if state.targets[slot] >= 0 and components[state.targets[slot]] == own:
            state.targets[slot] = -1
        if state.targets[slot] >= 0:
            state.lightest[own] = min(state.lightest[own], state.levels[slot])
