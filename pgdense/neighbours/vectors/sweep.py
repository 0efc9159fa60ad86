"""Meets every pair of slots that a search wants, once, and serves both its ends."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from pgdense.compute.kernels import Floats, Ints, address_of, inline, separate
from pgdense.compute.pool import Pool
from pgdense.neighbours.vectors.distances import Vectors, distance
from pgdense.neighbours.vectors.products import (
    Search,
    Workspace,
    are_apart,
    are_in_reach,
    list_visible,
    measure_gaps,
    multiply,
    new_workspace,
    refresh,
    refresh_all,
)
from pgdense.neighbours.vectors.tiles import Tiles, leaf_slots

Result = TypeVar("Result")

STACK_SIZE = 192
_FEWEST_IN_A_PART = 2**15  # values; with fewer, handing out the work takes longer than doing it
_MOST_PARTS = 128


class Sweep(NamedTuple):
    """One thread walks two subtrees against each other with this."""

    vectors: Vectors
    tiles: Tiles
    search: Search
    workspace: Workspace
    # Pairs of nodes. The first row has their number and then a flag: whether the pair just above
    # the top has given candidates, so that its leaves may now want less.
    stack: Ints
    advance: Callable[..., int]  # `_advance`
    found: Ints  # the number of the tile's candidates
    work: Ints  # the numbers of candidates and of exact distances


def sweep_pairs(
    vectors: Vectors, tiles: Tiles, search: Search, pool: Pool, step: Callable[[Sweep], Result]
) -> tuple[list[Result], Ints]:
    """Call `step` for each pair of some subtrees, the nearest first. Return its results and work.

    Two calls that run at once never share a slot, so a step may write to both ends of a pair.
    """
    wanted = min(4 * pool.threads, tiles.whole.values.size // _FEWEST_IN_A_PART + 1, _MOST_PARTS)
    parts = min(1 << (wanted - 1).bit_length(), tiles.leaves)
    advance = address_of(_advance, tiles, search, new_workspace(tiles), np.empty((0, 2), np.int64))

    def meet(first: int, second: int) -> tuple[Result, Ints]:
        stack, work = np.empty((STACK_SIZE, 2), np.int64), np.zeros(2, np.int64)
        stack[:2] = (1, False), (first, second)
        workspace, found = new_workspace(tiles), np.zeros(1, np.int64)
        return step(Sweep(vectors, tiles, search, workspace, stack, advance, found, work)), work

    refresh_all(tiles, search)
    done = []
    for turn in range(parts):
        calls = [(part, part ^ turn) for part in range(parts, 2 * parts) if part <= part ^ turn]
        done += pool.map(meet, calls, (turn, parts))
    return [result for result, _ in done], np.sum([work for _, work in done], axis=0)


@inline
def next_tile(sweep: Sweep) -> bool:
    """List the candidates of the next tile that has any in the workspace, or return False."""
    sweep.found[0] = sweep.advance(sweep.tiles, sweep.search, sweep.workspace, sweep.stack)
    sweep.work[0] += sweep.found[0]
    return sweep.found[0] > 0


@inline
def measure(sweep: Sweep, a: int, b: int, limit: float) -> float:
    sweep.work[1] += 1
    return distance(sweep.vectors, a, b, limit)


@separate
def _advance(tiles: Tiles, search: Search, workspace: Workspace, stack: Ints) -> int:
    top, found = stack[0, 0], 0
    if stack[0, 1]:
        for leaf in stack[top + 1]:
            refresh(tiles, search, leaf)
    while top and not found and not search.abandoned[0]:
        a, b, top = stack[top, 0], stack[top, 1], top - 1
        if not _may_meet(tiles, search, a, b):
            continue
        if a >= tiles.leaves:
            found = _between(tiles, search, workspace, a, b)
            continue
        for left, right in ((1, 0), (0, 1), (1, 1), (0, 0)):
            if a != b or left <= right:
                top += 1
                stack[top, 0], stack[top, 1] = 2 * a + left, 2 * b + right
    stack[0, 0], stack[0, 1] = top, found > 0
    return found


@inline
def _may_meet(tiles: Tiles, search: Search, a: int, b: int) -> bool:
    reach = max(search.node_reaches[a], search.node_reaches[b])
    return are_apart(search.node_roots[a], search.node_roots[b]) and are_in_reach(
        tiles, a, b, reach
    )


@inline
def _between(tiles: Tiles, search: Search, workspace: Workspace, a: int, b: int) -> int:
    """Multiply a's slots that may want any of b's, and then b's that may want the rest of a's."""
    rows, columns, gaps = workspace.slots[0], workspace.slots[1], workspace.gaps
    if a == b:
        rows = rows[: list_visible(tiles, search, a, rows)]
        return multiply(tiles, search, workspace, (rows, rows), True, 0)
    measure_gaps(tiles, a, b, gaps[0])
    measure_gaps(tiles, b, a, gaps[1])
    found = 0
    for turn, (own, other) in enumerate(((a, b), (b, a))):
        count = _pick(tiles, search, (own, other), gaps[turn], (True, -math.inf), rows)
        if count:
            reach = -math.inf
            for slot in rows[:count]:
                reach = max(reach, search.reaches[slot])
            near = _pick(tiles, search, (other, own), gaps[1 - turn], (turn == 0, reach), columns)
            found = multiply(tiles, search, workspace, (rows[:count], columns[:near]), True, found)
    return found


@inline
def _pick(
    tiles: Tiles,
    search: Search,
    leaves: tuple[int, int],
    gaps: Floats,
    choice: tuple[bool, float],
    room: Ints,
) -> int:
    """List some of the first leaf's slots, given their gaps to the second, and count them.

    The choice says whether to take those that may want any, and how near the others must be.
    """
    (start, stop), root = leaf_slots(tiles, leaves[0]), search.node_roots[leaves[1]]
    visible, roots = search.visible[start:stop], search.roots[start:stop]
    reaches, count = search.reaches[start:stop], np.uint64(0)
    for position in range(len(visible)):
        wants, is_near = gaps[position] <= reaches[position], gaps[position] <= choice[1]
        is_chosen = (wants & choice[0]) | ((not wants) & is_near)
        room[count] = start + position
        count += np.uint64(is_chosen & visible[position] & (roots[position] != root))
    return np.int64(count)  # type: ignore[return-value]
