"""All that an algorithm sees of the data.

A kind of neighbour has only to say what it `accepts`, and to `search`. Each step is defined here in
those terms, and the grid and the tree override some with quicker ways to the same answer.
"""

import copy
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, least_of_each, ranges
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import flatten, unite_pairs
from pgdense.compute.weights import fixed_point
from pgdense.errors import ParameterError
from pgdense.neighbours import exhaustive
from pgdense.neighbours.pairs import Batch, Links, Ordering, Unassigned

if TYPE_CHECKING:
    from pgdense.neighbours.dataset import Dataset

Result = TypeVar("Result")

ALL = 2**40  # in place of a number of neighbours
_PAIRS_PER_SEARCH = 2**20  # at most, if every row is near every other


class Work(NamedTuple):
    candidate_pairs: int = 0
    exact_distances: int = 0


class Neighbours(ABC):
    """Rows are numbered from 0 in key order, and distances are in the result's unit.

    Two rows are neighbours if they are in one group and at most a radius apart. A row is its own
    neighbour. Neighbours come a batch at a time, and are never all kept.
    """

    is_subset = False
    tests_predicate = False
    calls_user = False  # whether each distance is a call of a user's function

    def __init__(self, dataset: "Dataset", pool: Pool) -> None:
        valid = dataset.rows.valid
        self.rows, self.space, self.pool = dataset.rows.where(valid), dataset.space, pool
        self.groups: Ints = (  # NONE for a row that is outside a subset
            np.zeros(len(self.rows), np.int64) if dataset.groups is None else dataset.groups[valid]
        )
        self.windows: list[tuple[Floats, float]] = []
        self._resources = ExitStack()
        # Threads and views append to these. A count may be an array that a kernel still adds to.
        self._candidate_pairs: list[int] = []
        self._exact_distances: list[Any] = []

    @staticmethod
    @abstractmethod
    def accepts(dataset: "Dataset") -> bool: ...

    def search(self, rows: Ints, radius: float) -> Batch:
        """List all the rows within a radius, which may be infinite, of each of these.

        Each row must list itself, at exactly 0. Groups may be ignored. It is called from several
        threads. To work in blocks, no distance may be shorter than the straight line. A kind that
        overrides `visit` can do without it.
        """
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    @property
    def work(self) -> Work:
        return Work(sum(self._candidate_pairs), int(np.sum(sum(self._exact_distances))))

    # Views

    def within(self, values: Floats, limit: float) -> Self:
        """Return a view in which neighbours must also differ by at most `limit` in some value."""
        return self._view(windows=[*self.windows, (values, limit)])

    def subset(self, keep: Flags) -> Self:
        """Return a view in which the other rows have no neighbours, and are noise."""
        return self._view(groups=np.where(keep, self.groups, NONE), is_subset=True)

    def with_weights(self, weights: Floats) -> Self:
        """Return a view that shares the duplicates and any index, as weights shape neither."""
        shared = {name: vars(self)[name] for name in ("originals", "_index") if name in vars(self)}
        return self._view(rows=self.rows.with_weights(weights), **shared)

    def moved(self, lows: Floats, highs: Floats | None = None) -> "Neighbours":
        """Return a view with the rows at other `coordinates`, or spread over boxes."""
        raise NeedsCoordinatesError

    def _view(self, **changes: Any) -> Self:
        view = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(view, name)
        vars(view).update(changes)
        return view

    # Facts about the rows

    def coordinates(self) -> Floats:
        """Return Cartesian coordinates in the space's unit, if the rows are points or vectors."""
        raise NeedsCoordinatesError

    def to_coordinates(self, length: float) -> float:
        """Return the straight line between the `coordinates` of rows that are this far apart."""
        return self.space.from_length(length)

    def surface_points(self) -> Floats | None:
        """Return a Cartesian point for each row, if they lie on a plane or on the ground."""
        return None

    def sort_keys(self) -> Floats:
        """Return coordinates by which rows can be put in an order that owes nothing to keys."""
        return self.rows.places

    def rounding_errors(self) -> Floats:
        """Return how far rounding alone can set apart two equal distances near each row."""
        return np.zeros(len(self))

    def coincident(self) -> Ints:
        """Return for each row the lowest row that is at distance 0."""
        labels, _ = self.dbscan(0.0, is_core=np.ones(len(self), np.bool_))
        _, firsts, positions = np.unique(labels, return_index=True, return_inverse=True)
        return firsts[positions]

    @cached_property
    def originals(self) -> Ints:
        """A batch may list just one row for all its duplicates. This has that one for each row."""
        return np.arange(len(self))

    @cached_property
    def multiplicity(self) -> Floats:
        """A row in a batch stands for this many."""
        return np.bincount(self.originals, minlength=len(self)).astype(np.float64)

    # Steps at a radius

    def pairs(
        self,
        radius: float,
        select: Callable[[Batch], Sequence[Any]],
        rows: Flags | None = None,
        labels: Ints | None = None,
        apart: bool = False,
    ) -> list[Any]:
        """Return the table that `select` makes of the neighbours of these rows, or of all.

        It gives columns, the first of which holds the batch's rows, any number of times each. They
        come back sorted by it. With `labels`, no neighbour is listed whose label is NONE or, if
        `apart`, the same as the row's.
        """
        nothing = Batch(self.originals[:0], np.zeros(1, np.int64), self.originals[:0], np.empty(0))
        tables = self.visit(radius, self._distinct(rows), select, labels, apart)
        owners, *columns = map(np.concatenate, zip(select(nothing), *tables, strict=True))
        del tables
        wanted = np.arange(len(self)) if rows is None else np.flatnonzero(rows)
        order, starts = grouped(owners, len(self))
        entries, firsts = ranges(starts, self.originals[wanted])
        return [np.repeat(wanted, np.diff(firsts)), *(column[order[entries]] for column in columns)]

    def count(
        self,
        radius: float,
        membership: Callable[[Floats], Floats] | None = None,
        enough: float = math.inf,
        rows: Flags | None = None,
    ) -> Floats:
        """Sum the weights of each row's neighbours, times their memberships, up to `enough`.

        Sums are of integers, so that order cannot matter, and are good to eight digits.
        """
        weights: Any = self.multiplicity
        if self.rows.weights is not None:
            weights = np.bincount(self.originals, np.minimum(self.rows.weights, 1e150), len(self))
        largest = enough if math.isfinite(enough) else max(weights.sum() / 1e8, 1e-100)
        scale, sums = 10.0 ** (10 - math.ceil(math.log10(largest))), np.zeros(len(self))

        def add_up(batch: Batch) -> Flags:
            terms = weights[batch.indices]
            if membership:
                terms *= membership(batch.distances)
            units = np.rint(np.minimum(terms, enough) * scale).astype(np.int64)
            totals = np.round(np.add.reduceat(units, batch.starts[:-1]), -2) / scale
            sums[batch.rows] = np.where(totals >= enough * (1 - 1e-12), enough, totals)
            return sums[batch.rows] == enough

        usual = max(weights.sum() / np.count_nonzero(self.multiplicity), 1e-100)
        self.until_settled(radius, add_up, enough / usual * (2 if membership else 1) + 1, rows)
        return sums[self.originals]

    def sum_within(self, radius: float, units: Ints, enough: float = math.inf) -> Ints:
        """Sum some integers over each row's neighbours. A sum may stop once it is `enough`."""
        terms, sums = np.zeros((2, len(self)), np.int64)
        np.add.at(terms, self.originals, units)

        def add_up(batch: Batch) -> Flags:
            sums[batch.rows] = np.add.reduceat(terms[batch.indices], batch.starts[:-1])
            return sums[batch.rows] >= enough

        self.until_settled(radius, add_up, enough / max(units.mean(), 1) + 1)
        return sums[self.originals]

    def cores(self, radius: float, min_points: float) -> Flags:
        """Return which rows have neighbours that weigh at least `min_points`."""
        units, threshold = fixed_point(self.rows.weights, len(self), min_points)
        return self.sum_within(radius, units, threshold) >= threshold

    def components(
        self, radius: float, is_core: Flags, links: Callable[[Ints, Ints], Flags] | None = None
    ) -> Ints:
        """Label the connected components of the cores. `links` may keep neighbours apart.

        In each round a core lists its first few neighbours outside its component. Since all reach
        for the same ones, components soon span whole neighbourhoods, and are passed over.
        """
        roots, rows, most, lock = np.arange(len(self)), self._distinct(is_core), 4, threading.Lock()

        def unite(batch: Batch) -> Ints:
            firsts, seconds = batch.owners(), batch.indices
            keep = links(firsts, seconds) if links else slice(None)
            with lock:
                unite_pairs(roots, firsts[keep], seconds[keep])
            return batch.rows[np.diff(batch.starts) >= most]

        # Where neighbours may fail to link, the nearest are tried first, as the likeliest.
        close_rounds = 2 if links else 0
        while len(rows):
            # A pair needs looking at from one end only, so the largest component can wait.
            waits = roots[rows] == np.bincount(roots[rows]).argmax()
            if waits.all():
                break
            labels = np.where(is_core, roots, NONE)
            if close_rounds:
                self.visit(radius / 4, rows, unite, labels, apart=True, most=most)
                close_rounds -= 1
            else:
                left = self.visit(radius, rows[~waits], unite, labels, apart=True, most=most)
                rows, most = np.concatenate([rows[waits], *left]), 2 * most
            flatten(roots)
        return np.where(is_core & (self.groups != NONE), roots[self.originals], NONE)

    def nearest_core(
        self,
        radius: float,
        labels: Ints,
        rank: Callable[[Batch], tuple[Flags, list[Any]]] | None = None,
        rows: Flags | None = None,
    ) -> Ints:
        """Give these rows, or those with no label, that of their nearest labelled neighbour.

        Ties go to the lowest row. `rank` may say instead which pairs count, and by which values
        the least is chosen.
        """
        assigned = labels.copy()

        def choose(batch: Batch) -> None:
            keep, merits = rank(batch) if rank else (slice(None), [batch.distances])
            owners, cores = batch.owners()[keep], batch.indices[keep]
            best = least_of_each(owners, *(merit[keep] for merit in merits), cores)
            assigned[owners[best]] = labels[cores[best]]

        asking = self._distinct(rows)
        self.visit(radius, asking[labels[asking] == NONE], choose, labels)
        return assigned[self.originals]

    def dbscan(
        self,
        radius: float,
        min_points: float = 1,
        *,
        is_core: Flags | None = None,
        borders: bool = True,
    ) -> tuple[Ints, Flags]:
        """Return DBSCAN's labels and cores. If `is_core` is given, it replaces the core test."""
        is_core = self.cores(radius, min_points) if is_core is None else is_core
        labels = self.components(radius, is_core)
        return self.nearest_core(radius, labels) if borders else labels, labels != NONE

    def distance_range(self, radius: float, rows: Flags) -> Floats:
        """Return the least and the greatest distance above 0 to each row's neighbours, or NaN."""
        ends = np.full((len(self), 2), np.nan)

        def measure(batch: Batch) -> None:
            distances = np.where(batch.distances > 0, batch.distances, np.nan)
            for column, end in enumerate((np.fmin, np.fmax)):
                ends[batch.rows, column] = end.reduceat(distances, batch.starts[:-1])

        self.visit(radius, self._distinct(rows), measure)
        return ends[self.originals]

    def grow(self, radius: float, seeds: Ints, kernel: Callable[..., None], *shared: Any) -> Ints:
        """Return the labels that `kernel(unassigned, seeds, labels, *shared)` gives in turn."""
        seeds, labels = seeds[self.originals[seeds] == seeds], np.full(len(self), NONE)
        unassigned = self._unassigned(radius)
        for start, stop in chunks(len(seeds), 8192):
            call = (unassigned, seeds[start:stop], labels, *shared)
            self.pool.map(kernel, [call], (start, len(seeds)))
        return labels[self.originals]

    def _unassigned(self, radius: float) -> Unassigned:
        return exhaustive.unassigned(self, radius)

    # Steps with no fixed radius

    def core_distances(
        self, min_points: float, limit: float = math.inf, rows: Flags | None = None
    ) -> Floats:
        """Return the least radius at which each of these rows is a core; infinity above `limit`."""
        return exhaustive.core_distances(self, min_points, limit, rows)

    def nearest(self, among: Flags, rows: Flags) -> tuple[Ints, Floats]:
        """Return for some rows the nearest `among` some others, or NONE, and its distance.

        Ties go to the lowest row. No row may be a duplicate of one of those others.
        """
        lowest = np.full(len(self) + 1, len(self))  # by original
        np.minimum.at(lowest, self.originals[among], np.flatnonzero(among))
        asking = np.bincount(self._distinct(rows), minlength=len(self)) > 0
        found, distances = self._nearest(lowest[:-1] < len(self), asking)
        found = np.where(np.isfinite(distances) & asking, lowest[found], NONE)
        return found[self.originals], distances[self.originals]

    def _nearest(self, among: Flags, rows: Flags) -> tuple[Ints, Floats]:
        return exhaustive.first_cores(self, np.where(among, 0, np.inf), None)

    def ordering(self, min_points: float, limit: float) -> Ordering:
        return exhaustive.ordering(self, min_points, limit)

    def spanning_forest(self, core_levels: Floats, radius: float | None = None) -> Links:
        """Return the minimum spanning forest under mutual reachability.

        Two rows link at the greatest of their core levels and their distance. With a radius, only
        neighbours link, and their distance plays no part.
        """
        return exhaustive.spanning_forest(self, core_levels, radius)

    def first_cores(self, core_levels: Floats, radius: float | None = None) -> tuple[Ints, Floats]:
        """Return the first core to reach each row, and the level, as in `spanning_forest`.

        Ties go to the row itself, and then to the lowest row.
        """
        return exhaustive.first_cores(self, core_levels, radius)

    def pairwise(self, rows: Ints) -> Floats:
        """Return the matrix of distances between a few rows."""
        return exhaustive.pairwise(self, rows)

    # Batches

    def visit(
        self,
        radius: float,
        rows: Ints,
        consume: Callable[[Batch], Result],
        labels: Ints | None = None,
        apart: bool = False,
        most: int = ALL,
    ) -> list[Result]:
        """Hand `consume` the neighbours of some `originals`, on all threads; see `pairs`.

        A row's list may be cut short at `most`.
        """

        def serve(start: int, stop: int) -> Result:
            batch = self.search(rows[start:stop], radius)
            self._candidate_pairs.append(len(batch.indices))
            self._exact_distances.append(len(batch.indices))
            return consume(self._filtered(batch, labels, apart))

        return self.pool.map(serve, chunks(len(rows), max(_PAIRS_PER_SEARCH // len(self), 16)))

    def until_settled(
        self,
        radius: float,
        consume: Callable[[Batch], Flags],
        expected: float,
        rows: Flags | None = None,
    ) -> None:
        """Visit rows with ever longer lists, until `consume` says that it has seen enough."""
        waiting, most = self._distinct(rows), math.ceil(min(expected, ALL))

        def unsettled(batch: Batch) -> Ints:
            return batch.rows[~consume(batch) & (np.diff(batch.starts) == most)]

        while len(waiting):
            waiting, most = (
                np.concatenate(self.visit(radius, waiting, unsettled, most=most)),
                8 * most,
            )

    def _filtered(self, batch: Batch, labels: Ints | None, apart: bool) -> Batch:
        owners, others = batch.owners(), batch.indices
        keep = self.groups[owners] == self.groups[others]
        for values, limit in self.windows:
            keep &= np.abs(values[owners] - values[others]) <= limit
        if labels is not None:
            keep &= labels[others] != NONE
        if labels is not None and apart:
            keep &= labels[others] != labels[owners]
        return batch.where(keep)

    def _distinct(self, rows: Flags | None) -> Ints:
        """Return the originals of some rows, or of all."""
        wanted = np.zeros(len(self), np.bool_)
        wanted[self.originals if rows is None else self.originals[rows]] = True
        return np.flatnonzero(wanted & (self.groups != NONE))


class NeedsCoordinatesError(ParameterError):
    def __init__(self) -> None:
        super().__init__(
            "this method works on the coordinates of points, and these rows are other objects",
            "Cluster a point for each, such as its ST_Centroid, or use another method.",
        )
