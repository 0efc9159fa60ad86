"""The steps from which the variants of DBSCAN are built: weigh, connect and adopt.

Neighbour lists come a batch at a time and are never kept. A step that needs only part of a long
list asks for a short one first, and comes back for the rows that it left undecided.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import chunks
from pgdense.compute.ragged import least_of_each
from pgdense.compute.union_find import flatten, unite_pairs
from pgdense.neighbours import walk
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.metrics import box_reach
from pgdense.neighbours.multistep import Lists
from pgdense.neighbours.nearest import Index, fold_nodes, new_stack
from pgdense.neighbours.radius import Radius, straight_radius
from pgdense.neighbours.tree import build_tree
from pgdense.neighbours.walk import HIDDEN, Labelling, Scope

Result = TypeVar("Result")
Window = tuple[Floats, float]  # a value for each row, and how far apart neighbours' may be

_PAIRS_PER_BATCH = 1 << 15
_ALL = 2**40


class Vicinity:
    """The rows within eps of each other. Arrays are by *place*, in the order of a tree.

    Exact copies share one place, so a pile costs no more than one row. With `boxes`, each row
    is that box instead, and none is a copy.
    """

    def __init__(
        self,
        population: Population,
        eps: float,
        windows: Sequence[Window] = (),
        boxes: Floats | None = None,
    ) -> None:
        self.population, metric, groups = population, population.metric, population.groups
        valid = np.flatnonzero(groups >= 0)
        originals = np.arange(len(groups))
        if boxes is not None:
            radius, bend = straight_radius(population.from_space(eps)), 0.0
        elif metric:
            radius, bend = Radius(eps, 0.0, box_reach(metric, eps) ** 2), 0.0
        else:
            radius, bend = population.radius(eps), population.chord_radius or 0.0
        further, limits = _further_axes(windows, valid, len(groups), math.sqrt(radius.beyond))
        if boxes is None:
            boxes = population.boxes
            originals = find_originals(
                metric, groups, further if metric else [boxes[:, 0], *further]
            )
        if further:
            boxes = np.dstack([boxes, *(np.column_stack([axis, axis]) for axis in further)])
        is_own = originals == np.arange(len(originals))
        tree = build_tree(boxes, np.where(is_own, groups, -1), population.pool)
        index = Index(tree, groups[tree.rows], 1.0, 0.0, population.pool.abandoned)
        self.scope = Scope(index, radius, limits, bend)

        self.all = np.arange(len(tree.rows))
        self.rows = (np.cumsum(groups >= 0) - 1)[tree.rows]  # of each place, the lowest valid row
        own_places = np.empty(len(groups), np.int64)
        own_places[tree.rows] = self.all
        self.places = own_places[originals[valid]]  # of each valid row
        self.copies = np.bincount(self.places).astype(np.float64)
        weights = population.rows.weights
        self.weights = (
            self.copies if weights is None else np.bincount(self.places, np.minimum(weights, 1e150))
        )

    def labelling(self, labels: Ints | None = None, apart: bool = False) -> Labelling:
        """To list the rows that are not HIDDEN; if `apart`, only those with another label."""
        index = self.scope.search
        labels = np.zeros(len(self.all), np.int64) if labels is None else labels
        return Labelling(
            labels,
            fold_nodes(index, np.where(labels == HIDDEN, _ALL, labels), np.minimum),
            fold_nodes(index, labels, np.maximum),
            labels if apart else np.full(len(labels), HIDDEN),
            not apart,
        )

    def new_lists(self, places: Ints) -> Lists:
        room = _PAIRS_PER_BATCH + len(self.all) + 1  # what is never written takes no memory
        return Lists(
            places, np.empty(len(places) + 1, np.int64), np.empty(room, np.int64), np.empty(room)
        )

    def each(self, places: Ints, work: Callable[[Ints, Any], Result]) -> list[Result]:
        """Call `work` with ranges of the places and a workspace, on all threads."""
        population = self.population

        def run(start: int, stop: int) -> Result:
            with population.measuring() as space:
                return work(places[start:stop], space)

        return population.pool.map(run, chunks(len(places), 128 if population.metric else 8192))

    def visit(
        self,
        places: Ints,
        consume: Callable[[Lists], Result],
        labelling: Labelling | None = None,
        most: int = _ALL,
        scope: Scope | None = None,
    ) -> list[Result]:
        """Hand `consume` these places' neighbours, up to `most` each, with distances for bounds."""
        shared = (scope or self.scope, labelling or self.labelling(), self.population.metric)

        def serve(places: Ints, space: Any) -> list[Result]:
            lists, stack, results = self.new_lists(places), new_stack(), []
            while len(lists.rows) and not self.population.pool.closed:
                done = walk.fill_lists(*shared, space, stack, lists, most, _PAIRS_PER_BATCH)
                starts = lists.starts[: done + 1]
                self.population.candidate_pairs.append(end := int(starts[-1]))
                results.append(
                    consume(
                        Lists(lists.rows[:done], starts, lists.others[:end], lists.bounds[:end])
                    )
                )
                lists = lists._replace(rows=lists.rows[done:])
            return results

        return [result for results in self.each(places, serve) for result in results]

    def visit_until_settled(
        self, consume: Callable[[Lists], Flags], most: int, places: Ints | None = None
    ) -> None:
        """Visit these places, or all, with ever longer lists, until `consume` has seen enough."""
        places, labelling = self.all if places is None else places, self.labelling()

        def unsettled(lists: Lists) -> Ints:
            return lists.rows[~consume(lists) & (np.diff(lists.starts) >= most)]

        while len(places):
            places = np.concatenate(self.visit(places, unsettled, labelling, most))
            most *= 8

    def weigh(
        self,
        membership: Callable[[Floats], Floats] | None = None,
        enough: float = math.inf,
        places: Ints | None = None,
    ) -> Floats:
        """Each place's sum of its neighbours' weights, times their memberships; at most `enough`.

        Sums are of integers, so that order cannot matter, and are good to eight digits of `enough`.
        """
        largest = enough if math.isfinite(enough) else max(self.weights.sum() / 1e8, 1e-100)
        scale = 10.0 ** (10 - math.ceil(math.log10(largest)))
        sums = np.zeros(len(self.all))

        def add_up(lists: Lists) -> Flags:
            terms = self.weights[lists.others]
            if membership:
                terms *= membership(lists.bounds)
            units = np.rint(np.minimum(terms, enough) * scale).astype(np.int64)
            # A place is its own neighbour, so no list is empty.
            totals = np.round(np.add.reduceat(units, lists.starts[:-1]), -2) / scale
            sums[lists.rows] = np.where(totals >= enough * (1 - 1e-12), enough, totals)
            return sums[lists.rows] == enough

        expected = enough / max(self.weights.mean(), 1e-100) * (2 if membership else 1)
        self.visit_until_settled(add_up, math.ceil(min(expected + 1, _ALL)), places)
        return sums

    def connect(self, is_core: Flags, links: Callable[[Ints, Ints], Flags] | None = None) -> Ints:
        """The cores' components; NONE elsewhere. `links` may keep neighbours apart.

        In each round a core lists its first few neighbours outside its component. Since all reach
        for the lowest places, components soon span whole neighbourhoods, and are passed over.
        """
        roots, places, most, lock = self.all.copy(), np.flatnonzero(is_core), 4, threading.Lock()

        def unite(lists: Lists) -> Ints:
            firsts, seconds = lists.owners(), lists.others
            keep = links(firsts, seconds) if links else slice(None)
            with lock:
                unite_pairs(roots, firsts[keep], seconds[keep])
            return lists.rows[np.diff(lists.starts) >= most]

        # Where neighbours may fail to link, the nearest are tried first, as the likeliest.
        closer = self.scope._replace(radius=straight_radius(self.scope.radius.eps / 4))
        scopes = [closer] * 2 * bool(links)
        while len(places):
            # A pair needs looking at from one end only, so the largest component can wait.
            waits = roots[places] == np.bincount(roots[places]).argmax()
            if waits.all():
                break
            labelling = self.labelling(np.where(is_core, roots, HIDDEN), apart=True)
            if scopes:
                self.visit(places, unite, labelling, most, scopes.pop())
            else:
                left = self.visit(places[~waits], unite, labelling, most)
                places, most = np.sort(np.concatenate([places[waits], *left])), 2 * most
            flatten(roots)
        return np.where(is_core, roots, NONE)

    def adopt(
        self,
        components: Ints,
        judge: Callable[[Lists], tuple[Any, list[Any]]] | None = None,
        asking: Flags | bool = True,
    ) -> Components:
        """Give each place that has no component that of its nearest core.

        `judge` may say instead which pairs count, and by which values the least is chosen.
        """
        is_core, adopted = components != NONE, components.copy()

        def choose(lists: Lists) -> None:
            keep, merits = judge(lists) if judge else (slice(None), [lists.bounds])
            owners, cores = lists.owners()[keep], lists.others[keep]
            best = least_of_each(owners, *(merit[keep] for merit in merits), self.rows[cores])
            adopted[owners[best]] = components[cores[best]]

        self.visit(np.flatnonzero(~is_core & asking), choose, self.labelling(components))
        return self.found(adopted, is_core)

    def found(self, components: Ints, is_core: Flags) -> Components:
        return Components(components[self.places], is_core[self.places], len(self.all))


def _further_axes(
    windows: Sequence[Window], valid: Ints, count: int, reach: float
) -> tuple[list[Floats], Floats]:
    """Scaled so that each limit is about `reach`, as a tree splits its widest axis."""
    axes, limits = [], []
    for values, limit in windows:
        if math.isfinite(limit):
            # A power of two changes no comparison.
            exponent = math.frexp(reach or 1e-30)[1] - math.frexp(limit or 1e-30)[1]
            scale = 2.0 ** min(max(exponent, -200), 200)
            axes.append(np.zeros(count))
            axes[-1][valid] = values * scale
            limits.append(limit * scale)
    return axes, np.array(limits, np.float64)
