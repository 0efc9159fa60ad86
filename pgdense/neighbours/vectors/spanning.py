"""The minimum spanning forest under mutual reachability, by Borůvka's rounds of sweeps."""

from collections.abc import Callable

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.compute.union_find import flatten
from pgdense.neighbours.exhaustive import joined, joining
from pgdense.neighbours.pairs import Links
from pgdense.neighbours.vectors.products import Search
from pgdense.neighbours.vectors.steps import WaysOut, find_ways_out


def spanning_forest(
    search: Search, sweep: Callable[..., object], core_levels: Floats, tolerance: float = 0.0
) -> tuple[Links, Floats]:
    """Link the visible slots, no higher than the search's limits.

    Also return a level for each slot, such that any link that is in some minimum forest, or would
    be but for the tolerance, is no higher than the level of one of its ends.
    """
    count, sets, ceilings = len(core_levels), search.parents, search.limits.copy()
    ways = WaysOut(core_levels, np.arange(count), np.full(count, np.inf), tolerance)
    floors, highest = core_levels.copy(), np.zeros(count)
    rounds = [Links(sets[:0], sets[:0], floors[:0])]

    def lightest_by_set() -> Floats:
        lightest = np.full(count, np.inf)
        np.minimum.at(lightest, sets, ways.levels)
        return lightest

    while np.count_nonzero((sets == np.arange(count)) & (floors < np.inf)) > 1:
        # A link that still leads out is a good start.
        ways.levels[sets[ways.targets] == sets] = np.inf
        search.limits[:] = np.minimum(np.nextafter(lightest_by_set() + tolerance, np.inf), ceilings)
        search.floors[:] = np.where(ways.levels <= floors, np.inf, floors)
        sweep(search, find_ways_out, ways)
        lightest, chosen = lightest_by_set()[sets], np.full(count, -1)
        is_tied = (ways.levels <= lightest + tolerance) & (lightest < np.inf)
        highest[is_tied] = np.maximum(highest, lightest + tolerance)[is_tied]
        best = np.flatnonzero(is_tied & (ways.levels == lightest))
        chosen[sets[best]] = best
        best, floors = chosen[chosen >= 0], np.maximum(floors, lightest)
        # Links of equal level can close a cycle, and then any one of them may be left out.
        links = Links(best, ways.targets[best], ways.levels[best])
        rounds.append(joining(links, sets))
        flatten(sets)
    return joined(*rounds), highest
