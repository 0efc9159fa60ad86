"""Lists candidates from a tree in memory, where a query to the database would cost more."""

from collections.abc import Callable

import numpy as np

from pgdense.compute.kernels import Ints, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.geometry.edges import squared_box_distance
from pgdense.neighbours.metrics import filter_boxes
from pgdense.neighbours.multistep.refinement import UNKNOWN, Search
from pgdense.neighbours.pairs import Batch, empty_batch
from pgdense.neighbours.tree.boxes import Tree, build_tree, fold_nodes, slots_of

_ROWS_PER_TASK = 512
_PAIRS_PER_BATCH = 1 << 16


class TreeFilter:
    def __init__(self, search: Search, pool: Pool) -> None:
        self._pool, (boxes, self._reach) = pool, filter_boxes(search.metric, search.eps)
        self._tree = tree = build_tree(boxes, search.groups, pool)
        self._groups, known = search.groups[tree.objects], search.known[tree.objects]
        self._slots = np.empty(len(search.groups), np.int64)
        self._slots[tree.objects] = np.arange(len(tree.objects))
        # Laid out as the tree's boxes are: the lowest entry under each node, then each slot's own.
        self._known = np.append(fold_nodes(tree, known, np.minimum), known)

    def __call__(self, rows: Ints, consume: Callable[[Batch], None]) -> None:
        # In the tree's order, one row's candidates are mostly the last one's, and so in the cache.
        slots = np.sort(self._slots[rows])
        tasks = [(slots[start:stop], consume) for start, stop in chunks(len(rows), _ROWS_PER_TASK)]
        self._pool.map(self._serve, tasks)

    def _serve(self, slots: Ints, consume: Callable[[Batch], None]) -> None:
        tree = self._tree
        batch = empty_batch(slots, _PAIRS_PER_BATCH + len(tree.objects) + 1)
        while len(batch.rows) and not self._pool.closed:
            done = _fill(tree, self._groups, self._known, self._reach**2, batch)
            consume(batch.head(done)._replace(rows=tree.objects[batch.rows[:done]]))
            batch = batch._replace(rows=batch.rows[done:])


@kernel
def _fill(tree: Tree, groups: Ints, known: Ints, squared_reach: float, batch: Batch) -> int:
    """List the candidates of some slots until the batch is full. Return how many are done."""
    first_box, count = 2 * tree.leaves, 0
    batch.starts[0] = 0
    for index, query in enumerate(batch.rows):
        group, own, node = groups[query], known[first_box + query], 1
        highest = own if own == UNKNOWN else own - 1
        while node:
            if (
                tree.groups[node, 0] <= group <= tree.groups[node, 1]
                and known[node] <= highest
                and squared_box_distance(tree.boxes, node, first_box + query) <= squared_reach
            ):
                if node < tree.leaves:
                    node *= 2
                    continue
                for slot in slots_of(tree, node):
                    gap = squared_box_distance(tree.boxes, first_box + slot, first_box + query)
                    entry = np.uint64(count)  # spares numba's check for a negative index
                    batch.indices[entry], batch.distances[entry] = tree.objects[slot], gap
                    count += (gap <= squared_reach) & (known[first_box + slot] <= highest)
            # Go on to the next sibling of this node, or of its nearest ancestor that has one.
            while node % 2:
                node //= 2
            node += node > 0
        batch.starts[index + 1] = count
        if count >= _PAIRS_PER_BATCH:
            return index + 1
    return len(batch.rows)
