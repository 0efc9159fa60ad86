"""Turns each part into labels and cluster summaries, holding one part at a time.

A cluster within one part is summarised there. One that several parts share is put together from
their totals and their hulls; only an outline that needs all its members has them gathered.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np

from pgdense.algorithms.labels import (
    BORDER,
    CORE,
    NONE,
    Labels,
    further_columns,
    label_rows,
)
from pgdense.compute.budget import UNNOTICED
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, least_of_each, pick
from pgdense.compute.rows import Rows, row_hashes
from pgdense.compute.store import Columns, Shelf, SortedRuns
from pgdense.geometry.outlines.drawing import HullsOnly, OutlineBuilder, Sketch
from pgdense.geometry.outlines.hulls import Sets, convex_rings
from pgdense.geometry.outlines.summary import (
    Clusters,
    Nearest,
    Summary,
    centres_of,
    mean_positions,
    summarise,
    summary_of,
)
from pgdense.geometry.outlines.totals import Totals, combine
from pgdense.geometry.outlines.tracing import Tracer
from pgdense.geometry.shapes import Shapes, join_shapes, take_shapes
from pgdense.pipeline.numbering import Naming, Numbering
from pgdense.pipeline.record import Facts, facts_of
from pgdense.scan.needs import BYTES_TO_DRAW_A_VERTEX, summary_bytes
from pgdense.scan.parts import Part, Scan

_CLUSTERS_AT_ONCE = 32_768
_COPIES_OF_A_SUMMARY = 4  # while it is made or written, for which an eighth of the budget is kept
_BYTES_PER_GATHERED_ROW = 300


class Tables(NamedTuple):
    """What is to be written."""

    labels: SortedRuns
    memberships: SortedRuns
    clusters: Shelf[Summary]
    facts: Facts


class _Digest(NamedTuple):
    totals: Totals
    hulls: Sets
    need_redrawing: Flags
    widest_flat: int


class _Finished(NamedTuple):
    labels: Columns
    memberships: Columns | None
    clusters: list[Summary]
    nearest: Nearest | None  # for the shared clusters
    facts: Facts


def finish(
    scan: Scan,
    numbering: Numbering,
    builder: OutlineBuilder,
    pool: Pool,
    batch_rows: int,
    temporary_file: Callable[[], IO[bytes]],
) -> Tables:
    parts, held = scan.parts, numbering.held
    if builder.style in BYTES_TO_DRAW_A_VERTEX:
        builder = replace(builder, at_once=_room_to_draw(scan, numbering, builder, pool))
    files = [temporary_file() if len(parts) > 1 else None for _ in range(3)]
    labels, memberships = (SortedRuns(file, batch_rows, len(parts)) for file in files[:2])
    summaries, facts = Shelf[Summary](files[2]), Facts()
    holders = [number for number, ids in enumerate(held) if len(ids)]
    digests = list(parts.map(_digest, {n: (numbering.namings[n], builder) for n in holders}))
    shared, totals = np.unique(np.concatenate(held)), {}
    means: list[Floats | None] = [None] * len(parts)
    if holders:
        totals = combine([held[n] for n in holders], [digest.totals for digest in digests])
        everywhere = mean_positions(totals)
        means = [everywhere[np.searchsorted(shared, ids)] for ids in held]
    nearest = []
    calls = {n: (naming, builder, means[n]) for n, naming in enumerate(numbering.namings)}
    for finished in parts.map(_finish, calls):
        labels.add(finished.labels)
        if finished.memberships:
            memberships.add(finished.memberships)
        for summary in finished.clusters:
            summaries.append(summary)
        nearest += [finished.nearest] if finished.nearest else []
        facts += finished.facts
        del finished  # before the next is made
    if holders:
        whole = _Shared(scan, numbering, builder, pool, shared)
        for summary in whole.summaries(totals, digests, nearest, batch_rows):
            summaries.append(summary)
    return Tables(labels, memberships, summaries, facts)


def _room_to_draw(scan: Scan, numbering: Numbering, builder: OutlineBuilder, pool: Pool) -> int:
    """How many of the largest clusters fit the half of the budget that the rows leave."""
    vertices = np.zeros(len(numbering.sizes) + 1, np.int64)
    calls = {n: (naming, builder) for n, naming in enumerate(numbering.namings)}
    for ids, counts in scan.parts.map(_vertices, calls):
        vertices[ids] += counts
    largest = np.sort(vertices)[::-1][: pool.threads]
    needs = (2 * BYTES_TO_DRAW_A_VERTEX[builder.style] * largest.cumsum()).tolist()
    pool.budget.require(
        f"a {builder.style} outline needs all the {largest[0]:,} vertices of its cluster at once",
        needs[0],
        "use a convex outline",
    )
    return sum(map(pool.budget.allows, needs))


def _vertices(part: Part, pool: Pool, naming: Naming, builder: OutlineBuilder) -> tuple[Ints, Ints]:
    """The part's clusters, and how many vertices each has. A stack of points has one."""
    clusters = _labelled(part, naming)[0].cluster
    if part.shapes is None:
        counts = np.zeros(len(clusters), np.int64)
        counts[np.unique(row_hashes(clusters, part.rows.places), return_index=True)[1]] = 1
    else:
        # A vertex that only shows the course of a long edge takes a sixth as much.
        added = Tracer(part.shapes, builder.space, builder.geography).added_vertices()
        counts = np.diff(part.shapes.starts) + added // 6
    totals = np.bincount(clusters[clusters != NONE], counts[clusters != NONE]).astype(np.int64)
    return np.flatnonzero(totals), totals[totals > 0]


