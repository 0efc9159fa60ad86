"""Serves every step from tiles, and keeps slots and duplicates to itself."""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, pick
from pgdense.compute.rows import NONE, row_hashes
from pgdense.compute.store import Store
from pgdense.compute.union_find import flatten, unite_pairs
from pgdense.compute.weights import ROUNDING, fixed_point
from pgdense.neighbours import exhaustive
from pgdense.neighbours.callback import Callback, mutual
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.interface import ALL, Neighbours, Result
from pgdense.neighbours.pairs import Batch, Links, Ordering
from pgdense.neighbours.tree.ordering import decimal_scales
from pgdense.neighbours.vectors import steps
from pgdense.neighbours.vectors.blas import single_threaded_blas
from pgdense.neighbours.vectors.distances import COSINE_STEPS, Vectors, copy_rows
from pgdense.neighbours.vectors.listing import Listing, list_neighbours
from pgdense.neighbours.vectors.products import Search, new_search, new_workspace, refresh_all
from pgdense.neighbours.vectors.spanning import spanning_forest
from pgdense.neighbours.vectors.sweep import STACK_SIZE, Sweep, sweep_pairs
from pgdense.neighbours.vectors.tiles import Tiles, build_tiles

_PAIRS_PER_BATCH = 2**16
_MOST_HEAP_BYTES = 2**29


