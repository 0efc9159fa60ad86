"""From the components that an algorithm finds to the cluster ids and roles that users see."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Bytes, Flags, Floats, Ints, kernel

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


class Ties(NamedTuple):
    """Between rows and the cores of a component, in row order."""

    rows: Ints
    components: Ints
    degrees: Floats
    distances: Floats  # to the nearest of those cores
    keys: Ints  # of that core

    @classmethod
    def none(cls) -> "Ties":
        integers = np.empty(0, np.int64)
        return cls(integers, integers, np.empty(0), np.empty(0), integers)


class TieRule(NamedTuple):
    strongest: bool = False  # whether a membership is the strongest tie, or the weakest
    overlap: bool = True
    least: float = 0.0  # the lowest membership that gives a label


class Memberships(NamedTuple):
    row: Ints
    cluster: Ints  # a component, until the clusters are numbered
    membership: Floats
    core: Flags

    def squares(self) -> int:
        """The sum of the squared memberships, in billionths, so that order cannot matter."""
        return int(np.rint(np.square(self.membership) * 1e9).astype(np.int64).sum())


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
    ties: Ties | None = None  # until they are settled as memberships
    tie_rule: TieRule = TieRule()
    memberships: Memberships | None = None


class Labels(NamedTuple):
    cluster: Ints  # from 1, or NONE
    role: Bytes  # an index into ROLES
    memberships: Memberships | None = None  # in order of row and cluster


def renamed(found: Components, names: Ints, limit: int) -> Components:
    """With each component under another number. Several may take the same."""
    ties = found.ties and found.ties._replace(components=names[found.ties.components])
    return found._replace(component=np.append(names, NONE)[found.component], ties=ties, limit=limit)


def tally(found: Components) -> tuple[Ints, Ints]:
    """Each component's size, and its first row."""
    sizes, first_rows = np.zeros((2, found.limit), np.int64)
    _count_members(found.component, sizes, first_rows)
    return sizes, first_rows


def rank_clusters(sizes: Ints, lowest_keys: Ints, min_size: int | None) -> tuple[Ints, Ints]:
    """Each component's id, and each id's size: from 1, largest first, ties by lowest key."""
    kept = np.flatnonzero(sizes >= (min_size or 1))
    kept = kept[np.lexsort((lowest_keys[kept], -sizes[kept]))]
    ids = np.full(len(sizes), NONE)
    ids[kept] = np.arange(1, len(kept) + 1)
    return ids, sizes[kept]


def label_rows(found: Components, valid: Flags, ids: Ints) -> Labels:
    """`found` covers the rows where `valid` is set; the others are skipped."""
    ids = np.append(ids, NONE)  # the extra entry is where NONE itself points
    labels = Labels(np.empty(len(valid), np.int64), np.empty(len(valid), np.uint8))
    _label(found.component, found.core, valid, ids, labels.cluster, labels.role)
    if (shares := found.memberships) is None:
        return labels
    rows, clusters = np.flatnonzero(valid)[shares.row], ids[shares.cluster]
    order = np.argsort(rows << 32 | np.maximum(clusters, 0), kind="stable")
    order = order[clusters[order] != NONE]
    return labels._replace(
        memberships=Memberships(
            rows[order], clusters[order], shares.membership[order], shares.core[order]
        )
    )


def partition_scores(squares: int, rows: int, clusters: int) -> dict[str, float | None]:
    """Bezdek's partition coefficient and the fuzzy performance index, as Ienco and Bordogna's."""
    coefficient = squares / 1e9 / rows if rows else None
    index = None
    if coefficient is not None and clusters > 1:
        index = 1 - clusters / (clusters - 1) * (1 - coefficient)
    return {"partition_coefficient": coefficient, "fuzzy_performance_index": index}


def further_columns(found: Components, labels: Labels, valid: Flags) -> dict[str, Any]:
    """The algorithm's own columns, for all the rows."""
    columns = _for_all_rows(found.columns, valid)
    if shares := labels.memberships:  # a row's best cluster may have been too small to keep
        best = np.zeros(len(valid))
        np.maximum.at(best, shares.row, shares.membership)
        columns["membership"] = np.where(labels.role == NOISE, best, columns["membership"])
    return columns


def _for_all_rows(columns: Mapping[str, Any], valid: Flags) -> dict[str, Any]:
    """Columns of the valid rows, with NaN or NONE put in for the skipped ones."""
    if valid.all():
        return dict(columns)
    spread = {}
    for name, values in columns.items():
        spread[name] = np.full(len(valid), np.nan if values.dtype.kind == "f" else NONE)
        is_row = name == "predecessor"
        spread[name][valid] = np.append(np.flatnonzero(valid), NONE)[values] if is_row else values
    return spread


@kernel
def _count_members(components: Ints, sizes: Ints, first_rows: Ints) -> None:
    for row in range(len(components) - 1, -1, -1):
        if components[row] != NONE:
            sizes[components[row]] += 1
            first_rows[components[row]] = row


@kernel
def _label(
    components: Ints, core: Flags, valid: Flags, ids: Ints, clusters: Ints, roles: Bytes
) -> None:
    position = 0
    for row in range(len(valid)):
        if valid[row]:
            cluster = ids[components[position]]
            clusters[row] = cluster
            roles[row] = NOISE - (cluster != NONE) * (1 + core[position])
            position += 1
        else:
            clusters[row], roles[row] = NONE, SKIPPED
