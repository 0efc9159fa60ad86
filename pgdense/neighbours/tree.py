"""A filter for objects in memory: a balanced tree over their boxes, in any number of dimensions.

One huge box among small ones swells only its own ancestors, so it costs a query a few more nodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.geometry.edges import box_gap, clear_box, cover_box
from pgdense.neighbours.metrics import box_reach
from pgdense.neighbours.multistep import UNKNOWN, Lists, Search

_LEAF = 16
_ROWS_PER_TASK = 512
_PAIRS_PER_BATCH = 1 << 16


class Tree(NamedTuple):
    rows: Ints  # leaf by leaf
    boxes: Floats  # a heap of 2 * leaves nodes, and after it one box for each of `rows`
    groups: Ints  # the lowest and the highest group under each node
    leaves: int


class TreeFilter:
    def __init__(self, search: Search, pool: Pool) -> None:
        self._pool, self._reach = pool, box_reach(search.metric, search.eps)
        self._groups = search.groups
        self._tree = build_tree(search.metric.boxes, search.groups, pool)
        self._places = np.empty(len(search.groups), np.int64)
        self._places[self._tree.rows] = np.arange(len(self._tree.rows))
        # Laid out as the tree's boxes are: the lowest entry under each node, then each row's own.
        self._known = np.append(
            np.empty(2 * self._tree.leaves, np.int64), search.known[self._tree.rows]
        )
        _spread_lowest(self._tree, self._known)

    def __call__(self, rows: Ints, consume: Callable[[Lists], None]) -> None:
        # In the tree's order, one row's candidates are mostly the last one's, and so in the cache.
        places = np.sort(self._places[rows])
        tasks = [(places[start:stop], consume) for start, stop in chunks(len(rows), _ROWS_PER_TASK)]
        self._pool.map(self._serve, tasks)

    def _serve(self, places: Ints, consume: Callable[[Lists], None]) -> None:
        tree = self._tree
        room = _PAIRS_PER_BATCH + len(tree.rows) + 1
        starts = np.empty(len(places) + 1, np.int64)
        others = np.empty(room, np.int64)
        bounds = np.empty(room)
        while len(places) and not self._pool.closed:
            done = _fill(
                tree, self._groups, self._known, places, self._reach**2, starts, others, bounds
            )
            consume(Lists(tree.rows[places[:done]], starts[: done + 1], others, bounds))
            places = places[done:]


def build_tree(boxes: Floats, groups: Ints, pool: Pool) -> Tree:
    """Over the rows whose group is not negative."""
    rows = np.flatnonzero(groups >= 0)
    leaves = 1 << ((len(rows) - 1) // _LEAF).bit_length()
    # Splitting by group first keeps groups that share a place from filling each other's lists.
    keys = np.empty((len(rows), 1 + boxes.shape[2]))
    _fill_keys(boxes, groups, rows, keys)
    parts = 1
    while parts < leaves:  # the top few levels one at a time, and then whole subtrees
        until = 2 * parts if parts < 16 else leaves
        pool.map(_arrange, [(keys, rows, part, parts, until) for part in range(parts)])
        parts = until
    nodes = np.empty((2 * leaves + len(rows), *boxes.shape[1:]))
    boxes.take(rows, axis=0, out=nodes[2 * leaves :], mode="clip")
    tree = Tree(rows, nodes, np.empty((2 * leaves, 2), np.int64), leaves)
    _fit_boxes(tree, groups[rows])
    return tree


@kernel
def _fill_keys(boxes: Floats, groups: Ints, rows: Ints, keys: Floats) -> None:
    for place, row in enumerate(rows):
        keys[place, 0] = groups[row]
        for axis in range(boxes.shape[2]):
            keys[place, 1 + axis] = boxes[row, 0, axis] / 2 + boxes[row, 1, axis] / 2


@inline
def leaf_span(part: int, parts: int, count: int) -> tuple[int, int]:
    return part * count // parts, (part + 1) * count // parts


@kernel
def _arrange(keys: Floats, rows: Ints, first: int, parts: int, until: int) -> None:
    """Split one of `parts` nodes at the median of its widest axis, and so on down to `until`."""
    last = first + 1
    while parts < until:
        for part in range(first, last):
            start, stop = leaf_span(part, parts, len(rows))
            widest, width = 0, 0.0
            for axis in range(keys.shape[1]):
                low, high = np.inf, -np.inf
                for place in range(start, stop, (stop - start) // 32 + 1):
                    low, high = min(low, keys[place, axis]), max(high, keys[place, axis])
                if high - low > width:
                    widest, width = axis, high - low if axis else np.inf
            _select(
                keys, widest, rows, start, stop - 1, leaf_span(2 * part, 2 * parts, len(rows))[1]
            )
        first, last, parts = 2 * first, 2 * last, 2 * parts


@inline
def _select(keys: Floats, axis: int, rows: Ints, left: int, right: int, wanted: int) -> None:
    """Hoare's selection."""
    while left < right:
        pivot, low, high = keys[wanted, axis], left, right
        while low <= high:
            while keys[low, axis] < pivot:
                low += 1
            while keys[high, axis] > pivot:
                high -= 1
            if low <= high:
                rows[low], rows[high] = rows[high], rows[low]
                for column in range(keys.shape[1]):
                    keys[low, column], keys[high, column] = keys[high, column], keys[low, column]
                low, high = low + 1, high - 1
        left, right = low if high < wanted else left, high if wanted < low else right


