"""FDBSCAN (after Kriegel and Pfeifle, KDD 2005): DBSCAN for uncertain positions, by sampling.

Each row is s possible positions. In *case* (i, j) a row is at its sample i and all the others are
at their samples j. A row is a core if it has min_points in over half of its cases. It reaches a
neighbour with the share of cases in which that one is within eps, times the share in which the
rest would make up min_points with it. Over a half links two cores, or adopts a border.
"""

import math
from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.rows import row_hashes
from pgdense.compute.weights import fixed_point
from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.spheroid import tangents
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch
from pgdense.neighbours.radius import straight_radius
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, WHOLE, Parameter
from pgdense.spec.parameters import POINTS, Eps, MinPoints
from pgdense.spec.tables import FLOAT, Column

_MOST_SAMPLES = 32
_SIGMAS_AT_68 = math.sqrt(-2 * math.log(1 - 0.68))


class _UncertainPoints(NamedTuple):
    centres: Floats
    radii: Floats  # of the farthest sample
    samples: Floats  # by row, axis and sample
    weights: Ints
    shortfalls: Ints  # of a core, the weight that is missing in each case
    core_shares: Floats
    eps: float
    within: float  # the largest square that is within eps


@algorithm(
    radius="eps",
    bytes_per_row=lambda self: 400 + 64 * self.samples + 8 * self.samples**2,
    takes=[POINTS],
    labels=[Column("core_probability", FLOAT, "That it has min_points within eps.")],
    k_distance=False,
)
class Fdbscan(Algorithm):
    """DBSCAN for points whose positions are uncertain, such as GPS fixes."""

    eps: Eps
    accuracy: Annotated[
        str,
        Parameter(
            "A column of metres: the true position is that near with probability 68%.",
            measure="accuracy",
        ),
    ]
    min_points: MinPoints = 5
    samples: Annotated[
        int, Parameter("Possible positions drawn for each row, up to 32.", COUNT)
    ] = 8
    seed: Annotated[int, Parameter("With a row's key, this fixes its draws.", WHOLE)] = 0

    def __post_init__(self) -> None:
        if self.samples > _MOST_SAMPLES:
            raise ParameterError(
                f"samples cannot be {self.samples}",
                f"Use at most {_MOST_SAMPLES}; the cost grows with the square.",
            )

    def fit(self, neighbours: Neighbours) -> Fit:
        uncertain, threshold = self._clouds(neighbours)
        by_sample = np.moveaxis(uncertain.samples, 2, 0)  # NumPy is slow along a short last axis
        boxes = neighbours.moved(reduce(np.minimum, by_sample), reduce(np.maximum, by_sample))

        def weigh(batch: Batch) -> Flags:
            _weigh_cases(batch, uncertain, threshold, np.empty((self.samples,) * 2, np.int64))
            return uncertain.core_shares[batch.rows] == 1

        def reach(cores: Ints, others: Ints) -> Floats:
            shares = np.empty(len(cores))
            _reach(cores, others, uncertain, shares)
            return shares

        def links(firsts: Ints, seconds: Ints) -> Flags:
            linked = reach(firsts, seconds) > 0.5
            linked[~linked] = reach(seconds[~linked], firsts[~linked]) > 0.5
            return linked

        def rank(batch: Batch) -> tuple[Any, list[Any]]:
            borders = batch.owners()
            shares = reach(batch.indices, borders)
            distances = np.linalg.norm(
                uncertain.centres[borders] - uncertain.centres[batch.indices], axis=1
            )
            return shares > 0.5, [-shares, distances]

        boxes.until_settled(self.eps, weigh, 2 * self.min_points)
        is_core = uncertain.core_shares > 0.5
        labels = boxes.nearest_core(self.eps, boxes.components(self.eps, is_core, links), rank)
        return Fit(labels, is_core, {"core_probability": uncertain.core_shares})

    def _clouds(self, neighbours: Neighbours) -> tuple[_UncertainPoints, int]:
        rows, space, centres = neighbours.rows, neighbours.space, neighbours.coordinates()
        accuracies = rows.measures["accuracy"]
        if not 0 <= accuracies.min() <= accuracies.max() <= 1e100:
            raise SourceError(
                f"an accuracy is {min(accuracies.min(), 0) or accuracies.max():g}",
                "Use NULL where it is unknown, or 0 where it is exact.",
            )
        offsets = draw_offsets(rows.keys, self.seed, self.samples)
        offsets *= (accuracies / space.metres_per_unit("accuracy"))[:, None, None]
        radii = np.sqrt(np.einsum("ras,ras->rs", offsets, offsets).max(axis=1))
        if space.on_spheroid:
            offsets = np.einsum("tra,rts->ras", tangents(centres), offsets)
        samples = np.zeros((*centres.shape, self.samples))
        samples[:, : offsets.shape[1]] = offsets
        samples += centres[:, :, None]
        units, threshold = fixed_point(rows.weights, len(rows), self.min_points)
        shortfalls = np.zeros((len(rows), self.samples, self.samples), np.int64)
        eps, within, *_ = straight_radius(neighbours.to_coordinates(self.eps))
        shares = np.zeros(len(rows))
        return _UncertainPoints(
            centres, radii, samples, units, shortfalls, shares, eps, within
        ), threshold


