"""OPTICS's ordering of objects whose distances are costly.

A core has just one offer in the queue, to its best unvisited row, and makes the next only when that
one comes up. This is the extended seed list of Brecheisen, Kriegel and Pfeifle (2004): an offer
rests on a lower bound, and the distance is computed only if the offer reaches the front.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import pop, push
from pgdense.compute.kernels import Flags, Floats, Ints, helper, kernel
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.neighbours.tree.boxes import slots_of
from pgdense.neighbours.tree.traversal import (
    Traversal,
    descend,
    node_bound,
    pair_bound,
    refined,
    start_walk,
)
from pgdense.neighbours.tree.visits import VISITED, Visits, farthest_reach, mark_visited, rounded

_STEPS = 256


class _State(NamedTuple):
    visits: Visits
    postpones: bool  # whether an offer may rest on a lower bound
    slots: Ints  # by row
    originals: Ints  # by slot: a number that the duplicates of an object share
    has_offered: Flags  # by original
    visited: Ints  # the slots, by position in the ordering
    # The queue is a heap of offers: a reachability, and then a code that settles ties by the
    # target's row, then by the position of the core that offers. Its lowest bit says "exact".
    offers: Floats
    codes: Ints


class _Cursor(NamedTuple):
    visited: int
    queued: int
    first_row: int  # of the run; no lower row is still waiting
    turn: int


def visit_objects(
    traversal: Traversal, visits: Visits, slots: Ints, originals: Ints, pool: Pool
) -> None:
    metric, count = traversal.metric, len(slots)
    state = _State(
        visits=visits,
        # It pays unless the bound is a Python call.
        postpones=not metric.users_bound,
        slots=slots,
        originals=originals,
        has_offered=np.zeros(count, np.bool_),
        visited=np.empty(count, np.int64),
        offers=np.empty(count + 2),
        codes=np.empty(count + 2, np.int64),
    )
    cursor = _Cursor(0, 0, 0, 0)
    while cursor.visited < count:
        if cursor.queued + 2 >= len(state.offers):
            state = state._replace(offers=np.tile(state.offers, 2), codes=np.tile(state.codes, 2))
        [cursor] = pool.map(_advance, [(traversal, state, cursor)], (cursor.visited, count))


@kernel
def _advance(traversal: Traversal, state: _State, cursor: _Cursor) -> _Cursor:
    (index, metric, workspace, _), (visited, queued, first_row, turn) = traversal, cursor
    visits = state.visits
    for _step in range(_STEPS):
        if visited == len(state.visited) or queued + 2 >= len(state.offers):
            break
        reach, position, source, is_exact = math.inf, NONE, NONE, True
        if queued:
            reach = state.offers[0]
            code, queued = pop(state.offers, state.codes, queued), queued - 1
            row, position, is_exact = code >> 32, (code & 0xFFFFFFFF) >> 1, code & 1 == 1
            source = state.visited[position]
        else:
            while visits.waiting[state.slots[first_row]] == VISITED:
                first_row += 1
            row, turn = first_row, 0
        slot = state.slots[row]
        if visits.waiting[slot] != VISITED and is_exact:
            visits.reachabilities[slot], visits.predecessors[slot] = reach, source
            visits.runs[slot], visits.turns[slot], turn = first_row, turn, turn + 1
            state.visited[visited], visited = slot, visited + 1
            mark_visited(index.tree, visits, slot)
            # The duplicate of a core that has been visited can make no better offer than it did.
            is_duplicate = state.has_offered[state.originals[slot]]
            state.has_offered[state.originals[slot]] = True
            if visits.core_distances[slot] < math.inf and not is_duplicate:
                queued = _offer(traversal, state, queued, visited - 1, -1.0, row)
        elif visits.waiting[slot] != VISITED:
            core, scale = visits.core_distances[source], visits.scales[index.groups[source]]
            exact = refined(index, metric, workspace, (source, slot), reach, core, visits.limit)
            exact = rounded(max(exact, core), scale)
            if exact <= farthest_reach(visits, scale):
                push(state.offers, state.codes, queued, exact, row << 32 | position << 1 | 1)
                queued += 1
        # An exact offer that follows a postponed one does not move its core's search on.
        if position != NONE and not (state.postpones and is_exact):
            queued = _offer(traversal, state, queued, position, reach, row)
    return _Cursor(visited, queued, first_row, turn)


@helper
def _offer(
    traversal: Traversal,
    state: _State,
    queued: int,
    position: int,
    last_reach: float,
    last_row: int,
) -> int:
    """Queue a core's least (reachability, row) after its last one. Return the queue's length."""
    index, metric, workspace, stack = traversal
    visits, slot = state.visits, state.visited[position]
    scale, core = visits.scales[index.groups[slot]], visits.core_distances[slot]
    best, best_row = farthest_reach(visits, scale), VISITED
    top = start_walk(index, slot, stack)
    while top:
        top -= 1
        node = stack[top]
        if visits.node_waiting[node] == VISITED:
            continue
        bound = max(rounded(node_bound(index, node, slot), scale), core)
        if bound > best or (bound == best and visits.node_waiting[node] > best_row):
            continue
        if node < index.tree.leaves:
            top = descend(index, node, slot, stack, top)
            continue
        for other in slots_of(index.tree, node):
            row = visits.waiting[other]
            if row == VISITED:
                continue
            reach = max(rounded(pair_bound(index, metric, slot, other), scale), core)
            if (reach, row) < (best, best_row) and not state.postpones:
                most = best + 1 / scale if scale else best
                reach = refined(index, metric, workspace, (slot, other), reach, core, most)
                reach = max(rounded(reach, scale), core)
            is_new = reach > last_reach or (reach == last_reach and row > last_row)
            if is_new and (reach < best or (reach == best and row < best_row)):
                best, best_row = reach, row
    if best_row == VISITED:
        return queued
    code = best_row << 32 | position << 1 | (not state.postpones)
    push(state.offers, state.codes, queued, best, code)
    return queued + 1