@kernel
def _fit_boxes(tree: Tree, groups: Ints) -> None:
    for node in range(2 * tree.leaves - 1, 0, -1):
        clear_box(tree.boxes, node)
        low, high = np.iinfo(np.int64).max, -1
        if node >= tree.leaves:
            start, stop = leaf_span(node - tree.leaves, tree.leaves, len(tree.rows))
            for place in range(start, stop):
                cover_box(tree.boxes, node, tree.boxes, 2 * tree.leaves + place)
                low, high = min(low, groups[place]), max(high, groups[place])
        else:
            for child in (2 * node, 2 * node + 1):
                cover_box(tree.boxes, node, tree.boxes, child)
                low, high = min(low, tree.groups[child, 0]), max(high, tree.groups[child, 1])
        tree.groups[node, 0], tree.groups[node, 1] = low, high


@kernel
def _spread_lowest(tree: Tree, values: Ints) -> None:
    for node in range(2 * tree.leaves - 1, 0, -1):
        start, stop = 2 * node, 2 * node + 2
        if node >= tree.leaves:
            start, stop = leaf_span(node - tree.leaves, tree.leaves, len(tree.rows))
            start, stop = start + 2 * tree.leaves, stop + 2 * tree.leaves
        values[node] = UNKNOWN
        for child in range(start, stop):
            values[node] = min(values[node], values[child])


@kernel
def _fill(
    tree: Tree,
    groups: Ints,
    known: Ints,
    places: Ints,
    reach2: float,
    starts: Ints,
    others: Ints,
    gaps: Floats,
) -> int:
    """List candidates until the batch is full. Returns the number of rows that it holds."""
    first_box, count = 2 * tree.leaves, 0
    starts[0] = 0
    for index, query in enumerate(places):
        group, node = groups[tree.rows[query]], 1
        own = known[first_box + query]
        highest = own if own == UNKNOWN else own - 1
        while node:
            in_group = tree.groups[node, 0] <= group <= tree.groups[node, 1]
            if (
                in_group
                and known[node] <= highest
                and box_gap(tree.boxes, node, first_box + query) <= reach2
            ):
                if node < tree.leaves:
                    node *= 2
                    continue
                start, stop = leaf_span(node - tree.leaves, tree.leaves, len(tree.rows))
                for place in range(start, stop):
                    gap = box_gap(tree.boxes, first_box + place, first_box + query)
                    others[count], gaps[count] = tree.rows[place], gap
                    count += (gap <= reach2) & (known[first_box + place] <= highest)
            # On to the next sibling of this node, or of its nearest ancestor that has one.
            while node % 2:
                node //= 2
            node += node > 0
        starts[index + 1] = count
        if count >= _PAIRS_PER_BATCH:
            return index + 1
    return len(places)