def draw_offsets(keys: Ints, seed: int, samples: int) -> Floats:
    """Draw each key's samples east and north of it: normal, with 68% within a distance of 1."""
    offsets = np.empty((len(keys), 2, samples))
    for sample in range(samples):
        bits = row_hashes(keys, np.full(len(keys), seed * _MOST_SAMPLES + sample + 1))
        bits = row_hashes(bits.view(np.int64))
        first, second = ((half + 0.5) / 2**32 for half in np.divmod(bits, np.uint64(2**32)))
        lengths, angles = np.sqrt(-2 * np.log(first)) / _SIGMAS_AT_68, 2 * np.pi * second
        offsets[:, 0, sample], offsets[:, 1, sample] = (
            lengths * np.cos(angles),
            lengths * np.sin(angles),
        )
    return offsets


@inline
def _is_surely_near(uncertain: _UncertainPoints, a: int, b: int) -> bool:
    squared = 0.0
    for axis in range(uncertain.centres.shape[1]):
        squared += (uncertain.centres[a, axis] - uncertain.centres[b, axis]) ** 2
    return math.sqrt(squared) + uncertain.radii[a] + uncertain.radii[b] < uncertain.eps * (1 - 1e-6)


@inline
def _is_near(uncertain: _UncertainPoints, a: int, i: int, b: int, j: int) -> bool:
    samples, first, second = uncertain.samples, np.uint64(a), np.uint64(b)
    dx, dy = (
        samples[first, 0, i] - samples[second, 0, j],
        samples[first, 1, i] - samples[second, 1, j],
    )
    dz = samples[first, 2, i] - samples[second, 2, j] if samples.shape[1] == 3 else 0.0
    return dx * dx + dy * dy + dz * dz <= uncertain.within


@kernel
def _weigh_cases(batch: Batch, uncertain: _UncertainPoints, threshold: int, weights: Ints) -> None:
    count = len(weights)
    for position, row in enumerate(batch.rows):
        others = batch.indices[batch.starts[position] : batch.starts[position + 1]]
        missing = threshold - uncertain.weights[row]
        for other in others:
            if other != row and _is_surely_near(uncertain, row, other):
                missing -= uncertain.weights[other]
        weights[:, :] = 0
        for other in others:
            if missing > 0 and other != row and not _is_surely_near(uncertain, row, other):
                for i in range(count):
                    for j in range(count):
                        weights[i, j] += uncertain.weights[other] * _is_near(
                            uncertain, row, i, other, j
                        )
        passed = 0
        for i in range(count):
            for j in range(count):
                passed += weights[i, j] >= missing
        uncertain.core_shares[row] = passed / count**2
        if 0.5 < uncertain.core_shares[row] < 1:
            for i in range(count):
                for j in range(count):
                    uncertain.shortfalls[row, i, j] = missing - weights[i, j]


@kernel
def _reach(cores: Ints, others: Ints, uncertain: _UncertainPoints, shares: Floats) -> None:
    count = uncertain.samples.shape[2]
    for pair, core in enumerate(cores):
        other, is_sure = others[pair], uncertain.core_shares[core] == 1
        if _is_surely_near(uncertain, core, other):
            shares[pair] = uncertain.core_shares[core]
            continue
        near, enough = 0, 0
        for i in range(count):
            if 2 * (near + (count - i) * count) <= count**2:
                break  # it cannot pass a half, which is all that matters
            for j in range(count):
                is_near = _is_near(uncertain, core, i, other, j)
                near += is_near
                enough += is_sure or (
                    uncertain.shortfalls[core, i, j] <= uncertain.weights[other] * (not is_near)
                )
        shares[pair] = near * enough / count**4
