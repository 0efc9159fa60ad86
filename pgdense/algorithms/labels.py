"""From the components that an algorithm finds to the cluster ids and roles that users see."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pgdense.kernels import Bytes, Flags, Floats, Ints, kernel

NONE = -1
ROLES = ("core", "border", "noise", "skipped")
CORE, BORDER, NOISE, SKIPPED = range(len(ROLES))


class Nodes(NamedTuple):
    """Nested clusters. A node's number is the component of its own rows."""

    parent: Ints  # or NONE
    high: Floats  # the level at which it stops being a cluster of its own
    low: Floats
    size: Ints
    stability: Floats
    selected: Flags


class Components(NamedTuple):
    """An algorithm's answer for rows in key order."""

    component: Ints  # any number below `limit` that a cluster's rows share, or NONE
    core: Flags
    limit: int
    candidate_pairs: int = 0
    exact_distances: int = 0
    columns: Mapping[str, Any] = {}  # further values for each row
    nodes: Nodes | None = None
    chosen: Mapping[str, Any] = {}  # what the algorithm found out about its parameters
    reach: Floats | None = None  # if it had no eps, distances that are like one, for outlines


class Labels(NamedTuple):
    cluster: Ints  # from 1, or NONE
    role: Bytes  # an index into ROLES
    sizes: Ints  # of cluster 1, 2, ...


def number_clusters(found: Components, usable: Flags, min_cluster_size: int | None) -> Labels:
    """Number clusters from 1: largest first, ties by lowest key. Small ones become noise.

    `found` covers the rows where `usable` is set; the others are skipped.
    """
    sizes, by_first_row = np.zeros(found.limit, np.int64), np.empty(found.limit, np.int64)
    kept = by_first_row[: _count_members(found.component, sizes, by_first_row)]
    kept = kept[sizes[kept] >= (min_cluster_size or 1)]
    kept = kept[np.argsort(-sizes[kept], kind="stable")]
    ids = np.full(found.limit + 1, NONE)  # the extra entry is where NONE itself points
    ids[kept] = np.arange(1, len(kept) + 1)
    labels = Labels(np.empty(len(usable), np.int64), np.empty(len(usable), np.uint8), sizes[kept])
    _label(found.component, found.core, usable, ids, labels.cluster, labels.role)
    return labels


def for_all_rows(columns: Mapping[str, Any], usable: Flags) -> dict[str, Any]:
    """Columns of the usable rows, with NaN or NONE put in for the skipped ones."""
    if usable.all():
        return dict(columns)
    spread = {}
    for name, values in columns.items():
        spread[name] = np.full(len(usable), np.nan if values.dtype.kind == "f" else NONE)
        is_row = name == "predecessor"
        spread[name][usable] = np.append(np.flatnonzero(usable), NONE)[values] if is_row else values
    return spread


@kernel
def _count_members(components: Ints, sizes: Ints, by_first_row: Ints) -> int:
    seen = 0
    for component in components:
        if component != NONE:
            if sizes[component] == 0:
                by_first_row[seen] = component
                seen += 1
            sizes[component] += 1
    return seen


@kernel
def _label(
    components: Ints, core: Flags, usable: Flags, ids: Ints, clusters: Ints, roles: Bytes
) -> None:
    position = 0
    for row in range(len(usable)):
        if usable[row]:
            cluster = ids[components[position]]
            clusters[row] = cluster
            roles[row] = NOISE - (cluster != NONE) * (1 + core[position])
            position += 1
        else:
            clusters[row], roles[row] = NONE, SKIPPED
