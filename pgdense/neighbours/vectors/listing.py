"""Lists the neighbours of chosen slots, for the steps that take them a batch at a time."""

import math
from typing import NamedTuple

from pgdense.compute.kernels import Floats, Ints, helper, inline, kernel
from pgdense.neighbours.vectors.distances import Vectors, distance
from pgdense.neighbours.vectors.products import (
    Search,
    Workspace,
    are_apart,
    are_in_reach,
    common_root,
    list_visible,
    measure_gaps,
    multiply,
)
from pgdense.neighbours.vectors.tiles import Tiles, leaf_slots


class Listing(NamedTuple):
    """One thread lists neighbours with this."""

    vectors: Vectors
    tiles: Tiles
    search: Search
    workspace: Workspace
    stack: Ints
    lists_itself: bool  # whether a visible slot does
    most: int  # for each slot
    counts: Ints  # by slot: its neighbours so far
    work: Ints  # the numbers of candidates and of exact distances
    # The entries, in no order. There is room for any one slot's.
    owners: Ints
    others: Ints
    distances: Floats


@kernel
def list_neighbours(listing: Listing, slots: Ints, at_once: int) -> tuple[int, int]:
    """List those of the first of some rising slots. Return how many had room, and their entries."""
    tiles, done, entries = listing.tiles, 0, 0
    while done < len(slots) and 2 * entries < len(listing.owners):
        leaf = tiles.leaves + ((slots[done] + 1) * tiles.leaves - 1) // len(tiles.whole.norms)
        stop, end = done + 1, leaf_slots(tiles, leaf)[1]
        while stop < min(len(slots), done + at_once) and slots[stop] < end:
            stop += 1
        filled = _list_from_leaf(listing, leaf, slots[done:stop], entries)
        if filled < 0:
            break
        done, entries = stop, filled
    return done, entries


@helper
def _list_from_leaf(listing: Listing, leaf: int, slots: Ints, entries: int) -> int:
    """Add the entries of some slots of a leaf. Return the new count, or -1 if there is no room."""
    _, tiles, search, workspace, stack = listing[:5]
    reach, root = -math.inf, common_root(search, slots)
    for slot in slots:
        reach, listing.counts[slot] = max(reach, search.reaches[slot]), 0
        if listing.lists_itself and search.visible[slot]:
            entries = _add(listing, entries, slot, slot, 0.0)
    # The leaf itself comes first, and then ever larger nodes round it.
    top = 0
    while 1 << top < tiles.leaves:
        top += 1
    for height in range(top):
        stack[top - 1 - height] = leaf >> height ^ 1
    stack[top], top, start = leaf, top + 1, leaf_slots(tiles, leaf)[0]
    while top and entries >= 0 and not search.abandoned[0]:
        top -= 1
        node = stack[top]
        if not (
            are_apart(root, search.node_roots[node]) and are_in_reach(tiles, leaf, node, reach)
        ):
            continue
        if node < tiles.leaves:
            stack[top], stack[top + 1], top = 2 * node + 1, 2 * node, top + 2
            continue
        measure_gaps(tiles, leaf, node, workspace.gaps[0])
        wanting = unfinished = 0
        for slot in slots:
            is_open, workspace.slots[0, wanting] = listing.counts[slot] < listing.most, slot
            wanting += is_open & (workspace.gaps[0, slot - start] <= search.reaches[slot])
            unfinished += is_open
        if not unfinished:
            break
        visible = list_visible(tiles, search, node, workspace.slots[1])
        sides = workspace.slots[0][:wanting], workspace.slots[1][:visible]
        count = multiply(tiles, search, workspace, sides, False, 0)
        listing.work[0] += count
        for entry in range(count):
            slot, other = workspace.pairs[entry, 0], workspace.pairs[entry, 1]
            if listing.counts[slot] < listing.most and entries >= 0:
                listing.work[1] += 1
                found = distance(listing.vectors, slot, other, search.limits[search.roots[slot]])
                if found < math.inf:
                    entries = _add(listing, entries, slot, other, found)
    return entries


@inline
def _add(listing: Listing, entries: int, slot: int, other: int, found: float) -> int:
    if not 0 <= entries < len(listing.owners):
        return -1
    listing.owners[entries], listing.others[entries] = slot, other
    listing.distances[entries] = found
    listing.counts[slot] += 1
    return entries + 1
