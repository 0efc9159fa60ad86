"""Grows clusters one at a time, for the methods whose test depends on the cluster so far.

Such a test makes the order part of the definition. Seeds come in the order given, and a core's
neighbours by distance and then by key. A row stays in the first cluster that admits it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.labels import NONE
from pgdense.algorithms.vicinity import Vicinity
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.neighbours.multistep import Lists, order_lazily, pop_nearest
from pgdense.neighbours.nearest import new_stack
from pgdense.neighbours.walk import Labelling, Scope, hide, list_near


class Rule(NamedTuple):
    """Both tests compare with the mean of `values` over the cluster's rows. Arrays are by place."""

    values: Floats
    may_expand: Flags
    newest_first: bool  # a stack of cores, not a queue
    delta: float  # a row is admitted if its value is this near the mean
    # A core expands if its neighbours' mean squared distance from the mean is at most this
    # polynomial of the mean, lowest power first.
    local_means: Floats
    local_variances: Floats
    most_variance: tuple[float, float, float]

    @classmethod
    def admitting(cls, values: Floats, is_core: Flags, delta: float) -> "Rule":
        zeros = np.zeros(len(values))
        return cls(values, is_core, True, delta, zeros, zeros, (math.inf, 0.0, 0.0))


class _State(NamedTuple):
    components: Ints
    waiting: Ints  # the cores that have yet to expand are waiting[ends[0]:ends[1]]
    ends: Ints  # and ends[2] is the position of the current seed
    totals: Floats  # of the current cluster: its values, and its rows
    copies: Floats
    places: Ints  # of each of the tree's rows


def grow(vicinity: Vicinity, seeds: Ints, rule: Rule) -> Ints:
    """Each place's component: the place of its seed, or NONE."""
    population, count, rows = (
        vicinity.population,
        len(vicinity.all),
        vicinity.scope.search.tree.rows,
    )
    places = np.empty(rows.max() + 1, np.int64)
    places[rows] = vicinity.all
    state = _State(
        np.full(count, NONE),
        np.empty(count, np.int64),
        np.zeros(3, np.int64),
        np.zeros(2),
        vicinity.copies,
        places,
    )
    shared = (seeds, rule, state, vicinity.scope, vicinity.labelling(), vicinity.new_lists(seeds))
    steps = 64 if population.metric else 8192  # between chances to cancel
    with population.measuring() as space:
        call = (steps, *shared, population.metric, space, new_stack())
        while state.ends[2] < len(seeds):
            population.pool.map(_grow, [call], (int(state.ends[2]), len(seeds)))
    return state.components


@kernel
def _grow(
    steps: int,
    seeds: Ints,
    rule: Rule,
    state: _State,
    scope: Scope,
    free: Labelling,
    lists: Lists,
    metric: Any,
    space: Any,
    stack: Ints,
) -> None:
    ends, totals = state.ends, state.totals
    for _ in range(steps):
        if ends[0] == ends[1]:
            while ends[2] < len(seeds) and state.components[seeds[ends[2]]] != NONE:
                ends[2] += 1
            if ends[2] == len(seeds):
                return
            place, totals[0], totals[1] = seeds[ends[2]], 0.0, 0.0
            _admit(place, place, rule, state, scope, free)
        else:
            place = state.waiting[ends[1] - 1 if rule.newest_first else ends[0]]
            ends[0], ends[1] = ends[0] + (not rule.newest_first), ends[1] - rule.newest_first
            if not _is_like_its_cluster(place, rule, totals[0] / totals[1]):
                continue
        count = list_near(place, scope, free, metric, space, stack, lists, 0, len(state.copies))
        count = _keep_admissible(lists, count, rule, state, scope.search.tree.rows)
        order_lazily(lists, 0, count)
        for stop in range(count, 0, -1):
            other = state.places[pop_nearest(lists, 0, stop)]
            if abs(rule.values[other] - totals[0] / totals[1]) <= rule.delta:
                _admit(other, seeds[ends[2]], rule, state, scope, free)
                if rule.may_expand[other]:
                    state.waiting[ends[1]] = other
                    ends[1] += 1


@inline
def _is_like_its_cluster(place: int, rule: Rule, mean: float) -> bool:
    constant, linear, square = rule.most_variance
    variance = rule.local_variances[place] + (rule.local_means[place] - mean) ** 2
    return variance <= (constant + mean * (linear + mean * square)) * (1 + 1e-9)


@inline
def _admit(place: int, seed: int, rule: Rule, state: _State, scope: Scope, free: Labelling) -> None:
    state.components[place] = seed
    state.totals[0] += rule.values[place] * state.copies[place]
    state.totals[1] += state.copies[place]
    hide(scope.search, free, place)


@inline
def _keep_admissible(lists: Lists, count: int, rule: Rule, state: _State, rows: Ints) -> int:
    """Spare the sort those that the mean cannot drift near enough to, and name the rest by row."""
    mean, joining, kept = state.totals[0] / state.totals[1], 0.0, 0
    for entry in range(count):
        joining += state.copies[lists.others[entry]]
    reach = rule.delta * (1 + joining / state.totals[1])
    for entry in range(count):
        other = lists.others[entry]
        lists.others[kept], lists.bounds[kept] = rows[other], lists.bounds[entry]
        kept += abs(rule.values[other] - mean) <= reach
    return kept
