"""From the ties between rows and cores to each row's memberships and its best cluster."""

from typing import Any

import numpy as np

from pgdense.algorithms.labels import NONE, Components, Memberships, Ties
from pgdense.compute.ragged import least_of_each, pick


def one_for_each_cluster(ties: Ties, strongest: bool) -> Ties:
    """Reduce a row's ties to a cluster to the weakest or the strongest, and the nearest core."""
    if not len(ties.rows):
        return ties
    pairs = ties.rows * (int(ties.components.max()) + 1) + ties.components
    order = np.argsort(pairs, kind="stable")
    ties, firsts = pick(ties, order), np.flatnonzero(np.diff(pairs[order], prepend=-1))
    least = np.minimum.reduceat(ties.distances, firsts)
    is_nearest = ties.distances == np.repeat(least, np.diff(firsts, append=len(order)))
    return Ties(
        ties.rows[firsts],
        ties.components[firsts],
        (np.maximum if strongest else np.minimum).reduceat(ties.degrees, firsts),
        least,
        np.minimum.reduceat(np.where(is_nearest, ties.keys, np.iinfo(np.int64).max), firsts),
    )


def settle(found: Components) -> Components:
    """Turn ties into memberships. This must wait until components from all blocks are joined.

    A core stays in its own cluster. A border goes to its highest membership, then to the cluster
    that DBSCAN gave it, then to the nearest core.
    """
    if found.ties is None:
        return found
    rule, component = found.tie_rule, found.component.copy()
    ties = one_for_each_cluster(found.ties, rule.strongest)
    is_own = ties.components == component[ties.rows]
    ties = pick(ties, np.flatnonzero(~(is_own & found.core[ties.rows]) if rule.overlap else is_own))
    best = least_of_each(
        ties.rows, -ties.degrees, ties.components != component[ties.rows], ties.distances, ties.keys
    )
    best = best[~found.core[ties.rows[best]]]
    degrees = found.columns["membership"].copy()
    component[~found.core] = NONE
    component[ties.rows[best]], degrees[ties.rows[best]] = ties.components[best], ties.degrees[best]
    cores = np.flatnonzero(found.core)
    memberships = Memberships(
        np.concatenate([cores, ties.rows]),
        np.concatenate([component[cores], ties.components]),
        np.concatenate([degrees[cores], ties.degrees]),
        np.arange(len(cores) + len(ties.rows)) < len(cores),
    )
    return with_memberships(found._replace(component=component), degrees, memberships, rule.least)


def with_memberships(
    found: Components, degrees: Any, memberships: Memberships, least: float
) -> Components:
    """`degrees` has each row's membership in its component. Below `least`, the row is noise."""
    # A degree is a quotient, which may fall a hair short of the number that it stands for.
    component = np.where(degrees >= least * (1 - 1e-12), found.component, NONE)
    return found._replace(
        component=component, columns={"membership": degrees}, ties=None, memberships=memberships
    )
