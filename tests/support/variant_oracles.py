"""The variants' definitions, by brute force. Rows of different groups are infinitely far apart."""

from fractions import Fraction

import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.support import oracle


def numbered(seeds):
    """Cluster ids from 1, largest first, ties by lowest row; as a mapping from the seeds."""
    seeds = np.asarray(seeds)
    members = {seed: np.flatnonzero(seeds == seed) for seed in set(seeds.tolist()) - {-1}}
    order = sorted(members, key=lambda seed: (-len(members[seed]), members[seed][0]))
    return {-1: -1} | {seed: number for number, seed in enumerate(order, 1)}


def labels_of(seeds):
    ids = numbered(seeds)
    return [ids[seed] for seed in seeds]


def components(links, core):
    return np.where(core, connected_components(links & np.outer(core, core))[1], -1)


def closeness(distances, low, high):
    with np.errstate(all="ignore"):
        between = (high - distances) / np.float64(high - low)
    return np.where(distances <= low, 1.0, np.where(distances > high, 0.0, between))


def strength(counts, low, high):
    counts = np.round(counts, 7)
    with np.errstate(all="ignore"):
        return np.where(
            counts >= high, 1.0, np.where(counts <= low, 0.0, (counts - low) / (high - low))
        )


def fuzzy(name, distances, weights, eps, counts, pick=min):
    """Labels, and a mapping from (row, cluster) to membership. `eps` and `counts` are ranges."""
    near = closeness(distances, *eps)
    counted = closeness(distances, eps[0], eps[0]) if name == "fuzzy_border_dbscan" else near
    strengths = strength(counted @ weights, *counts)
    seeds = components(counted > 0, strengths > 0)
    best, shares = seeds.copy(), {}
    for row in range(len(seeds)):
        cores = [q for q in np.flatnonzero(near[row] > 0) if seeds[q] not in (-1, seeds[row])]
        cores.sort(key=lambda q: distances[row, q])
        if name == "fuzzy_core_dbscan":
            cores = [q for q in cores if seeds[q] == seeds[cores[0]]]
        own = {
            seeds[core]: pick(
                min(strengths[q], near[row, q]) for q in cores if seeds[q] == seeds[core]
            )
            for core in cores
        }
        if seeds[row] >= 0:
            own = (own if name == "fuzzy_border_dbscan" else {}) | {seeds[row]: strengths[row]}
        elif own:
            best[row] = max(own, key=own.get)
        shares |= {(row, seed): degree for seed, degree in own.items()}
    ids = numbered(best)
    return labels_of(best), {(row, ids[seed]): degree for (row, seed), degree in shares.items()}


def with_cores(near, distances, core):
    seeds = components(near, core)
    for row in np.flatnonzero(~core & near[:, core].any(axis=1)):
        seeds[row] = seeds[np.where(near[row] & core, distances[row], np.inf).argmin()]
    return labels_of(seeds)


def grown(near, distances, values, seeds, admits, expands, newest_first):
    """Exact copies act as one row: they are admitted together, and the lowest expands."""
    found = np.full(len(near), -1)
    for seed in seeds:
        if found[seed] >= 0:
            continue

        def admit(row, seed=seed):
            alike = (near == near[row]).all(axis=1) & (values == values[row])
            found[alike & (distances[row] == 0)] = seed

        admit(seed)
        waiting = [seed]
        while waiting:
            row = waiting.pop(-1 if newest_first else 0)
            if row != seed and not expands(row, values[found == seed].mean()):
                continue
            for other in sorted(np.flatnonzero(near[row]), key=lambda q: distances[row, q]):
                if found[other] < 0 and admits(other, values[found == seed].mean()):
                    admit(other)
                    waiting.append(other)
    return labels_of(found)


def dvbscan(near, distances, weights, min_points, max_variance, max_range):
    densities = near @ weights

    def expands(row, mean):
        around = densities[near[row]]
        most = mean + mean**2 / 4 if max_variance is None else max_variance
        is_even = ((around - mean) ** 2).mean() <= most * (1 + 1e-9) and np.ptp(around) <= max_range
        return densities[row] >= min_points and is_even

    seeds = sorted(np.flatnonzero(densities >= min_points), key=lambda row: -densities[row])
    return grown(near, distances, densities, seeds, lambda *_: True, expands, False)


def by_levels(distances, levels, min_points, weights):
    seeds = np.full(len(distances), -1)
    for number, eps in enumerate(sorted(levels)):
        left = np.flatnonzero(seeds < 0)
        among = distances[np.ix_(left, left)]
        labels = np.array(
            oracle.dbscan(among <= eps, among, min_points, weights[left].tolist())[0], int
        )
        seeds[left] = np.where(labels < 0, -1, labels + number * len(seeds))
    return labels_of(seeds)


def fdbscan(samples, together, centre_distances, eps, min_points, weights):
    """`samples` is by row, sample and axis."""
    count = len(samples)
    gaps = samples[:, None, :, None] - samples[None, :, None, :]
    hits = (np.sqrt((gaps**2).sum(axis=4)) <= eps) & together[:, :, None, None]
    hits[np.arange(count), np.arange(count)] = True
    cases = (hits * weights[None, :, None, None]).sum(axis=1)
    core = (cases >= min_points).mean(axis=(1, 2)) > 0.5
    reach = np.zeros((count, count), object)
    for o, p in np.ndindex(count, count):
        rest = cases[o] - hits[o, p] * weights[p] >= min_points - weights[p]
        reach[o, p] = Fraction(int(hits[o, p].sum() * rest.sum()), rest.size**2)
    passes = (reach > 0.5).astype(bool) & core[:, None]
    seeds = components(passes | passes.T, core)
    for p in np.flatnonzero(~core & passes.any(axis=0)):
        hosts = np.flatnonzero(passes[:, p])
        seeds[p] = seeds[min(hosts, key=lambda o: (-reach[o, p], centre_distances[o, p]))]
    return labels_of(seeds), core.tolist()


def c_means(points, labels, fuzziness, iterations):
    """The membership of each clustered row in each cluster."""
    points, shares = points[labels > 0], np.eye(labels.max())[labels[labels > 0] - 1]
    for _ in range(iterations):
        distances = []
        for masses in shares.T**fuzziness:
            offsets = points - masses @ points / masses.sum()
            spread = (offsets.T * masses) @ offsets / masses.sum() + 1e-6 * np.eye(points.shape[1])
            distances.append(np.sqrt((offsets @ np.linalg.inv(spread) * offsets).sum(axis=1)))
        shares = np.transpose(distances) ** (-2 / (fuzziness - 1))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def vibrated(points, cluster, eta, rounds, rivals):
    """`cluster` gives the labels of some points."""
    for number in range(1, rounds + 1):
        labels, distances = np.array(cluster(points)), oracle.planar_distances(points)
        ids = range(1, labels.max() + 1)
        means = {c: distances[:, labels == c].mean(axis=1) for c in ids}
        hearts = {c: np.where(labels == c, means[c], np.inf).argmin() for c in ids}
        moved = points.copy()
        for row in np.flatnonzero(labels > 0):
            others = sorted(set(ids) - {labels[row]}, key=lambda c: distances[row, hearts[c]])
            misfits = {
                c: abs(means[c][row] - means[c][hearts[c]]) for c in [labels[row], *others][:rivals]
            }
            if (best := min(misfits, key=misfits.get)) != labels[row]:
                decay = np.exp(-1 / (2 * np.exp(-number / (10 * len(points))) ** 2))
                moved[row] += eta * decay * (points[hearts[best]] - points[row])
        points = moved
    return cluster(points)
