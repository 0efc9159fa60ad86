"""Meets every pair of slots that a search wants, once, and serves both its ends."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from pgdense.compute.kernels import Ints, address_of, inline, separate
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
    """Multiply a's wanting slots by all of b, and then b's wanting slots by the rest of a."""
    slots = workspace.slots
    if a == b:
        rows = slots[0][: list_visible(tiles, search, a, slots[0])]
        return multiply(tiles, search, workspace, (rows, rows), True, 0)
    (wanting, others), found = _split(tiles, search, workspace, (a, b), slots[1]), 0
    if wanting:
        sides = slots[0][:wanting], slots[2][: list_visible(tiles, search, b, slots[2])]
        found = multiply(tiles, search, workspace, sides, True, found)
    if others:
        wanting, _ = _split(tiles, search, workspace, (b, a), slots[2])
        sides = slots[0][:wanting], slots[1][:others]
        found = multiply(tiles, search, workspace, sides, True, found)
    return found


@inline
def _split(
    tiles: Tiles, search: Search, workspace: Workspace, leaves: tuple[int, int], rest: Ints
) -> tuple[int, int]:
    """List the first leaf's slots that may want any of the second's, and the rest. Count both."""
    (start, stop), root = leaf_slots(tiles, leaves[0]), search.node_roots[leaves[1]]
    measure_gaps(tiles, leaves[0], leaves[1], workspace.gaps)
    visible, roots = search.visible[start:stop], search.roots[start:stop]
    reaches, wanting, others = search.reaches[start:stop], np.uint64(0), np.uint64(0)
    for position in range(len(visible)):
        is_seen = visible[position] & (roots[position] != root)
        wants = workspace.gaps[position] <= reaches[position]
        workspace.slots[0, wanting] = rest[others] = start + position
        wanting += np.uint64(is_seen & wants)
        others += np.uint64(is_seen & (not wants))
    return np.int64(wanting), np.int64(others)  # type: ignore[return-value]
