"""OPTICS's ordering on the tree.

The textbook loop offers each core's reachability to all its neighbours. Here a core has just one
offer in the queue, to its best unvisited row, and makes the next only when that one comes up. So
the work does not grow with max_eps, which may be infinite.

For costly distances this is the extended seed list of Brecheisen, Kriegel and Pfeifle (2004): an
offer rests on a lower bound, and the distance is computed only if the offer reaches the front.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import pop, push
from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.compute.weights import medians
from pgdense.neighbours.metrics import EUCLIDEAN
from pgdense.neighbours.pairs import Ordering
from pgdense.neighbours.tree.boxes import Tree, fold_nodes, leaf_of, slots_of
from pgdense.neighbours.tree.traversal import (
    Traversal,
    descend,
    node_bound,
    pair_bound,
    refined,
    start_walk,
)

_VISITED = 2**31 - 1  # in place of a row


class _State(NamedTuple):
    limit: float
    postpones: bool  # whether an offer may rest on a lower bound
    scales: Floats  # by group: the precision of its reachabilities, or 0 for all there is
    slots: Ints  # by row
    # By slot.
    core_distances: Floats
    waiting: Ints  # the row, until it is visited
    originals: Ints  # a number that the duplicates of a complex object share
    node_waiting: Ints  # the lowest waiting row under each node
    has_offered: Flags  # by original
    # By position in the ordering.
    visits: Ints  # the slot
    reachabilities: Floats
    predecessors: Ints  # the position
    # The queue is a heap of offers: a reachability, and then a code that settles ties by the
    # target's row, then by the position of the core that offers. Its lowest bit says "exact".
    offers: Floats
    codes: Ints


class _Cursor(NamedTuple):
    visited: int
    queued: int
    first_waiting: int  # no lower row is still waiting


def order_rows(
    traversal: Traversal,
    rows: Ints,
    originals: Ints,
    core_distances: Floats,
    errors: Floats,
    limit: float,
    pool: Pool,
) -> Ordering:
    """Order the rows, in the tree's measure. The arrays given are by slot."""
    (index, metric, *_), count = traversal, len(rows)
    scales = _decimal_scales(core_distances, errors, index.groups)
    if scales.any():
        rounded, core_distances = np.flatnonzero(scales[index.groups]), core_distances.copy()
        scale = scales[index.groups[rounded]]
        core_distances[rounded] = np.rint(core_distances[rounded] * scale) / scale
    slots = np.empty(count, np.int64)
    slots[rows] = np.arange(count)
    state = _State(
        limit=limit,
        # It pays unless the distance is as cheap as a search, or the bound is a Python call.
        postpones=metric is not None and metric.kind != EUCLIDEAN and not metric.users_bound,
        scales=scales,
        slots=slots,
        core_distances=core_distances,
        waiting=rows.copy(),
        originals=originals,
        node_waiting=fold_nodes(index.tree, rows, np.minimum),
        has_offered=np.zeros(count, np.bool_),
        visits=np.empty(count, np.int64),
        reachabilities=np.empty(count),
        predecessors=np.empty(count, np.int64),
        offers=np.empty(count + 2),
        codes=np.empty(count + 2, np.int64),
    )
    cursor, steps = _Cursor(0, 0, 0), 256 if metric else 16_384
    while cursor.visited < count:
        if cursor.queued + 2 >= len(state.offers):
            state = state._replace(offers=np.tile(state.offers, 2), codes=np.tile(state.codes, 2))
        [cursor] = pool.map(_advance, [(traversal, state, cursor, steps)], (cursor.visited, count))
    visited, positions = rows[state.visits], np.empty(count, np.int64)
    positions[visited] = np.arange(count)
    predecessors = np.append(visited, NONE)[state.predecessors[positions]]
    return Ordering(positions, state.reachabilities[positions], core_distances[slots], predecessors)


def _decimal_scales(distances: Floats, errors: Floats, groups: Ints) -> Floats:
    """Return for each group a power of ten at whose precision equal distances are equal, or 0.

    Only a group with many distances that differ by rounding alone, as in a grid, gets one.
    """
    sizes = np.bincount(groups)
    errors, owners = medians(errors, groups, len(sizes)), np.repeat(np.arange(len(sizes)), sizes)
    values = np.sort(distances) if len(sizes) == 1 else distances[np.lexsort((distances, groups))]
    with np.errstate(invalid="ignore", divide="ignore"):
        is_near = (np.diff(values) <= 4 * errors[owners[1:]]) & (owners[1:] == owners[:-1])
        scales = 10.0 ** np.floor(-np.log10(100 * errors))
    edges = np.flatnonzero(np.diff(is_near, prepend=False, append=False))
    firsts, lasts = edges[::2], edges[1::2]  # of each run of near values
    # Distances that are themselves hardly above the rounding must be left as they are.
    is_blurred = (values[firsts] < values[lasts]) & (values[firsts] > 1e5 * errors[owners[firsts]])
    blurred = np.bincount(owners[firsts], is_blurred * (lasts - firsts), len(sizes))
    return np.where((blurred > sizes / 20) & (scales < 1e200), scales, 0.0)


