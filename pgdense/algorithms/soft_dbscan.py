"""Soft-DBSCAN (after Smiti and Eloudi, 2013): DBSCAN's clusters seed fuzzy c-means.

Distances in the second phase are Mahalanobis's, by each cluster's own weighted covariance. To keep
memory linear we depart from the paper in two ways: noise stays noise, and a row is shared only
among its own cluster and those with the nearest centres at the start.
"""

from typing import Annotated, NamedTuple

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit, Memberships
from pgdense.algorithms.steps.candidate_clusters import clustered_rows, nearest_clusters
from pgdense.algorithms.steps.memberships import with_memberships
from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import NONE
from pgdense.errors import ParameterError
from pgdense.geometry.spheroid import tangents
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, LIMIT, POSITIVE, WHOLE, Parameter
from pgdense.spec.parameters import Eps, MinMembership, MinPoints
from pgdense.spec.tables import MEMBERSHIP, MEMBERSHIPS

_RIDGE = 1e-6  # keeps the covariance of a line, or of one point, invertible
_BYTES_FOR_DBSCAN = 400  # for each row
_CHUNKS = 4  # fixed, so that sums round alike on any number of threads


class _Shares(NamedTuple):
    """These are by clustered row, and by each of the clusters that may share it."""

    clusters: Ints
    offsets: Floats  # from that cluster's first centre
    degrees: Floats
    weights: Floats  # for each row
    abandoned: Flags  # the pool's


