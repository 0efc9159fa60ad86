"""Neighbours among shapes that must also pass a SQL predicate."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import ALL, Neighbours, Result
from pgdense.neighbours.multistep.refinement import (
    Filter,
    Search,
    bound_candidates,
    measure_candidates,
)
from pgdense.neighbours.objects import ShapeNeighbours
from pgdense.neighbours.pairs import Batch, DbscanRule, Unassigned


class QueriedNeighbours(ShapeNeighbours):
    """Only the database can test it, so every step asks the database."""

    def __init__(self, dataset: Dataset, pool: Pool) -> None:
        super().__init__(dataset, pool)
        assert dataset.database is not None
        self._database, self._all_rows = dataset.database, dataset.rows

    @staticmethod
    def accepts(dataset: Dataset) -> bool:
        return dataset.database is not None

    @property
    def _is_by_distance_alone(self) -> bool:
        return False

    @cached_property
    def originals(self) -> Ints:
        originals = super().originals
        # A predicate such as ST_Touches may part duplicates.
        rows, keys = np.flatnonzero(originals != np.arange(len(self))), self.rows.keys
        apart = rows[~self._database.are_neighbours(keys[rows], keys[originals[rows]])]
        originals[apart] = apart
        return originals

    def _candidates(self, search: Search, rule: DbscanRule) -> tuple[Search, Filter]:
        return search, self._database.filter(self._all_rows, search, self.pool)

    @cached_property
    def _filters(self) -> dict[float, tuple[Search, Filter]]:
        return {}

    def visit(
        self,
        radius: float,
        rows: Ints,
        consume: Callable[[Batch], Result],
        labels: Ints | None = None,
        apart: bool = False,
        most: int = ALL,
    ) -> list[Result]:
        if radius not in self._filters:
            search = self._search(radius)
            queries = self._database.filter(self._all_rows, search, self.pool)
            self._filters[radius] = search, queries
        (search, candidates), results = self._filters[radius], []
        objects = np.arange(len(self.boxes))[self.objects]

        def refine(batch: Batch) -> None:
            bound_candidates(search, batch)
            batch, own = batch.head(len(batch.rows)), np.arange(len(batch.rows))
            # The filter leaves out each row itself.
            positions = np.append(np.repeat(own, np.diff(batch.starts)), own)
            others = np.searchsorted(objects, np.append(batch.indices, batch.rows))
            asking = np.searchsorted(objects, batch.rows)
            batch = Batch.from_pairs(asking, positions, others, np.zeros(len(others)))
            batch = self._filtered(batch, labels, apart)
            pairs, (_, workspace, _) = (
                (objects[batch.owners()], objects[batch.indices]),
                self._scratch(),
            )
            measure_candidates(search, *pairs, batch.distances, workspace)
            self._candidate_pairs.append(len(batch.indices))
            batch = batch.where(batch.distances <= search.eps)
            batch.distances[:] *= self.space.reported_per_unit
            results.append(consume(batch))

        candidates(objects[np.sort(rows)], refine)
        return results

    def distance_range(self, radius: float, rows: Flags) -> Floats:
        return Neighbours.distance_range(self, radius, rows)

    def _unassigned(self, radius: float) -> Unassigned:
        return Neighbours._unassigned(self, radius)
