"""Match a run's clusters with those of the result that it updates."""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.compute.rows import NONE
from pgdense.errors import SourceError
from pgdense.postgres.locks import check_snapshot
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.run.identities import Changes, match_clusters, sum_overlaps
from pgdense.run.merge import Numbering
from pgdense.run.summaries import Tables
from pgdense.run.task import Task


class Matching(NamedTuple):
    """A matching says how the clusters of a refresh follow from those before it."""

    ids: Ints  # for each cluster's number
    changes: Changes
    stored_labels: StoredLabels


def match_with(
    earlier: StoredResult, task: Task, tables: Tables, numbering: Numbering, labels: Layout
) -> Matching:
    totals, selection = tables.statistics.totals, task.selection
    if earlier.valid_rows and not any(totals[role] for role in ("core", "border", "noise")):
        check_snapshot(selection.session, selection.source.relation)
        raise SourceError(
            f"{selection.source.relation.label} has no row left to cluster, so every cluster of"
            f" {earlier.labels.label} would go",
            "Nothing was changed. If you mean that, run its algorithm with replace, or drop it.",
            "55000",
        )
    stored = StoredLabels(selection, earlier.labels, labels)
    overlaps = sum_overlaps(
        (old["cluster_id"], np.append(new["cluster_id"], NONE)[stored.positions(new, old)])
        for batch in tables.labels
        for new, old in stored.beside(batch)
    )
    # A user may have deleted a cluster's row. It then has the size that we can still see.
    listed, listed_sizes = earlier.sizes()
    old_ids = np.union1d(listed, overlaps.old)
    seen = np.bincount(old_ids.searchsorted(overlaps.old), overlaps.rows, len(old_ids))
    old_sizes = seen.astype(np.int64)
    old_sizes[old_ids.searchsorted(listed)] = listed_sizes
    last_id = max(earlier.last_cluster_id, int(old_ids.max(initial=0)))
    return Matching(*match_clusters(overlaps, old_ids, old_sizes, numbering.sizes, last_id), stored)
