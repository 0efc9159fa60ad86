"""Turn each block into labels and cluster summaries, holding one block at a time.

A cluster within one block is summarised there. One that several blocks share is put together from
their totals and their hulls; only an outline that needs all its members has them gathered.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np

from pgdense.algorithms.steps.labels import Labelled
from pgdense.compute.budget import UNNOTICED
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, least_of_each, pick
from pgdense.compute.rows import INSIDE, NONE, Rows
from pgdense.compute.store import Columns, SortedRuns, SpooledList
from pgdense.geometry.outlines.drawing import ConvexOutlines, Hulls, OutlineBuilder
from pgdense.geometry.outlines.hulls import PointSets, batches, convex_rings
from pgdense.geometry.outlines.summary import (
    Clusters,
    Nearest,
    Summary,
    centres_of,
    mean_positions,
    summarise,
    summary_of,
)
from pgdense.geometry.outlines.totals import Totals, combine, terms_of
from pgdense.geometry.shapes import Shapes, join_shapes, take_shapes
from pgdense.geometry.space import Space
from pgdense.run.merge import IdMap, Numbering
from pgdense.run.record import RunStatistics, statistics_of
from pgdense.run.results import BlockResult, Scan
from pgdense.run.room import room_to_draw, summary_bytes
from pgdense.spec.tables import BORDER, CORE, Aggregate

_CLUSTERS_AT_ONCE = 32_768
_COPIES_OF_A_SUMMARY = 4  # while it is made or written, for which an eighth of the budget is kept
_BYTES_PER_GATHERED_ROW = 300


class Tables(NamedTuple):
    labels: SortedRuns
    memberships: SortedRuns
    clusters: SpooledList[Summary]
    statistics: RunStatistics


class _Share(NamedTuple):
    """A block adds this to its shared clusters. In a plain tuple, Dask would alter the keys."""

    totals: Totals
    hulls: Hulls


class _Finished(NamedTuple):
    labels: Columns
    memberships: Columns | None
    clusters: list[Summary]
    nearest: Nearest | None  # for the shared clusters
    statistics: RunStatistics


def summarise_blocks(
    scan: Scan,
    numbering: Numbering,
    builder: OutlineBuilder,
    pool: Pool,
    batch_rows: int,
    temporary_file: Callable[[], IO[bytes]],
) -> Tables:
    blocks, held = scan.results, [id_map.shared for id_map in numbering.id_maps]
    builder = room_to_draw(scan, numbering, builder, pool)
    files = [temporary_file() if len(held) > 1 else None for _ in range(3)]
    labels, memberships = (SortedRuns(file, batch_rows, len(held)) for file in files[:2])
    summaries, statistics = SpooledList[Summary](files[2]), RunStatistics()
    holders = [number for number, ids in enumerate(held) if len(ids)]
    shared, means = np.unique(np.concatenate(held)), [np.empty(0)] * len(held)
    if holders:
        asked = {n: (numbering.id_maps[n], builder.space) for n in holders}
        subtotals, hulls = zip(*blocks.map(_share, asked), strict=True)
        totals = combine([held[n] for n in holders], subtotals)
        everywhere = mean_positions(totals)
        means = [everywhere[np.searchsorted(shared, ids)] for ids in held]
    nearest = []
    calls = {n: (id_map, builder, means[n]) for n, id_map in enumerate(numbering.id_maps)}
    for finished in blocks.map(_finish, calls):
        labels.add(finished.labels)
        if finished.memberships:
            memberships.add(finished.memberships)
        for summary in finished.clusters:
            summaries.append(summary)
        nearest += [finished.nearest] if finished.nearest else []
        statistics += finished.statistics
        del finished  # before the next is made
    if holders:
        whole = _SharedClusters(scan, numbering, builder, pool, shared)
        for summary in whole.summaries(totals, hulls, nearest, batch_rows):
            summaries.append(summary)
    return Tables(labels, memberships, summaries, statistics)


@dataclass(frozen=True)
class _SharedClusters:
    scan: Scan
    numbering: Numbering
    builder: OutlineBuilder
    pool: Pool
    ids: Ints

    def summaries(
        self, totals: Totals, hulls: Sequence[Hulls], nearest: list[Nearest], batch_rows: int
    ) -> Iterator[Summary]:
        # Each block's entries are for the clusters that it holds, in order.
        owners = np.searchsorted(
            self.ids, np.concatenate([m.shared for m in self.numbering.id_maps])
        )
        order = np.argsort(owners, kind="stable")
        every = Nearest(*(np.concatenate(column)[order] for column in zip(*nearest, strict=True)))
        best = least_of_each(owners[order], every.squared_distances, every.keys)
        chosen = pick(every, best)
        centres = centres_of(totals, chosen, self.builder.space)
        sizes = self.numbering.sizes[self.ids - 1]
        convex = None if self.builder.style == "none" else self._convex_outlines(owners, hulls)
        gathered = sizes * (convex.needs_more if convex else 0)
        self.pool.budget.require(
            f"an outline needs all the {gathered.max():,} rows of its cluster at once",
            _BYTES_PER_GATHERED_ROW * int(gathered.max()),
            "set outline to none",
        )
        for first, stop in batches(gathered, batch_rows):
            batch = np.arange(first, stop)
            yield summary_of(
                self.ids[batch],
                sizes[batch],
                {name: values[batch] for name, values in totals.items()},
                pick(chosen, batch),
                np.arange(len(batch)),
                centres[batch],
                convex and self._take_outlines(convex, batch, centres),
            )

    def _take_outlines(
        self, convex: ConvexOutlines, batch: Ints, centres: Floats
    ) -> tuple[list[bytes], Floats]:
        """Take a batch's outlines out of `convex`, as a redrawn one may be as large as its rows."""
        if len(waiting := batch[convex.needs_more[batch]]):
            self._redraw(convex, waiting, centres)
        span = slice(batch[0], batch[-1] + 1)
        outlines, convex.outlines[span] = convex.outlines[span], [b""] * len(batch)
        return outlines, convex.areas[span]

    def _convex_outlines(self, owners: Ints, hulls: Sequence[Hulls]) -> ConvexOutlines:
        points = np.concatenate([each.corners.points for each in hulls])
        counts = np.concatenate([np.diff(each.corners.starts) for each in hulls])
        members, starts = grouped(np.repeat(owners, counts), len(self.ids))
        uncovered = np.bincount(owners, np.concatenate([each.uncovered for each in hulls])) > 0
        joined = Hulls(PointSets(points[members], starts), uncovered, hulls[0].widest_flat)
        return self.builder.convex_outlines(joined)

    def _redraw(self, convex: ConvexOutlines, chosen: Ints, centres: Floats) -> None:
        ids, numbering = self.ids[chosen], self.numbering
        calls = {
            number: (id_map, ids)
            for number, id_map in enumerate(numbering.id_maps)
            if np.isin(id_map.shared, ids).any()
        }
        owners, rows, shapes = zip(*self.scan.results.map(_gather, calls), strict=True)
        joined = Rows.concatenate(rows)
        members = np.lexsort((joined.keys, np.concatenate(owners)))
        starts = np.concatenate(([0], numbering.sizes[ids - 1].cumsum()))
        all_shapes = shapes[0] and join_shapes(shapes, np.vstack([s.vertices for s in shapes]))
        whole = Clusters(members, starts, joined, all_shapes, self.builder.space, self.pool)
        self.builder.redraw(
            convex, chosen, whole.drawable(), np.arange(len(ids)), centres, self.pool
        )


