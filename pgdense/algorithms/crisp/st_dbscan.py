"""ST-DBSCAN (Birant and Kut, Data and Knowledge Engineering 2007).

Neighbours are close in space, in time and, optionally, in value. The density factor describes a
cluster and does not steer it. With delta, a cluster admits only values near its running mean.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgdense.algorithms.growth import Rule, grow
from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.vicinity import Vicinity, Window
from pgdense.compute.kernels import Ints
from pgdense.compute.rows import Rows
from pgdense.errors import ParameterError
from pgdense.neighbours import walk
from pgdense.neighbours.nearest import new_stack

# So that 1.1 and 1.0 are within 0.1, as they are in decimals.
_DECIMAL_SLACK = 1 + 1e-9


@dataclass(frozen=True)
class StDbscan:
    min_points: int
    time_span: float  # time_eps, in the unit of the rows' times
    value_eps: float | None
    delta: float | None
    value_column: object  # only whether there is one matters

    bytes_per_row = 800

    def __post_init__(self) -> None:
        if (self.value_column is None) != (self.value_eps is None and self.delta is None):
            raise ParameterError(
                "a column of values goes with value_eps or delta, and they with it",
                "Give the values and at least one of those two, or leave all three out.",
            )

    @property
    def halo_in_eps(self) -> float:
        return 2 if self.delta is None else math.inf

    def windows(self, rows: Rows) -> list[Window]:
        assert rows.times is not None
        # Seconds since 1970 are rounded by less than half a microsecond.
        windows = [(rows.times, self.time_span + 5e-7)]
        if self.value_eps is not None:
            assert rows.values is not None
            windows.append((rows.values, self.value_eps * _DECIMAL_SLACK))
        return windows

    def on_population(self, population: Population) -> Components:
        rows, windows = population.rows, self.windows(population.rows)
        if self.delta is not None and self.value_eps in (None, math.inf):
            assert rows.values is not None
            windows.append((rows.values, 1e100))  # rows of unlike values are not copies
        vicinity = Vicinity(population, population.space.eps, windows)
        is_core = vicinity.weigh(enough=self.min_points) >= self.min_points
        if self.delta is None:
            found = vicinity.adopt(vicinity.connect(is_core))
        else:
            assert rows.values is not None
            rule = Rule.admitting(rows.values[vicinity.rows], is_core, self.delta * _DECIMAL_SLACK)
            cores = np.flatnonzero(is_core)
            seeds = cores[np.argsort(vicinity.rows[cores])]
            found = vicinity.found(grow(vicinity, seeds, rule), is_core)

        ratios = np.full(len(is_core), np.nan)

        def measure(places: Ints, space: Any) -> None:
            walk.spreads(places, vicinity.scope, population.metric, space, new_stack(), ratios)

        vicinity.each(np.flatnonzero(found.component[vicinity.rows] != NONE), measure)
        return found._replace(columns={"density_distance": ratios[vicinity.places]})
