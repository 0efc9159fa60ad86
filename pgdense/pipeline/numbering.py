"""Joins a scan's parts at their seams, and gives every cluster its id."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgdense.algorithms import seams
from pgdense.algorithms.labels import NONE, Components, rank_clusters, renamed, tally
from pgdense.algorithms.memberships import settle
from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool
from pgdense.errors import SourceError
from pgdense.scan.parts import Part, Scan


class Naming(NamedTuple):
    """What the whole source has made of one part's components."""

    joined: Ints  # for each, a number that it shares with those that are the same cluster
    ids: Ints  # for each of those numbers, the cluster's id or NONE
    is_shared: Flags  # and whether that has members in other parts too

    def components(self, part: Part) -> Components:
        return _settled(part, self.joined)


class Numbering(NamedTuple):
    namings: list[Naming]
    sizes: Ints  # of cluster 1, 2, ...
    held: list[Ints]  # for each part, the shared clusters that it has members of


def number_clusters(scan: Scan, min_cluster_size: int | None) -> Numbering:
    roots = list(_roots(scan))
    distinct, joined = zip(*(np.unique(each, return_inverse=True) for each in roots), strict=True)
    count = sum(map(len, roots))
    sizes, lowest_keys = np.zeros(count, np.int64), np.full(count, np.iinfo(np.int64).max)
    own_sizes = []
    tallies = scan.parts.map(_tally, {number: (each,) for number, each in enumerate(joined)})
    for clusters, (members, keys) in zip(distinct, tallies, strict=True):
        sizes[clusters] += members
        lowest_keys[clusters] = np.minimum(lowest_keys[clusters], keys)
        own_sizes.append(members)
    ids, ranked_sizes = rank_clusters(sizes, lowest_keys, min_cluster_size)
    namings = [
        Naming(names, ids[clusters], (ids[clusters] != NONE) & (own > 0) & (own < sizes[clusters]))
        for names, clusters, own in zip(joined, distinct, own_sizes, strict=True)
    ]
    return Numbering(namings, ranked_sizes, [np.sort(each.ids[each.is_shared]) for each in namings])


def _roots(scan: Scan) -> Iterator[Ints]:
    """For each part's components, a number that is the same all over one cluster."""
    parts = scan.parts
    rows, sums, limits, halos = zip(
        *parts.map(_seam, dict.fromkeys(range(len(parts)), ())), strict=True
    )
    if scan.expected and scan.expected != (sum(rows), sum(sums) % 2**64):
        raise SourceError(
            f"the {sum(rows):,} rows that the blocks found are not the {scan.expected[0]:,} that"
            " the source showed at first",
            "If it or the filter can vary between statements or connections, cluster a copy."
            " Otherwise its spatial index may be damaged: REINDEX it.",
            "XX002",
        )
    firsts = np.cumsum([0, *limits])
    links = []
    # One part at a time, as each is asked about the whole halo of all its neighbours.
    for number, others in enumerate(scan.halos):
        if not others:
            continue
        keys = np.concatenate([halos[other].keys for other in others])
        [owners] = parts.map(_components_at, {number: (keys,)})
        seen_as = np.concatenate([halos[other].components + firsts[other] for other in others])
        pairs = np.unique((seen_as * limits[number] + owners)[owners != NONE])
        links.append((pairs // limits[number], pairs % limits[number] + firsts[number]))
    return iter(np.split(seams.join(firsts[-1], links), firsts[1:-1]))


def _seam(part: Part, pool: Pool) -> tuple[int, int, int, seams.HaloCores]:
    return len(part.rows), int(part.rows.keys.view(np.uint64).sum()), part.found.limit, part.halo


def _components_at(part: Part, pool: Pool, keys: Ints) -> Ints:
    return seams.components_at(part.found, part.rows.keys[part.rows.valid], keys)


def _settled(part: Part, joined: Ints) -> Components:
    count = int(joined.max(initial=-1)) + 1
    is_unchanged = count == len(joined) and not (np.diff(joined) < 0).any()
    return settle(part.found if is_unchanged else renamed(part.found, joined, count))


def _tally(part: Part, pool: Pool, joined: Ints) -> tuple[Ints, Ints]:
    sizes, first_rows = tally(_settled(part, joined))
    keys = np.full(len(sizes), np.iinfo(np.int64).max)
    keys[sizes > 0] = part.rows.keys[part.rows.valid][first_rows[sizes > 0]]
    return sizes, keys