def _terms(block: BlockResult, labels: Labelled) -> dict[Aggregate, Floats]:
    """Return what each row adds to the aggregates. There need be no weights."""
    values = {**block.rows.measures, **labels.columns}
    wanted = (each for each in block.declaration.aggregates if each.of in values)
    return {aggregate: terms_of(aggregate, values[aggregate.of]) for aggregate in wanted}


def _positions(labels: Labelled, ids: Ints) -> Ints:
    """Return where each row's cluster is among the ids, or NONE."""
    lookup = np.full(max(labels.cluster.max(initial=0), ids.max(initial=0)) + 2, NONE)
    lookup[ids] = np.arange(len(ids))
    return lookup.take(labels.cluster)


def _shared_clusters(
    block: BlockResult, labels: Labelled, id_map: IdMap, space: Space, pool: Pool
) -> Clusters:
    members, starts = grouped(_positions(labels, id_map.shared), len(id_map.shared))
    return Clusters(members, starts, block.rows, block.shapes, space, pool)


def _share(block: BlockResult, pool: Pool, id_map: IdMap, space: Space) -> _Share:
    labels = id_map.labelled(block)
    clusters = _shared_clusters(block, labels, id_map, space, pool)
    hulls = clusters.drawable().hulls(pool)
    hulls = hulls._replace(corners=convex_rings(hulls.corners))
    return _Share(clusters.totals(_terms(block, labels)), hulls)


