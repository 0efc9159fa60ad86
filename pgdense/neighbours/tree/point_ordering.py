"""OPTICS's ordering of points, in a time that hardly grows with max_eps.

As in the textbook, a core offers its neighbours a reachability, and the queue keeps each row's
least. But at first it does so only up to its *horizon*, a few times its core distance. Farther
offers seldom win, so the cores of a leaf leave them to one entry in the queue. When that comes up,
the leaf makes its least offer, and waits behind it.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import KeyedHeap, lower_key, pop_item
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool
from pgdense.compute.ragged import grouped
from pgdense.compute.rows import NONE
from pgdense.geometry.edges import squared_distance
from pgdense.neighbours.tree.boxes import LEAF, Tree, leaf_of, leaf_starts, slots_of
from pgdense.neighbours.tree.parts import find_parts
from pgdense.neighbours.tree.point_boxes import (
    EMPTY,
    Box,
    point_at,
    square_above,
    squared_box_gap,
    squared_gap,
    widened,
)
from pgdense.neighbours.tree.traversal import Traversal, holds_group
from pgdense.neighbours.tree.visits import VISITED, Visits, farthest_reach, mark_visited, rounded

# In core distances. A core that is near enough to max_eps makes all its offers at once.
_HORIZON, _NEAR_ENOUGH = 2.0, 3.0
_STEPS_PER_CALL = 1 << 19
_LEAVES_PER_TASK = 512


class _Search(NamedTuple):
    """One thread orders some parts with this."""

    tree: Tree
    groups: Ints
    visits: Visits
    # By slot: any offer that it has yet to make is at least this, which is infinite if it has none.
    horizons: Floats
    # An item is a slot, ranked by its row, or a leaf, numbered on from the last slot. So a leaf
    # follows the slot whose rank it takes.
    queue: KeyedHeap
    stack: Ints
    sources: Ints  # room for the slots of a leaf


class _Run(NamedTuple):
    first_row: int  # all lower rows have been visited, though not all are marked so
    group: int
    scale: float
    limit: float


class _Cursor(NamedTuple):
    started: int  # of the cores
    turn: int
    queued: int


def visit_points(traversal: Traversal, visits: Visits, slots: Ints, pool: Pool) -> None:
    """Visit the cores and all that they reach. Any other row stays a run of its own."""
    index, is_core = traversal.tree_index, np.isfinite(visits.core_distances)
    tree, coarsest = index.tree, visits.scales.min(where=visits.scales > 0, initial=np.inf)
    parts = find_parts(tree, is_core, visits.limit + 1 / coarsest, traversal.stack)
    # A task is some parts that are near each other in the tree. The largest goes first.
    tasks = (np.bincount(parts).cumsum() // _LEAVES_PER_TASK)[parts]  # by leaf
    leaves, owners = np.bincount(tasks), np.repeat(tasks, np.diff(leaf_starts(tree)))
    cores, starts = grouped(np.where(is_core, owners, NONE), len(leaves), slots)
    horizons, nodes = np.full(len(slots), np.inf), np.full(len(slots) + tree.leaves, NONE, np.int32)

    def search_for(task: int) -> _Search:
        room, stack = leaves[task] * (LEAF + 1), traversal.stack.copy()
        queue = KeyedHeap(np.empty(room), np.empty(room, np.int64), nodes)
        return _Search(tree, index.groups, visits, horizons, queue, stack, np.empty(LEAF, np.int64))

    calls = [
        (search_for(task), cores[starts[task] : starts[task + 1]], _Cursor(0, 0, 0))
        for task in np.argsort(-leaves)
        if starts[task] < starts[task + 1]
    ]
    while calls:
        progress = int(np.count_nonzero(visits.waiting == VISITED)), len(slots)
        arguments = [(*call, _STEPS_PER_CALL, pool.abandoned) for call in calls]
        cursors = pool.map(_advance, arguments, progress)
        calls = [
            (search, own, cursor)
            for (search, own, _), cursor in zip(calls, cursors, strict=True)
            if cursor.queued or cursor.started < len(own)
        ]


@kernel
def _advance(
    search: _Search, cores: Ints, cursor: _Cursor, steps: int, abandoned: Flags
) -> _Cursor:
    """Take some steps. `cores` has their slots, in the order of their rows."""
    visits, (started, turn, queued) = search.visits, cursor
    for _step in range(steps):
        level = math.inf
        if abandoned[0]:
            break
        if queued:
            level = search.queue.keys[0]
            item, queued = pop_item(search.queue, queued), queued - 1
        else:
            while started < len(cores) and visits.waiting[cores[started]] == VISITED:
                started += 1
            if started == len(cores):
                break
            item, started, turn = cores[started], started + 1, 0
        first = cores[started - 1]
        scale = visits.scales[search.groups[first]]
        run = _Run(visits.runs[first], search.groups[first], scale, farthest_reach(visits, scale))
        if item >= len(visits.runs):
            queued = _offer_far(search, run, item, level, queued)
            continue
        visits.runs[item], visits.turns[item], turn = run.first_row, turn, turn + 1
        mark_visited(search.tree, visits, item)
        # The duplicate of a core that has been visited can make no better offer than it did.
        core = visits.core_distances[item]
        if core < math.inf and (core > 0 or level > 0):
            queued = _offer_near(search, run, item, queued)
    return _Cursor(started, turn, queued)


@inline
def _offer_near(search: _Search, run: _Run, slot: int, queued: int) -> int:
    """Make a core's offers up to its horizon, and return the queue's length."""
    tree, visits, stack = search.tree, search.visits, search.stack
    core, point, leaf = visits.core_distances[slot], point_at(tree, slot), leaf_of(tree, slot)
    horizon = run.limit if run.limit <= _NEAR_ENOUGH * core else _HORIZON * core
    beyond = _square_beyond(run, horizon)
    top = _start_walk(search, run, leaf, (point, point), beyond)
    while top:
        top -= 1
        node = stack[np.uint64(top)]
        if node < tree.leaves:
            for child in range(2 * node, 2 * node + 2):
                stack[np.uint64(top)] = child
                top += _is_waiting(search, run, child) & (squared_gap(tree, child, point) < beyond)
            continue
        found = top  # few rows pass, so they are first picked out with no branch
        for other in slots_of(tree, node):
            held = visits.reachabilities[np.uint64(other)]
            squared = squared_distance(point_at(tree, other), point)
            is_better = (core < held) & (squared < min(beyond, _square_beyond(run, held)))
            stack[np.uint64(found)] = other
            found += is_better & (visits.waiting[np.uint64(other)] != VISITED)
        for entry in range(top, found):
            other = stack[np.uint64(entry)]
            reach = _reach(run, squared_distance(point_at(tree, other), point), core)
            is_better = (reach < visits.reachabilities[other]) & (reach <= run.limit)
            if is_better & _is_open(search, run, other):
                queued = _offer(search, slot, other, reach, queued)
    if horizon == run.limit:
        return queued
    search.horizons[slot] = horizon
    return lower_key(search.queue, queued, horizon, NONE, len(visits.runs) + leaf - tree.leaves)


@inline
def _offer_far(search: _Search, run: _Run, item: int, level: float, queued: int) -> int:
    """Make the least offer of a leaf that has come up at a level, and return the queue's length.

    Every offer below the level has been taken. So for cores no higher, only the distance counts.
    """
    tree, visits, horizons = search.tree, search.visits, search.horizons
    leaf, count, key = item - len(visits.runs) + tree.leaves, 0, math.inf
    for slot in slots_of(tree, leaf):
        search.sources[count], is_low = slot, visits.core_distances[slot] <= level
        count += is_low & (horizons[slot] < math.inf)
        key = min(key, math.inf if is_low else horizons[slot])
    sources, rank = search.sources[:count], NONE
    reach, target = _nearest_open(search, run, leaf, sources, level)
    source = NONE
    for slot in sources:
        horizons[slot] = max(horizons[slot], reach)
        squared = squared_distance(point_at(tree, slot), point_at(tree, max(target, 0)))
        core = visits.core_distances[slot]
        if _reach(run, squared, core) == reach and _is_earlier(visits, slot, source):
            source = slot
    if target != NONE:
        held, holder = visits.reachabilities[target], visits.predecessors[target]
        if reach < held or (reach == held and _is_earlier(visits, source, holder)):
            queued = _offer(search, source, target, reach, queued)
        if reach < key:
            key, rank = reach, visits.waiting[target]
    return lower_key(search.queue, queued, key, rank, item) if key < math.inf else queued


@inline
def _nearest_open(
    search: _Search, run: _Run, leaf: int, sources: Ints, level: float
) -> tuple[float, int]:
    """Return the least reach from some slots of a leaf, and the slot of the lowest row at it."""
    tree, visits, stack, box = search.tree, search.visits, search.stack, EMPTY
    for source in sources:
        box = widened(box, point_at(tree, source))
    best, best_row, target, beyond = run.limit, VISITED, NONE, _square_beyond(run, run.limit)
    top = _start_walk(search, run, leaf, box, beyond)
    while top:
        top -= 1
        node, squared = stack[np.uint64(top)], math.inf
        if squared_box_gap(tree, node, box) > beyond:
            continue
        for source in sources:
            squared = min(squared, squared_gap(tree, node, point_at(tree, source)))
        reach, slot = _reach(run, squared, level), node - 2 * tree.leaves  # slots follow the nodes
        row = visits.node_waiting[node] if slot < 0 else visits.waiting[slot]
        if reach > best or (reach == best and row > best_row):
            continue
        if slot >= 0:
            best, best_row, target, beyond = reach, row, slot, _square_beyond(run, reach)
        elif node < tree.leaves:
            flip = squared_box_gap(tree, 2 * node, box) <= squared_box_gap(tree, 2 * node + 1, box)
            for side in range(2):
                child = stack[np.uint64(top)] = 2 * node + (side ^ flip)
                top += _is_waiting(search, run, child)
        else:
            for other in slots_of(tree, node):
                child = stack[np.uint64(top)] = 2 * tree.leaves + other
                top += _is_open(search, run, other) & (squared_box_gap(tree, child, box) < beyond)
    return math.inf if target == NONE else best, target


@inline
def _start_walk(search: _Search, run: _Run, leaf: int, box: Box, beyond: float) -> int:
    """Stack the largest nodes round a leaf that are near a box in it, and the leaf on top."""
    tree, stack, top = search.tree, search.stack, 0
    for height in range(tree.height - 1, -1, -1):
        node = stack[np.uint64(top)] = leaf >> height ^ 1
        top += _is_waiting(search, run, node) & (squared_box_gap(tree, node, box) < beyond)
    stack[top] = leaf
    return top + _is_waiting(search, run, leaf)


@inline
def _offer(search: _Search, source: int, slot: int, reach: float, queued: int) -> int:
    visits = search.visits
    visits.reachabilities[slot], visits.predecessors[slot] = reach, source
    return lower_key(search.queue, queued, reach, visits.waiting[slot], slot)


@inline
def _is_waiting(search: _Search, run: _Run, node: int) -> bool:
    has_rows = search.visits.node_waiting[np.uint64(node)] != VISITED
    return has_rows & holds_group(search.tree, node, run.group)


@inline
def _is_open(search: _Search, run: _Run, slot: int) -> bool:
    row, group = search.visits.waiting[np.uint64(slot)], search.groups[np.uint64(slot)]
    return (run.first_row < row) & (row != VISITED) & (group == run.group)


@inline
def _is_earlier(visits: Visits, slot: int, other: int) -> bool:
    return other == NONE or visits.turns[slot] < visits.turns[other]


@inline
def _reach(run: _Run, squared: float, core: float) -> float:
    return max(rounded(math.sqrt(squared), run.scale), core)


@inline
def _square_beyond(run: _Run, reach: float) -> float:
    """Return a number above every squared distance that can be rounded to a reach."""
    return square_above(reach + (1 / run.scale if run.scale else 0.0))