class VectorNeighbours(Neighbours):
    """Each distinct row has a slot."""

    tests_predicate = True
    _farthest: Floats | None = None  # by row: how far its own list goes, whatever the radius

    def __init__(self, dataset: Dataset, pool: Pool) -> None:
        super().__init__(dataset, pool)
        assert dataset.features is not None
        features, items = dataset.features, np.flatnonzero(dataset.rows.valid)
        self._resources.enter_context(single_threaded_blas())
        self._is_cosine, self._values, self._predicate = dataset.metric == "cosine", features, 0
        self._store = Store(on_disk=not pool.budget.allows(8 * features.nbytes))
        if self._is_cosine or len(items) < len(features):
            self._values = copy_rows(features, items, self._store, self._is_cosine)
        if dataset.predicate:
            holds = Callback(mutual(dataset.predicate, lambda row: features[items[row]]))
            self._predicate = self._resources.enter_context(holds).address
            self.pool = self._resources.enter_context(pool.serial())

    @staticmethod
    def accepts(dataset: Dataset) -> bool:
        if dataset.features is None:
            return False
        is_for_the_grid = dataset.features.shape[1] <= 3 and dataset.metric != "cosine"
        return not is_for_the_grid or dataset.predicate is not None

    # Facts about the rows

    def coordinates(self) -> Floats:
        return self._values

    def to_coordinates(self, length: float) -> float:
        return math.sqrt(2 * length) if self._is_cosine else length

    def moved(self, lows: Floats, highs: Floats | None = None) -> Neighbours:
        if highs is not None:
            return super().moved(lows, highs)
        return self._view(
            _values=copy_rows(lows, np.arange(len(lows)), self._store, self._is_cosine)
        )

    def sort_keys(self) -> Floats:
        return row_hashes(np.zeros(len(self), np.int64), self._values).astype(np.float64)[:, None]

    def rounding_errors(self) -> Floats:
        if self._is_cosine:  # its distances are rounded already
            return np.zeros(len(self))
        norms = np.sqrt(np.einsum("ij,ij->i", self._values, self._values))
        return ROUNDING * np.nan_to_num(norms, posinf=0)

    def coincident(self) -> Ints:
        if self._is_cosine or self._predicate:
            return super().coincident()
        return find_originals(None, self.groups, [self._values]) if self.windows else self.originals

    @cached_property
    def originals(self) -> Ints:
        if self._predicate:  # which may deny that duplicates are neighbours
            return np.arange(len(self))
        return find_originals(None, self.groups, [self._values, *(v for v, _ in self.windows)])

    # Slots

    @cached_property
    def _index(self) -> tuple[Vectors, Tiles]:
        rows = np.flatnonzero(self.originals == np.arange(len(self)))
        columns, tolerances = zip((self.groups, 0.0), *self.windows, strict=True)
        attributes = np.column_stack(columns)[rows].astype(np.float64)
        vectors = Vectors(
            self._values, rows, attributes, np.array(tolerances), self._is_cosine, self._predicate
        )
        return build_tiles(vectors, self._store, self.pool)

    @property
    def _slot_rows(self) -> Ints:
        return self._index[0].rows

    @cached_property
    def _slots(self) -> Ints:
        """Duplicates share the slot of their original."""
        slots = np.empty(len(self), np.int64)
        slots[self._slot_rows] = np.arange(len(self._slot_rows))
        return slots[self.originals]

    def _summed(self, units: Ints) -> Ints:
        sums = np.zeros(len(self._slot_rows), np.int64)
        np.add.at(sums, self._slots, units)
        return sums

    def _as_measured(self, radius: float) -> float:
        is_rounded = self._is_cosine and radius < 2
        return round(radius * COSINE_STEPS) / COSINE_STEPS if is_rounded else radius

    def _limit(self, radius: float) -> float:
        """Return the least distance that is beyond a radius."""
        return math.nextafter(self._as_measured(radius), math.inf)

    def _search(self, limits: Any, among: Flags | None = None) -> Search:
        """Begin with each slot in a set of its own. `among` is by row."""
        rows = self._slot_rows
        visible = (self.groups[rows] != NONE) & (True if among is None else among[rows])
        return new_search(self._index[1], visible, np.full(len(rows), limits), self.pool.abandoned)

    def _record(self, work: Ints) -> None:
        self._candidate_pairs.append(int(work[0]))
        self._exact_distances.append(int(work[1]))

    def _sweep(self, search: Search, step: Callable[..., Result], *arguments: Any) -> list[Result]:
        results, work = sweep_pairs(*self._index, search, self.pool, lambda s: step(s, *arguments))
        self._record(work)
        return results

    # Steps at a radius

    def visit(
        self,
        radius: float,
        rows: Ints,
        consume: Callable[[Batch], Result],
        labels: Ints | None = None,
        apart: bool = False,
        most: int = ALL,
    ) -> list[Result]:
        if not len(rows):
            return []
        (vectors, tiles), slots = self._index, np.sort(self._slots[rows])
        search = self._search(self._limit(radius), None if labels is None else labels != NONE)
        if self._farthest is not None:
            farthest = np.nextafter(self._farthest[vectors.rows], np.inf)
            np.minimum(search.limits, farthest, out=search.limits)
        if labels is not None and apart:
            _, firsts, sets = np.unique(
                labels[vectors.rows], return_index=True, return_inverse=True
            )
            search.parents[:] = firsts[sets]
        refresh_all(tiles, search)
        counts, room = np.empty_like(vectors.rows), _PAIRS_PER_BATCH + len(vectors.rows)

        def serve(slots: Ints) -> list[Result]:
            listing = Listing(
                vectors,
                tiles,
                search,
                new_workspace(tiles),
                stack=np.empty(STACK_SIZE, np.int64),
                lists_itself=labels is None or not apart,
                most=most,
                counts=counts,
                work=np.zeros(2, np.int64),
                owners=np.empty(room, np.int64),
                others=np.empty(room, np.int64),
                distances=np.empty(room),
            )
            results, at_once = [], len(slots)
            while len(slots) and not self.pool.closed:
                done, entries = list_neighbours(listing, slots, at_once)
                if not done:
                    at_once = -(-at_once // 4)
                    continue
                order, starts = grouped(slots.searchsorted(listing.owners[:entries]), done)
                # The radius of a cosine may have been rounded up.
                distances = np.minimum(listing.distances[order], radius)
                own, others = vectors.rows[slots[:done]], vectors.rows[listing.others[order]]
                results.append(consume(Batch(own, starts, others, distances)))
                slots = slots[done:]
            self._record(listing.work)
            return results

        parts = np.array_split(slots, min(len(slots) // 1024 + self.pool.threads, len(slots)))
        return [result for results in self.pool.map(serve, zip(parts)) for result in results]

    def _sums(self, radius: float, units: Ints, enough: float) -> tuple[Ints, Flags]:
        """Return also which rows have a neighbour, among those whose sum is not enough."""
        weights = self._summed(units)
        search = self._search(np.where(weights < enough, self._limit(radius), 0))
        sums, has_met = weights * search.visible, np.zeros(len(weights), np.bool_)
        self._sweep(search, steps.add_weights, weights, float(enough), sums, has_met)
        return sums[self._slots], has_met[self._slots]

    def sum_within(self, radius: float, units: Ints, enough: float = math.inf) -> Ints:
        return self._sums(radius, units, enough)[0]

    def components(
        self, radius: float, is_core: Flags, links: Callable[[Ints, Ints], Flags] | None = None
    ) -> Ints:
        if links:
            return super().components(radius, is_core, links)
        limit, rows, roots = self._limit(radius), self._slot_rows, np.arange(len(self))

        def link(sweep: Sweep) -> Ints:
            pairs = np.empty((2, len(rows)), np.int64)
            return rows[pairs[:, : steps.link_neighbours(sweep, limit, pairs)]]

        unite_pairs(roots, *np.hstack(self._sweep(self._search(limit, is_core), link)).copy())
        flatten(roots)
        return np.where(is_core & (self.groups != NONE), roots[self.originals], NONE)

    def dbscan(
        self,
        radius: float,
        min_points: float = 1,
        *,
        is_core: Flags | None = None,
        borders: bool = True,
    ) -> tuple[Ints, Flags]:
        has_met = None
        if is_core is None:
            units, threshold = fixed_point(self.rows.weights, len(self), min_points)
            sums, has_met = self._sums(radius, units, threshold)
            is_core = sums >= threshold
        labels = self.components(radius, is_core)
        return self.nearest_core(
            radius, labels, rows=has_met
        ) if borders else labels, labels != NONE

    # Steps with no fixed radius

    def core_distances(
        self, min_points: float, limit: float = math.inf, rows: Flags | None = None
    ) -> Floats:
        units, threshold = fixed_point(self.rows.weights, len(self), min_points)
        weights, groups = np.minimum(self._summed(units), threshold), self.groups[self._slot_rows]
        missing, slots = threshold - weights, np.sort(self._slots[self._distinct(rows)])
        found = np.full(len(weights), np.inf)
        found[slots[missing[slots] == 0]] = 0
        # Where a whole group is too light, a search would sort all of it for each row in vain.
        can_be_core = np.bincount(groups + 1, weights)[groups + 1] >= threshold
        slots = slots[(can_be_core & (missing > 0))[slots]]
        room = int(np.sort(weights[weights > 0]).cumsum().searchsorted(threshold)) + 2
        at_once = int(min(self.pool.budget.size / 4, _MOST_HEAP_BYTES)) // (16 * room)
        for start, stop in chunks(len(slots), max(at_once, 64)):
            some, search, heaps = slots[start:stop], self._search(0.0), np.empty_like(weights)
            search.limits[some], heaps[some] = self._limit(limit), np.arange(len(some))
            keys, held = np.empty((len(some), room)), np.empty((len(some), room), np.int64)
            nearest = steps.Nearest(weights, missing, heaps, np.zeros_like(some), keys, held)
            self._sweep(search, steps.keep_nearest, nearest)
            found[some] = np.where(missing[some] <= 0, search.limits[some], np.inf)
        return found[self._slots] if rows is None else np.where(rows, found[self._slots], np.inf)

    def spanning_forest(self, core_levels: Floats, radius: float | None = None) -> Links:
        rows, search = self._slot_rows, self._search(math.inf, core_levels < math.inf)
        search = search._replace(radius=0.0 if radius is None else self._limit(radius))
        links, _ = spanning_forest(search, self._sweep, self._levels(search, core_levels))
        links = Links(rows[links.firsts], rows[links.seconds], links.levels)
        return exhaustive.joined(links, exhaustive.duplicate_links(self, core_levels))

    def _levels(self, search: Search, core_levels: Floats) -> Floats:
        return np.where(search.visible, core_levels[self._slot_rows], np.inf)

    def _reaching(self, farthest: Floats) -> Self:
        """Return a view that lists each row's neighbours only this far, and shares the tiles."""
        _ = self._slots
        view = copy.copy(self)
        view._farthest = farthest
        return view

    def first_cores(self, core_levels: Floats, radius: float | None = None) -> tuple[Ints, Floats]:
        view = self._reaching(core_levels) if radius is None else self
        return exhaustive.first_cores(view, core_levels, radius)

    def _nearest(self, among: Flags, rows: Flags) -> tuple[Ints, Floats]:
        _ = self._index  # for the view to share
        distances = self.with_weights(among.astype(np.float64)).core_distances(1, rows=rows)
        labels, asking = np.where(among, self.originals, NONE), np.isfinite(distances)
        return self._reaching(distances).nearest_core(math.inf, labels, rows=asking), distances

    def ordering(self, min_points: float, limit: float) -> Ordering:
        """Order the rows by the few pairs that can ever make the least offer.

        Such a pair is either within the core distance of one of its ends, or else its distance is
        its mutual reachability. Then no lighter link leaves the rows visited so far, so it is in
        some minimum spanning forest.
        """
        cores, groups = self.core_distances(min_points, limit), self.groups + 1
        limit = self._as_measured(limit)
        scales = decimal_scales(cores, self.rounding_errors(), groups)[groups]
        tolerance = 2 / scales.min(where=scales > 0, initial=math.inf)
        search = self._search(self._limit(limit + tolerance), cores < math.inf)
        _, highest = spanning_forest(search, self._sweep, self._levels(search, cores), tolerance)
        view = self._reaching(np.maximum(highest[self._slots], cores + tolerance))
        links = exhaustive.all_pairs(view, limit + tolerance)
        if tolerance:
            links = links._replace(levels=_rounded(links.levels, scales[links.firsts]))
            limits = _rounded(np.full(len(self), limit), scales)
            links, cores = (
                pick(links, links.levels <= limits[links.firsts]),
                _rounded(cores, scales),
            )
        return exhaustive.order_by_links(self, links, cores)


def _rounded(distances: Floats, scales: Floats) -> Floats:
    """Round the distances that have a scale, so that keys settle the ties in a grid."""
    factors = np.where(scales > 0, scales, 1)
    return np.where(scales > 0, np.rint(distances * factors) / factors, distances)