def _finish(
    block: BlockResult, pool: Pool, id_map: IdMap, builder: OutlineBuilder, means: Floats
) -> _Finished:
    labels, nearest = id_map.labelled(block), None
    if len(means):
        shared = _shared_clusters(block, labels, id_map, builder.space, pool)
        nearest = shared.nearest(means, block.group_values)
    summaries = list(_own_summaries(block, labels, id_map, builder, pool))
    if id_map.reached is not None:
        block, labels = _around_only(block, labels)
    return _Finished(
        *label_columns(block.rows, labels), summaries, nearest, statistics_of(block, labels)
    )


def _around_only(block: BlockResult, labels: Labelled) -> tuple[BlockResult, Labelled]:
    """Keep the rows that are in the place, or in a cluster."""
    clusters, roles, columns, shares = labels
    is_kept = (block.rows.measures[INSIDE] > 0) | (clusters != NONE)
    if shares:
        is_kept[shares.row] = True
        shares = shares._replace(row=(np.cumsum(is_kept) - 1)[shares.row])
    kept = np.flatnonzero(is_kept)
    shapes = block.shapes and take_shapes(block.shapes, kept)
    columns = {name: column[kept] for name, column in columns.items()}
    return (
        replace(block, rows=block.rows.take(kept), shapes=shapes, null_geometries=0),
        Labelled(clusters[kept], roles[kept], columns, shares),
    )


def _own_summaries(
    block: BlockResult,
    labels: Labelled,
    id_map: IdMap,
    builder: OutlineBuilder,
    pool: Pool,
) -> Iterator[Summary]:
    ids = np.sort(id_map.ids[(id_map.ids != NONE) & ~np.isin(id_map.ids, id_map.shared)])
    members, starts = grouped(_positions(labels, ids), len(ids))
    ids, starts = ids[np.diff(starts) > 0], np.unique(starts)  # some are only in the halo
    room = max(pool.budget.size, UNNOTICED) / 8 / _COPIES_OF_A_SUMMARY
    at_once = int(min(room / summary_bytes(builder.style, builder.space, block), _CLUSTERS_AT_ONCE))
    terms = _terms(block, labels)
    for first, stop in chunks(len(ids), at_once):
        own = members[starts[first] : starts[stop]], starts[first : stop + 1] - starts[first]
        clusters = Clusters(*own, block.rows, block.shapes, builder.space, pool)
        yield summarise(
            ids[first:stop], clusters, builder, terms, block.group_values, block.features
        )


def label_columns(
    rows: Rows,
    labels: Labelled,
) -> tuple[Columns, Columns | None]:
    """Return the columns of OUTPUT, and of OUTPUT_memberships."""
    own: Columns = {"key": rows.keys, "cluster_id": labels.cluster, "role": labels.role}
    shares = labels.memberships
    return own | labels.columns, shares and {
        "key": rows.keys[shares.row],
        "cluster_id": shares.cluster,
        "role": np.where(shares.core, CORE, BORDER).astype(np.uint8),
        "membership": shares.membership,
    }


def _gather(
    block: BlockResult, pool: Pool, id_map: IdMap, ids: Ints
) -> tuple[Ints, Rows, Shapes | None]:
    owners = _positions(id_map.labelled(block), ids)
    chosen, rows = np.flatnonzero(owners != NONE), block.rows
    shapes = block.shapes and take_shapes(block.shapes, chosen)
    return owners[chosen], Rows(rows.keys[chosen], rows.places[chosen]), shapes
