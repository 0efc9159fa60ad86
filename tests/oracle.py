"""The definitions, written out by brute force over a full distance matrix."""

from fractions import Fraction

import numpy as np
from pyproj import CRS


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
