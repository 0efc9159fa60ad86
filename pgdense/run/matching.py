"""Match a run's clusters with those of the result that it updates."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.compute.rows import NONE
from pgdense.errors import SourceError
from pgdense.geometry.space import Space
from pgdense.postgres.locks import check_snapshot
from pgdense.postgres.results.keyless import earlier_clusters
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.run.identities import Changes, match_clusters, sum_overlaps
from pgdense.run.merge import Numbering
from pgdense.run.summaries import Tables
from pgdense.run.task import Task


class Matching(NamedTuple):
    """A matching says how the clusters of a run follow from those before it."""

    ids: Ints  # for each cluster's number
    changes: Changes
    stored_labels: StoredLabels | None  # if the keys stand for the same rows as before


def match_with(
    earlier: StoredResult,
    task: Task,
    tables: Tables,
    numbering: Numbering,
    layouts: Mapping[str, Layout],
    space: Space,
) -> Matching:
    """`space` is that in which the outlines were drawn."""
    totals, selection = tables.statistics.totals, task.selection
    if earlier.valid_rows and not any(totals[role] for role in ("core", "border", "noise")):
        check_snapshot(selection.session, selection.source.relation)
        raise SourceError(
            f"{selection.source.relation.label} has no row left to cluster, so every cluster of"
            f" {earlier.labels.label} would go",
            "Nothing was changed. If you mean that, drop it, or run its algorithm with replace and"
            " without keep_ids.",
            "55000",
        )
    labels, stored = layouts["labels"].computed, None
    if earlier.existing.has_same_key(labels):
        stored = StoredLabels(selection, earlier.labels, labels)
    overlaps = sum_overlaps(
        _by_key(stored, tables) if stored else _by_values(earlier, task, tables)
    )
    # A user may have deleted a cluster's row. It then has the size that we can still see.
    listed, listed_sizes = earlier.sizes()
    old_ids = np.union1d(listed, overlaps.old)
    seen = np.bincount(old_ids.searchsorted(overlaps.old), overlaps.rows, len(old_ids))
    old_sizes = seen.astype(np.int64)
    old_sizes[old_ids.searchsorted(listed)] = listed_sizes
    last_id = max(earlier.last_cluster_id, int(old_ids.max(initial=0)))

    def at_same_place(old: Ints, new: Ints) -> tuple[Ints, Ints]:
        # Most runs never get here, and so are spared importing SciPy and shapely.
        from pgdense.run.places import Comparison

        firsts, seconds = Comparison(earlier, task, layouts["clusters"], space).pairs(
            tables, old_ids[old], old_sizes[old], new + 1, numbering.sizes[new]
        )
        return old[firsts], new[seconds]

    # Clusters by features may lie anywhere, one on top of another.
    by_features = selection.source.features or earlier.record["space"] == "features"
    by_place = None if by_features else at_same_place
    may_reuse_keys = stored is not None and selection.source.integer_key
    ids, changes = match_clusters(
        overlaps, old_ids, old_sizes, numbering.sizes, last_id, by_place, may_reuse_keys
    )
    return Matching(ids, changes, stored)


def _by_key(stored: StoredLabels, tables: Tables) -> Iterator[tuple[Ints, Ints]]:
    for batch in tables.labels:
        for new, old in stored.beside(batch):
            yield old["cluster_id"], np.append(new["cluster_id"], NONE)[stored.positions(new, old)]


def _by_values(earlier: StoredResult, task: Task, tables: Tables) -> Iterator[tuple[Ints, Ints]]:
    if read := earlier_clusters(earlier, task.selection):
        for batch in tables.labels:
            keys, clusters = read(int(batch["key"][0]), int(batch["key"][-1]))
            rows = batch["key"].searchsorted(keys)
            yield clusters, np.where(batch["key"][rows] == keys, batch["cluster_id"][rows], NONE)
