"""From the labels that an algorithm gives to the cluster ids and roles that users see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.base import Fit, Memberships
from pgdense.algorithms.steps.memberships import CoreLinks
from pgdense.compute.kernels import Bytes, Flags, Ints, kernel
from pgdense.compute.rows import NONE, Rows
from pgdense.spec.tables import NOISE, OTHER_ROW, SKIPPED, Column


class Labelled(NamedTuple):
    """This is for all the rows, the skipped ones included."""

    cluster: Ints  # from 1, or NONE
    role: Bytes  # an index into ROLES
    columns: dict[str, Any]
    memberships: Memberships | None = None  # in order of row and cluster


def label_count(fit: Fit) -> int:
    """Return a number above every label. A row may be a member of a cluster that labels none."""
    shares = fit.memberships
    others = shares.cluster if isinstance(shares, Memberships) else fit.labels[:0]
    return int(max(fit.labels.max(initial=NONE), others.max(initial=NONE))) + 1


def renamed(fit: Fit, names: Ints) -> Fit:
    """Give each label another number. Several may take the same."""
    shares = fit.memberships
    if isinstance(shares, CoreLinks):
        shares = shares._replace(table=shares.table._replace(labels=names[shares.table.labels]))
    elif shares:
        shares = shares._replace(cluster=names[shares.cluster])
    return replace(fit, labels=np.append(names, NONE)[fit.labels], memberships=shares)


def tally(labels: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the size and the first row of each of so many labels."""
    sizes, first_rows = np.zeros((2, count), np.int64)
    _count_members(labels, sizes, first_rows)
    return sizes, first_rows


def rank_clusters(sizes: Ints, lowest_keys: Ints, min_size: int | None) -> tuple[Ints, Ints]:
    """Return each label's id and each id's size. Ids go from 1, by size and then lowest key."""
    kept = np.flatnonzero(sizes >= (min_size or 1))
    kept = kept[np.lexsort((lowest_keys[kept], -sizes[kept]))]
    ids = np.full(len(sizes), NONE)
    ids[kept] = np.arange(1, len(kept) + 1)
    return ids, sizes[kept]


def label_rows(fit: Fit, rows: Rows, ids: Ints, declared: Sequence[Column]) -> Labelled:
    """`fit` is of the valid rows. Every column that is `declared` is there in the answer."""
    ids, valid = np.append(ids, NONE), rows.valid  # the extra entry is where NONE itself points
    clusters, roles = np.empty(len(rows), np.int64), np.empty(len(rows), np.uint8)
    _label(fit.labels, fit.is_core, valid, ids, clusters, roles)
    columns = _for_all_rows(fit, rows, declared)
    if not isinstance(shares := fit.memberships, Memberships):
        return Labelled(clusters, roles, columns)
    members, theirs = np.flatnonzero(valid)[shares.row], ids[shares.cluster]
    order = np.argsort(members << 32 | np.maximum(theirs, 0), kind="stable")
    order = order[theirs[order] != NONE]
    shares = Memberships(
        members[order], theirs[order], shares.membership[order], shares.core[order]
    )
    # A row's best cluster may have been too small to keep.
    best = np.zeros(len(rows))
    np.maximum.at(best, shares.row, shares.membership)
    columns["membership"] = np.where(roles == NOISE, best, columns["membership"])
    return Labelled(clusters, roles, columns, shares)


def _for_all_rows(fit: Fit, rows: Rows, declared: Sequence[Column]) -> dict[str, Any]:
    """Put in NULL for the skipped rows. For another row's key, that is a row's own key."""
    if len(rows) and rows.valid.all():
        return dict(fit.columns)
    types = {column.name: column.type for column in declared}
    spread = {}
    for name in {**fit.columns, **types}:
        values = fit.columns.get(name, np.empty(0))
        if types.get(name) == OTHER_ROW:
            spread[name] = rows.keys.copy()
        else:
            spread[name] = np.full(len(rows), np.nan if values.dtype.kind == "f" else NONE)
        spread[name][rows.valid] = values
    return spread


@kernel
def _count_members(labels: Ints, sizes: Ints, first_rows: Ints) -> None:
    for row in range(len(labels) - 1, -1, -1):
        if labels[row] != NONE:
            sizes[labels[row]] += 1
            first_rows[labels[row]] = row


@kernel
def _label(
    labels: Ints, core: Flags, valid: Flags, ids: Ints, clusters: Ints, roles: Bytes
) -> None:
    position = 0
    for row in range(len(valid)):
        if valid[row]:
            cluster = ids[labels[position]]
            clusters[row] = cluster
            roles[row] = NOISE - (cluster != NONE) * (1 + core[position])
            position += 1
        else:
            clusters[row], roles[row] = NONE, SKIPPED