@algorithm(
    radius="eps",
    bytes_per_row=lambda self: _BYTES_FOR_DBSCAN + 120 * min(self.nearest_clusters, 1000),
    labels=[MEMBERSHIP],
    tables=[MEMBERSHIPS],
    recut=("min_membership", "min_cluster_size"),
)
class SoftDbscan(Algorithm):
    """Share DBSCAN's clustered rows among nearby clusters, by fuzzy c-means."""

    eps: Eps
    min_points: MinPoints = 5
    fuzziness: Annotated[
        float, Parameter("The exponent of fuzzy c-means, above 1; larger is softer.", POSITIVE)
    ] = 2
    nearest_clusters: Annotated[
        int, Parameter("How many clusters may share a row: its own and the nearest others.", COUNT)
    ] = 4
    tolerance: Annotated[float, Parameter("Stop once no centre moves this far.", LIMIT)] = 1e-4
    max_iterations: Annotated[
        int, Parameter("Stop after this many steps; 0 gives DBSCAN.", WHOLE)
    ] = 100
    min_membership: MinMembership = 0

    def __post_init__(self) -> None:
        if self.fuzziness <= 1:
            raise ParameterError(f"fuzziness cannot be {self.fuzziness:g}", "Use a number above 1.")

    def fit(self, neighbours: Neighbours) -> Fit:
        points = neighbours.surface_points()  # of shapes, their middles
        points = neighbours.coordinates() if points is None else points
        seeds, is_core = neighbours.dbscan(self.eps, self.min_points)
        rows, own, firsts = clustered_rows(seeds)
        clusters, degrees = own[:, None], np.ones((len(rows), 1))
        if len(firsts) > 1:
            self._check_room(neighbours, len(rows), len(firsts), points.shape[1])
            groups = neighbours.groups[rows[firsts]]
            shares = self._first_shares(neighbours, points[rows], rows, own, groups)
            self._iterate(shares, groups, neighbours.pool)
            clusters, degrees = shares.clusters, shares.degrees
        labels, best = np.full(len(points), NONE), np.zeros(len(points))
        labels[rows] = clusters[np.arange(len(rows)), degrees.argmax(axis=1)]
        best[rows] = degrees.max(axis=1)
        entries, choices = np.nonzero(degrees)
        shared = clusters[entries, choices]
        as_core = is_core[rows[entries]] & (shared == labels[rows[entries]])
        memberships = Memberships(rows[entries], shared, degrees[entries, choices], as_core)
        return with_memberships(Fit(labels, is_core), best, memberships, self.min_membership)

    def _check_room(self, neighbours: Neighbours, rows: int, clusters: int, axes: int) -> None:
        """Many features take more than `bytes_per_row`, and a covariance takes their square."""
        offsets = 8 * axes * (3 + 2 * min(self.nearest_clusters, clusters)) * rows
        covariances = 8 * (axes + 1) ** 2 * (2 * _CHUNKS + 5) * clusters
        neighbours.pool.budget.require(
            f"{clusters:,} clusters of {axes} coordinates are fitted at once",
            offsets + covariances + _BYTES_FOR_DBSCAN * len(neighbours),
            "lower nearest_clusters",
        )

    def _first_shares(
        self, neighbours: Neighbours, points: Floats, rows: Ints, own: Ints, groups: Ints
    ) -> _Shares:
        sums = np.column_stack([np.bincount(own, axis) for axis in points.T])
        centres, pool = sums / np.bincount(own)[:, None], neighbours.pool
        on_globe = neighbours.space.on_spheroid and neighbours.surface_points() is not None
        clusters = nearest_clusters(points, own, centres, groups, self.nearest_clusters, pool)
        if on_globe:  # a mean of points on the ground lies under it
            heights = np.bincount(own, np.linalg.norm(points, axis=1)) / np.bincount(own)
            centres *= (heights / np.maximum(np.linalg.norm(centres, axis=1), 1))[:, None]
        offsets = (points[:, None] - centres[clusters]) * neighbours.space.reported_per_unit
        if on_globe:
            # On the ground a cluster has no thickness, so each gets a flat map of its own.
            east, north = (
                np.einsum("rca,rca->rc", offsets, a[clusters]) for a in tangents(centres)
            )
            # Keeping the chord's length stops the far side of the Earth folding onto the centre.
            lengths, bearings = np.linalg.norm(offsets, axis=2), np.arctan2(north, east)
            offsets = np.dstack([lengths * np.cos(bearings), lengths * np.sin(bearings)])
        degrees = np.zeros(clusters.shape)
        degrees[:, 0] = 1
        weights = neighbours.rows.weights
        weights = np.ones(len(rows)) if weights is None else np.minimum(weights[rows], 1e100)
        return _Shares(clusters, np.ascontiguousarray(offsets), degrees, weights, pool.abandoned)

    def _iterate(self, shares: _Shares, groups: Ints, pool: Pool) -> None:
        count, axes = len(groups), shares.offsets.shape[2]
        ranges = chunks(len(shares.weights), len(shares.weights) // _CHUNKS + 1)
        centres, moving = np.zeros((count, axes)), np.ones(count, np.bool_)
        for iteration in range(self.max_iterations):
            # With 1 in front of each offset, one matrix holds the mass, the sums and the squares.
            sums = np.zeros((len(ranges), count, axes + 1, axes + 1))
            calls = zip(ranges, sums, strict=True)
            pool.map(_add_moments, [(*s, shares, moving, self.fuzziness, p) for s, p in calls])
            moments = sums.sum(axis=0)
            moments /= np.maximum(moments[:, :1, :1], 1e-300)
            before, centres = centres, moments[:, 1:, 0].copy()
            spread = moments[:, 1:, 1:] - centres[:, :, None] * centres[:, None, :]
            ridge = _RIDGE + 1e-12 * np.trace(moments[:, 1:, 1:], axis1=1, axis2=2)
            # Only the lower triangle has been summed, and only it is read.
            factors = np.linalg.cholesky(spread + ridge[:, None, None] * np.eye(axes))
            shared = (shares, moving, centres, np.linalg.inv(factors), 1 / (self.fuzziness - 1))
            pool.map(_share_out, [(*chunk, *shared) for chunk in ranges])
            if iteration:
                far = moving & (np.linalg.norm(centres - before, axis=1) >= self.tolerance)
                moving = np.isin(groups, groups[far])  # each group stops on its own
                if not moving.any():
                    break


@kernel
def _add_moments(
    start: int, stop: int, shares: _Shares, moving: Flags, fuzziness: float, moments: Floats
) -> None:
    for row in range(start, stop):
        if shares.abandoned[0]:
            return
        for choice in range(shares.clusters.shape[1]):
            cluster, degree = shares.clusters[row, choice], shares.degrees[row, choice]
            if degree == 0 or not moving[cluster]:
                continue
            mass = shares.weights[row] * (degree * degree if fuzziness == 2 else degree**fuzziness)
            moments[cluster, 0, 0] += mass
            for i in range(shares.offsets.shape[2]):
                along = mass * shares.offsets[row, choice, i]
                moments[cluster, i + 1, 0] += along
                for j in range(i + 1):
                    moments[cluster, i + 1, j + 1] += along * shares.offsets[row, choice, j]


@kernel
def _share_out(
    start: int,
    stop: int,
    shares: _Shares,
    moving: Flags,
    centres: Floats,
    whiteners: Floats,
    power: float,
) -> None:
    degrees, choices = shares.degrees, shares.clusters.shape[1]
    for row in range(start, stop):
        if shares.abandoned[0] or not moving[shares.clusters[row, 0]]:
            continue
        least, total = np.inf, 0.0
        for choice in range(choices):
            cluster = shares.clusters[row, choice]
            squared = np.inf if cluster == NONE else 0.0
            for i in range(centres.shape[1]):
                along = 0.0
                for j in range(i + 1):
                    offset = shares.offsets[row, choice, j] - centres[cluster, j]
                    along += whiteners[cluster, i, j] * offset
                squared += along * along
            degrees[row, choice], least = squared, min(least, squared)
        for choice in range(choices):
            # A row that lies on some centres is split among those alone.
            ratio = 1.0 if degrees[row, choice] == least else least / degrees[row, choice]
            degrees[row, choice] = ratio if power == 1 else ratio**power
            total += degrees[row, choice]
        for choice in range(choices):
            degrees[row, choice] /= total