@kernel
def _advance(traversal: Traversal, state: _State, cursor: _Cursor, steps: int) -> _Cursor:
    (index, metric, workspace, _), (visited, queued, first_waiting) = traversal, cursor
    for _step in range(steps):
        if visited == len(state.visits) or queued + 2 >= len(state.offers):
            break
        reach, position, is_exact = math.inf, NONE, True
        if queued:
            reach = state.offers[0]
            code, queued = pop(state.offers, state.codes, queued), queued - 1
            row, position, is_exact = code >> 32, (code & 0xFFFFFFFF) >> 1, code & 1 == 1
        else:
            while state.waiting[state.slots[first_waiting]] == _VISITED:
                first_waiting += 1
            row = first_waiting
        slot = state.slots[row]
        if state.waiting[slot] != _VISITED and is_exact:
            state.visits[visited], state.reachabilities[visited] = slot, reach
            state.predecessors[visited], visited = position, visited + 1
            _mark_visited(index.tree, state, slot)
            # The duplicate of a core that has been visited can make no better offer than it did.
            is_duplicate = metric is None and reach == 0 and state.core_distances[slot] == 0
            is_duplicate |= state.has_offered[state.originals[slot]]
            state.has_offered[state.originals[slot]] = True
            if state.core_distances[slot] < math.inf and not is_duplicate:
                queued = _offer(traversal, state, queued, visited - 1, -1.0, 0)
        elif state.waiting[slot] != _VISITED:
            source = state.visits[position]
            core, scale = state.core_distances[source], state.scales[index.groups[source]]
            exact = refined(index, metric, workspace, (source, slot), reach, core, state.limit)
            exact = _rounded(max(exact, core), scale)
            if exact <= _rounded(state.limit, scale) and exact < math.inf:
                push(state.offers, state.codes, queued, exact, row << 32 | position << 1 | 1)
                queued += 1
        # An exact offer that follows a postponed one does not move its core's search on.
        if position != NONE and not (state.postpones and is_exact):
            queued = _offer(traversal, state, queued, position, reach, row)
    return _Cursor(visited, queued, first_waiting)


@inline
def _mark_visited(tree: Tree, state: _State, slot: int) -> None:
    state.waiting[slot] = lowest = _VISITED
    node = leaf_of(tree, slot)
    for other in slots_of(tree, node):
        lowest = min(lowest, state.waiting[other])
    while node and state.node_waiting[node] != lowest:
        state.node_waiting[node] = lowest
        node, lowest = node // 2, min(lowest, state.node_waiting[node ^ 1])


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
    (index, metric, workspace, stack), slot = traversal, state.visits[position]
    scale, core = state.scales[index.groups[slot]], state.core_distances[slot]
    best, best_row = min(_rounded(state.limit, scale), 1e308), _VISITED
    top = start_walk(index, slot, stack)
    while top:
        top -= 1
        node = stack[top]
        if state.node_waiting[node] == _VISITED:
            continue
        bound = max(_rounded(node_bound(index, node, slot), scale), core)
        if bound > best or (bound == best and state.node_waiting[node] > best_row):
            continue
        if node < index.tree.leaves:
            top = descend(index, node, slot, stack, top)
            continue
        for other in slots_of(index.tree, node):
            row = state.waiting[other]
            if row == _VISITED:
                continue
            reach = max(_rounded(pair_bound(index, metric, slot, other), scale), core)
            if metric is not None and (reach, row) < (best, best_row) and not state.postpones:
                most = best + 1 / scale if scale else best
                reach = refined(index, metric, workspace, (slot, other), reach, core, most)
                reach = max(_rounded(reach, scale), core)
            is_new = reach > last_reach or (reach == last_reach and row > last_row)
            if is_new and (reach < best or (reach == best and row < best_row)):
                best, best_row = reach, row
    if best_row == _VISITED:
        return queued
    code = best_row << 32 | position << 1 | (not state.postpones)
    push(state.offers, state.codes, queued, best, code)
    return queued + 1


@inline
def _rounded(distance: float, scale: float) -> float:
    """Round a distance, so that keys and not rounding errors settle the ties in a grid."""
    return np.rint(distance * scale) / scale if scale else distance
