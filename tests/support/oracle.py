"""The definitions, written out by brute force over a full distance matrix."""

from fractions import Fraction

import numpy as np
from pyproj import CRS
from scipy.sparse.csgraph import connected_components


def planar_distances(points):
    points = np.asarray(points, float)
    with np.errstate(over="ignore"):
        return np.sqrt(((points[:, None] - points[None]) ** 2).sum(axis=2))


def geodesic_distances(lonlat):
    ends = [sorted((tuple(a), tuple(b))) for a in lonlat for b in lonlat]
    columns = np.reshape(ends, (-1, 4)).T.tolist()
    return np.reshape(CRS(4326).get_geod().inv(*columns)[2], (len(lonlat), -1))


def frechet(first, second, distances=planar_distances):
    """The discrete Fréchet distance of two lists of vertices, as Eiter and Mannila define it."""
    steps = distances(np.vstack([first, second]))[: len(first), len(first) :]
    leash = np.full((len(first) + 1, len(second) + 1), np.inf)
    leash[0, 0] = 0
    for i, j in np.ndindex(steps.shape):
        leash[i + 1, j + 1] = max(steps[i, j], min(leash[i, j], leash[i, j + 1], leash[i + 1, j]))
    return leash[-1, -1]


def dbscan(near, distances, min_points, weights=None, borders=True, min_cluster_size=1):
    """Labels (-1 for noise) and core flags, for a boolean matrix of who neighbours whom."""
    count = len(near)
    weights = np.array([Fraction(str(w)) for w in weights]) if weights else np.ones(count, int)
    core = np.array([weights[row].sum() >= min_points for row in near], bool)
    seeds = np.full(count, -1)
    for seed in np.flatnonzero(core):
        frontier = [seed] if seeds[seed] < 0 else []
        while len(frontier):
            seeds[frontier] = seed
            frontier = np.flatnonzero(near[frontier].any(axis=0) & core & (seeds < 0))
    for row in np.flatnonzero(~core) if borders else ():
        cores = np.flatnonzero(near[row] & core)
        if len(cores):
            seeds[row] = seeds[cores[distances[row, cores].argmin()]]
    clusters = [np.flatnonzero(seeds == seed) for seed in set(seeds) - {-1}]
    labels = np.full(count, -1)
    for number, members in enumerate(sorted(clusters, key=lambda m: (-len(m), m[0])), 1):
        if len(members) >= min_cluster_size:
            labels[members] = number
    return labels.tolist(), (core & (labels > 0)).tolist()


def assert_same_cores_and_noise(labels, core, peer_labels):
    """What a peer must agree on. It may give a contested border to either cluster."""
    labels, core, peer_labels = np.asarray(labels), np.asarray(core), np.asarray(peer_labels)
    assert np.array_equal(labels < 0, peer_labels < 0)
    pairs = set(zip(labels[core], peer_labels[core], strict=True))
    assert len(pairs) == len(set(labels[core])) == len(set(peer_labels[core])) > 1


def core_distances(distances, min_points, weights=None):
    order = np.argsort(distances, axis=1)
    enough = (np.array(weights or [1] * len(distances))[order]).cumsum(axis=1) >= min_points
    ordered = np.take_along_axis(distances, order, axis=1)
    return np.where(enough, ordered, np.inf).min(axis=1)


def optics(distances, min_points, max_eps=np.inf, weights=None):
    """Ordering (from 1), reachability, core distance and predecessor, by the textbook loop."""
    count = len(distances)
    distances = np.where(distances <= max_eps, distances, np.inf)
    cores = core_distances(distances, min_points, weights)
    ordering, reach, predecessors = np.zeros(count, int), np.full(count, np.inf), np.full(count, -1)
    for position in range(1, count + 1):
        waiting = np.flatnonzero(ordering == 0)
        row = waiting[reach[waiting].argmin()]
        ordering[row] = position
        offers = np.maximum(distances[row], cores[row])
        better = (ordering == 0) & (offers < reach)
        reach[better], predecessors[better] = offers[better], row
    return ordering.tolist(), reach.tolist(), cores.tolist(), predecessors.tolist()


def hdbscan(levels, min_size, leaves_only, is_too_large=lambda rows: False):
    """The selected clusters, as sets of rows, for a matrix of the levels at which rows link."""

    def parts(rows, level):
        _, labels = connected_components(levels[np.ix_(rows, rows)] < level)
        found = [rows[labels == label] for label in range(labels.max() + 1)]
        return [part for part in found if len(part) >= min_size]

    def select(rows, birth):
        """The best stability to be had within a cluster, and the clusters that give it."""
        whole, stability, born = frozenset(rows.tolist()), 0.0, 1 / birth
        for level in np.unique(levels[levels < birth])[::-1]:
            large = parts(rows, level)
            staying = len(large[0]) if len(large) == 1 else 0
            if staying < len(rows):
                stability += (len(rows) - staying) * ((1 / level if level else np.inf) - born)
            if not large:
                if birth == np.inf:
                    whole = whole & next(
                        frozenset(part.tolist())
                        for part in parts(np.arange(len(levels)), 10.00001 * level + 1e-300)
                        if rows[0] in part
                    )
                return (0, set()) if is_too_large(whole) else (stability, {whole})
            if len(large) > 1:
                below = [select(part, level) for part in large]
                total = sum(each for each, _ in below)
                gives_way = leaves_only or birth == np.inf or is_too_large(whole)
                if gives_way or total > stability * (1 + 1e-6):
                    return total, set().union(*(chosen for _, chosen in below))
                return stability, {whole}
            rows = large[0]
        raise AssertionError("every cluster ends")

    return set().union(*(select(rows, np.inf)[1] for rows in parts(np.arange(len(levels)), np.inf)))


def as_sets(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels) - {-1}}