@dataclass(frozen=True)
class _Shared:
    scan: Scan
    numbering: Numbering
    builder: OutlineBuilder
    pool: Pool
    ids: Ints

    def summaries(
        self, totals: Totals, digests: list[_Digest], nearest: list[Nearest], batch_rows: int
    ) -> Iterator[Summary]:
        # Each part's entries are for the clusters that it holds, in order.
        owners = np.searchsorted(self.ids, np.concatenate(self.numbering.held))
        order = np.argsort(owners, kind="stable")
        every = Nearest(*(np.concatenate(column)[order] for column in zip(*nearest, strict=True)))
        best = least_of_each(owners[order], every.squared_distances, every.keys)
        chosen = pick(every, best)
        centres, sizes = (
            centres_of(totals, chosen, self.builder),
            self.numbering.sizes[self.ids - 1],
        )
        sketch = None if self.builder.style == "none" else self._sketch(owners, digests)
        gathered = sizes * (sketch.needs_more if sketch else 0)
        self.pool.budget.require(
            f"an outline needs all the {gathered.max():,} rows of its cluster at once",
            _BYTES_PER_GATHERED_ROW * int(gathered.max()),
            "set outline to none",
        )
        firsts = np.unique((gathered.cumsum() - gathered) // batch_rows, return_index=True)[1]
        for batch in np.split(np.arange(len(sizes)), firsts[1:]):
            yield summary_of(
                self.ids[batch],
                sizes[batch],
                {name: values[batch] for name, values in totals.items()},
                pick(chosen, batch),
                np.arange(len(batch)),
                centres[batch],
                sketch and self._take_outlines(sketch, batch, centres),
            )

    def _take_outlines(
        self, sketch: Sketch, batch: Ints, centres: Floats
    ) -> tuple[list[bytes], Floats]:
        """They leave the sketch, since those that need all their members may be as large."""
        if len(waiting := batch[sketch.needs_more[batch]]):
            self._redraw(sketch, waiting, centres)
        span = slice(batch[0], batch[-1] + 1)
        outlines, sketch.outlines[span] = sketch.outlines[span], [b""] * len(batch)
        return outlines, sketch.areas[span]

    def _sketch(self, owners: Ints, digests: list[_Digest]) -> Sketch:
        corners = np.concatenate([digest.hulls.points for digest in digests])
        counts = np.concatenate([np.diff(digest.hulls.starts) for digest in digests])
        members, starts = grouped(np.repeat(owners, counts), len(self.ids))
        flags = np.concatenate([digest.need_redrawing for digest in digests])
        hulls = Sets(corners[members], starts)
        return self.builder.sketch(
            HullsOnly(hulls, np.bincount(owners, flags) > 0, digests[0].widest_flat), self.pool
        )

    def _redraw(self, sketch: Sketch, chosen: Ints, centres: Floats) -> None:
        ids, numbering = self.ids[chosen], self.numbering
        calls = {
            number: (numbering.namings[number], ids)
            for number, held in enumerate(numbering.held)
            if np.isin(held, ids).any()
        }
        owners, rows, shapes = zip(*self.scan.parts.map(_gather, calls), strict=True)
        joined = Rows.concatenate(rows)
        members = np.lexsort((joined.keys, np.concatenate(owners)))
        starts = np.concatenate(([0], numbering.sizes[ids - 1].cumsum()))
        all_shapes = shapes[0] and join_shapes(shapes, np.vstack([s.vertices for s in shapes]))
        drawable = Clusters(members, starts, joined, all_shapes, self.builder, self.pool).drawable()
        self.builder.redraw(sketch, chosen, drawable, np.arange(len(ids)), centres, self.pool)


def _labelled(part: Part, naming: Naming) -> tuple[Labels, dict[str, Any]]:
    found, valid = naming.components(part), part.rows.valid
    labels = label_rows(found, valid, naming.ids)
    return labels, further_columns(found, labels, valid)


def _positions(labels: Labels, ids: Ints) -> Ints:
    """Where each row's cluster is among the ids, or NONE."""
    lookup = np.full(max(labels.cluster.max(initial=0), ids.max(initial=0)) + 2, NONE, np.int32)
    lookup[ids] = np.arange(len(ids))
    return lookup[labels.cluster].astype(np.int64)


def _shared_clusters(
    part: Part, labels: Labels, naming: Naming, builder: OutlineBuilder, pool: Pool
) -> Clusters:
    ids = np.sort(naming.ids[naming.is_shared])
    return Clusters(
        *grouped(_positions(labels, ids), len(ids)), part.rows, part.shapes, builder, pool
    )


def _digest(part: Part, pool: Pool, naming: Naming, builder: OutlineBuilder) -> _Digest:
    labels, columns = _labelled(part, naming)
    clusters = _shared_clusters(part, labels, naming, builder, pool)
    members = clusters.drawable()
    flags = np.broadcast_to(members.need_redrawing(), len(clusters.drawn))
    hulls = convex_rings(members.hull_points(pool))
    return _Digest(clusters.totals(columns), hulls, flags, members.widest_flat)


def _finish(
    part: Part, pool: Pool, naming: Naming, builder: OutlineBuilder, means: Floats | None
) -> _Finished:
    (labels, columns), nearest = _labelled(part, naming), None
    if means is not None and len(means):
        nearest = _shared_clusters(part, labels, naming, builder, pool).nearest(
            means, part.group_values
        )
    summaries = list(_own_summaries(part, labels, columns, naming, builder, pool))
    return _Finished(
        *label_columns(part.rows, labels, columns), summaries, nearest, facts_of(part, labels)
    )


def _own_summaries(
    part: Part,
    labels: Labels,
    columns: dict[str, Any],
    naming: Naming,
    builder: OutlineBuilder,
    pool: Pool,
) -> Iterator[Summary]:
    ids = np.sort(naming.ids[(naming.ids != NONE) & ~naming.is_shared])
    members, starts = grouped(_positions(labels, ids), len(ids))
    ids, starts = ids[np.diff(starts) > 0], np.unique(starts)  # some are only in the halo
    room = max(pool.budget.size, UNNOTICED) / 8 / _COPIES_OF_A_SUMMARY
    at_once = int(min(room / summary_bytes(builder.style, builder.space), _CLUSTERS_AT_ONCE))
    for first, stop in chunks(len(ids), at_once):
        own = members[starts[first] : starts[stop]], starts[first : stop + 1] - starts[first]
        clusters = Clusters(*own, part.rows, part.shapes, builder, pool)
        yield summarise(ids[first:stop], clusters, columns, part.group_values, part.features)


def label_columns(
    rows: Rows, labels: Labels, columns: dict[str, Any]
) -> tuple[Columns, Columns | None]:
    """Those of OUTPUT, and of OUTPUT_memberships."""
    own: Columns = {"key": rows.keys, "cluster_id": labels.cluster, "role": labels.role}
    shares = labels.memberships
    return own | columns, shares and {
        "key": rows.keys[shares.row],
        "cluster_id": shares.cluster,
        "role": np.where(shares.core, CORE, BORDER).astype(np.uint8),
        "membership": shares.membership,
    }


def _gather(part: Part, pool: Pool, naming: Naming, ids: Ints) -> tuple[Ints, Rows, Shapes | None]:
    owners = _positions(_labelled(part, naming)[0], ids)
    chosen, rows = np.flatnonzero(owners != NONE), part.rows
    shapes = part.shapes and take_shapes(part.shapes, chosen)
    return owners[chosen], Rows(rows.keys[chosen], rows.places[chosen]), shapes
