"""Fuzzy Core, Fuzzy Border and Fuzzy DBSCAN (Ienco and Bordogna, Soft Computing 2018).

Each softens one or both of DBSCAN's thresholds into a ramp. A core has a *strength*, from the ramp
over counts; a neighbour has a *closeness*, from the ramp over distances; and the tie between a row
and a core is the lesser of the two.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.labels import NONE, Components, TieRule, Ties
from pgdense.algorithms.memberships import one_for_each_cluster
from pgdense.algorithms.population import Population
from pgdense.algorithms.vicinity import Vicinity
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import pick, ranges
from pgdense.errors import ParameterError
from pgdense.geometry.space import Space
from pgdense.neighbours.multistep import Lists
from pgdense.spec.units import Distance

# At their peak, which is when they become memberships.
_BYTES_PER_TIE = 200
_BYTES_BESIDES_TIES = 500  # for each row


class Ramp(NamedTuple):
    low: float
    high: float

    def rising(self, counts: Floats) -> Floats:
        if self.low == self.high:
            return (counts >= self.high).astype(np.float64)
        return np.clip((counts - self.low) / (self.high - self.low), 0, 1)

    def falling(self, distances: Floats) -> Floats:
        if self.low == self.high:
            return (distances <= self.high).astype(np.float64)
        return np.clip((self.high - distances) / (self.high - self.low), 0, 1)


@dataclass(frozen=True, kw_only=True)
class FuzzyDbscan:
    """Counts are of closeness, and cores link wherever their closeness is above 0."""

    eps_low: Distance | None = None
    min_points_low: int | None = None
    min_points_high: int | None = None
    border_membership: str = "min"
    min_membership: float = 0.0

    halo_in_eps = 2
    bytes_per_row = 750
    overlap = True
    cores_overlap = False

    def __post_init__(self) -> None:
        if self.counts.low > self.counts.high:
            raise ParameterError(
                f"min_points_low is {self.counts.low}, above min_points_high, {self.counts.high}",
                "Swap them.",
            )

    @property
    def counts(self) -> Ramp:
        low, high = self.min_points_low, self.min_points_high
        high = high or (2 * low if low else 10)
        return Ramp(high // 2 if low is None else low, high)

    @property
    def tie_rule(self) -> TieRule:
        return TieRule(self.border_membership == "max", self.overlap, self.min_membership)

    def distances(self, space: Space) -> Ramp:
        low = space.measure("eps_low", self.eps_low) if self.eps_low else space.eps / 2
        if low > space.eps:
            raise ParameterError(f"eps_low is '{self.eps_low}', above eps_high", "Swap them.")
        return Ramp(low, space.eps)

    def core_ramp(self, space: Space) -> Ramp:
        """The closeness by which neighbours count towards a core, and cores link."""
        return self.distances(space)

    def on_population(self, population: Population) -> Components:
        space = population.space
        vicinity, ramp = Vicinity(population, space.eps), self.core_ramp(space)
        link = ramp.high if ramp.low == ramp.high else math.nextafter(ramp.high, 0)
        if ramp.low == ramp.high and self.counts.low == self.counts.high:
            found = population.dbscan(link, self.counts.high)
            strengths = found.core[vicinity.rows].astype(np.float64)
        else:
            strengths = self.counts.rising(vicinity.weigh(ramp.falling, self.counts.high))
            found = population.dbscan(link, 1, cores=strengths[vicinity.places] > 0)
        components = np.where(found.core, found.component, NONE)[vicinity.rows]
        asking = np.full(len(strengths), True) if self.cores_overlap else strengths == 0
        return found._replace(
            columns={"membership": strengths[vicinity.places]},
            ties=self.find_ties(vicinity, asking, components, strengths),
            tie_rule=self.tie_rule,
        )

    def find_ties(
        self, vicinity: Vicinity, asking: Flags, components: Ints, strengths: Floats
    ) -> Ties:
        """Between the places that are `asking` and the cores of other components, by row."""
        closeness = self.distances(vicinity.population.space).falling
        keys = vicinity.population.rows.keys[vicinity.rows]

        def tie(lists: Lists) -> Ties:
            degrees = np.minimum(strengths[lists.others], closeness(lists.bounds))
            keep = np.flatnonzero(degrees)
            cores = lists.others[keep]
            each = Ties(
                lists.owners()[keep],
                components[cores],
                degrees[keep],
                lists.bounds[keep],
                keys[cores],
            )
            return one_for_each_cluster(each, self.tie_rule.strongest)

        # A row has a tie for each cluster in reach, which only the data can tell.
        labelling, step = vicinity.labelling(components, apart=True), max(len(keys) // 4096, 64)
        sample = np.sort(vicinity.places[step // 2 :: step])
        drawn = np.bincount(sample, minlength=len(asking)) * asking
        counts = vicinity.visit(
            np.flatnonzero(drawn), lambda lists: drawn[tie(lists).rows].sum(), labelling
        )
        _check_room(vicinity.population, step * int(sum(counts)))

        batches = vicinity.visit(np.flatnonzero(asking), tie, labelling)
        ties = Ties(*map(np.concatenate, zip(Ties.none(), *batches, strict=True)))
        del batches
        _check_room(vicinity.population, int(vicinity.copies[ties.rows].sum()))
        # Every copy of a place gets its ties.
        starts = np.searchsorted(ties.rows, np.arange(len(asking) + 1))
        entries, firsts = ranges(starts, vicinity.places)
        rows = np.repeat(np.arange(len(vicinity.places)), np.diff(firsts))
        return pick(ties, entries)._replace(rows=rows)


def _check_room(population: Population, ties: int) -> None:
    budget, rows = population.pool.budget, len(population)
    needed = _BYTES_BESIDES_TIES * rows + _BYTES_PER_TIE * ties
    if not budget.allows(needed):
        cause = f"{rows:,} rows have some {ties:,} memberships"
        error = budget.refusal(cause, needed, "use a smaller eps_high", spare=0.25)
        error.bytes_per_row = needed / rows
        raise error


@dataclass(frozen=True, kw_only=True)
class FuzzyCore(FuzzyDbscan):
    """One eps. A border belongs to the cluster of its nearest core alone."""

    overlap = False

    def distances(self, space: Space) -> Ramp:
        return Ramp(space.eps, space.eps)


@dataclass(frozen=True, kw_only=True)
class FuzzyBorder(FuzzyDbscan):
    """DBSCAN's cores at eps_low. A core of one cluster may be a border of another."""

    min_points: int

    cores_overlap = True

    @property
    def counts(self) -> Ramp:
        return Ramp(self.min_points, self.min_points)

    def core_ramp(self, space: Space) -> Ramp:
        low = self.distances(space).low
        return Ramp(low, low)
