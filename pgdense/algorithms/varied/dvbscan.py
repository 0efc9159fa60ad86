"""DVBSCAN (Ram, Jalal, Jalal and Kumar, 2010): a cluster stops growing where density changes.

A row's density is the weight within eps of it. A core expands only if the densities of its
neighbours are near the cluster's mean, and near each other. The two formulas are our own reading.
"""

import math
from dataclasses import dataclass

import numpy as np

from pgdense.algorithms.growth import Rule, grow
from pgdense.algorithms.labels import Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.vicinity import Vicinity
from pgdense.neighbours.multistep import Lists

# Counts in a uniform cluster vary by their mean. Beyond that, allow half the mean in deviation.
_USUAL_VARIANCE = (0.0, 1.0, 0.25)


@dataclass(frozen=True)
class Dvbscan:
    min_points: int
    max_variance: float | None
    max_range: float | None

    def on_population(self, population: Population) -> Components:
        vicinity = Vicinity(population, population.space.eps)
        densities = vicinity.weigh()
        is_core = vicinity.weigh(enough=self.min_points) >= self.min_points
        means, variances, ranges = np.zeros((3, len(densities)))

        def describe(lists: Lists) -> None:
            firsts, values = lists.starts[:-1], densities[lists.others]
            copies = vicinity.copies[lists.others]
            count, weighted = np.add.reduceat(copies, firsts), copies * values
            means[lists.rows] = mean = np.add.reduceat(weighted, firsts) / count
            variances[lists.rows] = np.add.reduceat(weighted * values, firsts) / count - mean**2
            if self.max_range is not None:
                low, high = (end.reduceat(values, firsts) for end in (np.minimum, np.maximum))
                ranges[lists.rows] = high - low

        cores = np.flatnonzero(is_core)
        vicinity.visit(cores, describe)
        most = _USUAL_VARIANCE if self.max_variance is None else (self.max_variance, 0.0, 0.0)
        may_expand = is_core & (ranges <= (self.max_range or 0))
        rule = Rule(densities, may_expand, False, math.inf, means, variances, most)
        seeds = cores[np.lexsort((vicinity.rows[cores], -densities[cores]))]
        return vicinity.found(grow(vicinity, seeds, rule), is_core)
