"""Turns each part into labels and cluster summaries, holding one part at a time.

A cluster within one part is summarised there. One that several parts share is put together from
their totals and their hulls; only an outline that needs all its members has them gathered.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
from pgdense.kernels import Flags, Floats, Ints, Pool, chunks
from pgdense.neighbours.shapes import Shapes, join_shapes, take_shapes
from pgdense.outlines.drawing import HullsOnly, Pen, Sketch
from pgdense.outlines.hulls import Sets, convex_rings
from pgdense.outlines.summary import (
    Clusters,
    Nearest,
    Summary,
    centres_of,
    mean_positions,
    summarise,
    summary_of,
)
from pgdense.outlines.totals import Totals, combine
from pgdense.pipeline.numbering import Naming, Numbering
from pgdense.pipeline.record import Facts, facts_of
from pgdense.ragged import grouped, least_of_each, pick
from pgdense.rows import Rows
from pgdense.scan.parts import Part, Scan
from pgdense.store import Columns, Shelf, SortedRuns

_CLUSTERS_AT_ONCE = 32_768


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
    pen: Pen,
    pool: Pool,
    batch_rows: int,
    temporary_file: Callable[[], IO[bytes]],
) -> Tables:
    parts, held = scan.parts, numbering.held
    files = [temporary_file() if len(parts) > 1 else None for _ in range(3)]
    labels, memberships = (SortedRuns(file, batch_rows, len(parts)) for file in files[:2])
    summaries, facts = Shelf[Summary](files[2]), Facts()
    holders = [number for number, ids in enumerate(held) if len(ids)]
    digests = list(parts.map(_digest, {n: (numbering.namings[n], pen) for n in holders}))
    shared, totals = np.unique(np.concatenate(held)), {}
    means: list[Floats | None] = [None] * len(parts)
    if holders:
        totals = combine([held[n] for n in holders], [digest.totals for digest in digests])
        everywhere = mean_positions(totals)
        means = [everywhere[np.searchsorted(shared, ids)] for ids in held]
    nearest = []
    calls = {n: (naming, pen, means[n]) for n, naming in enumerate(numbering.namings)}
    for finished in parts.map(_finish, calls):
        labels.add(finished.labels)
        if finished.memberships:
            memberships.add(finished.memberships)
        for summary in finished.clusters:
            summaries.append(summary)
        nearest += [finished.nearest] if finished.nearest else []
        facts += finished.facts
    if holders:
        whole = _Shared(scan, numbering, pen, pool, shared)
        summaries.append(whole.summarise(totals, digests, nearest, batch_rows))
    return Tables(labels, memberships, summaries, facts)


@dataclass(frozen=True)
class _Shared:
    scan: Scan
    numbering: Numbering
    pen: Pen
    pool: Pool
    ids: Ints

    def summarise(
        self, totals: Totals, digests: list[_Digest], nearest: list[Nearest], batch_rows: int
    ) -> Summary:
        # Each part's entries are for the clusters that it holds, in order.
        owners = np.searchsorted(self.ids, np.concatenate(self.numbering.held))
        order = np.argsort(owners, kind="stable")
        every = Nearest(*(np.concatenate(column)[order] for column in zip(*nearest, strict=True)))
        best = least_of_each(owners[order], every.squared_distances, every.keys)
        chosen = pick(every, best)
        centres, sizes = centres_of(totals, chosen, self.pen), self.numbering.sizes[self.ids - 1]
        outlines = None
        if self.pen.style != "none":
            sketch = self._sketch(owners, digests)
            waiting = np.flatnonzero(sketch.needs_more)
            batches = (sizes[waiting].cumsum() - sizes[waiting]) // batch_rows
            for batch in np.unique(batches):
                self._redraw(sketch, waiting[batches == batch], centres)
            outlines = sketch.outlines, sketch.areas
        return summary_of(self.ids, sizes, totals, chosen, np.arange(len(sizes)), centres, outlines)

    def _sketch(self, owners: Ints, digests: list[_Digest]) -> Sketch:
        corners = np.concatenate([digest.hulls.points for digest in digests])
        counts = np.concatenate([np.diff(digest.hulls.starts) for digest in digests])
        members, starts = grouped(np.repeat(owners, counts), len(self.ids))
        flags = np.concatenate([digest.need_redrawing for digest in digests])
        hulls = Sets(corners[members], starts)
        return self.pen.sketch(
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
        drawable = Clusters(members, starts, joined, all_shapes, self.pen, self.pool).drawable()
        self.pen.redraw(sketch, chosen, drawable, np.arange(len(ids)), centres, self.pool)


def _labelled(part: Part, naming: Naming) -> tuple[Labels, dict[str, Any]]:
    found, usable = naming.components(part), part.rows.usable
    labels = label_rows(found, usable, naming.ids)
    return labels, further_columns(found, labels, usable)


def _positions(labels: Labels, ids: Ints) -> Ints:
    """Where each row's cluster is among the ids, or NONE."""
    lookup = np.full(max(labels.cluster.max(initial=0), ids.max(initial=0)) + 2, NONE, np.int32)
    lookup[ids] = np.arange(len(ids))
    return lookup[labels.cluster].astype(np.int64)


def _shared_clusters(part: Part, labels: Labels, naming: Naming, pen: Pen, pool: Pool) -> Clusters:
    ids = np.sort(naming.ids[naming.is_shared])
    return Clusters(*grouped(_positions(labels, ids), len(ids)), part.rows, part.shapes, pen, pool)


def _digest(part: Part, pool: Pool, naming: Naming, pen: Pen) -> _Digest:
    labels, columns = _labelled(part, naming)
    clusters = _shared_clusters(part, labels, naming, pen, pool)
    members = clusters.drawable()
    flags = np.broadcast_to(members.need_redrawing(), len(clusters.drawn))
    hulls = convex_rings(members.hull_points(pool))
    return _Digest(clusters.totals(columns), hulls, flags, members.widest_flat)


def _finish(part: Part, pool: Pool, naming: Naming, pen: Pen, means: Floats | None) -> _Finished:
    (labels, columns), nearest = _labelled(part, naming), None
    if means is not None and len(means):
        nearest = _shared_clusters(part, labels, naming, pen, pool).nearest(means, part.spellings)
    summaries = list(_own_summaries(part, labels, columns, naming, pen, pool))
    return _Finished(
        *label_columns(part.rows, labels, columns), summaries, nearest, facts_of(part, labels)
    )


def _own_summaries(
    part: Part, labels: Labels, columns: dict[str, Any], naming: Naming, pen: Pen, pool: Pool
) -> Iterator[Summary]:
    ids = np.sort(naming.ids[(naming.ids != NONE) & ~naming.is_shared])
    members, starts = grouped(_positions(labels, ids), len(ids))
    ids, starts = ids[np.diff(starts) > 0], np.unique(starts)  # some are only in the halo
    for first, stop in chunks(len(ids), _CLUSTERS_AT_ONCE):
        own = members[starts[first] : starts[stop]], starts[first : stop + 1] - starts[first]
        clusters = Clusters(*own, part.rows, part.shapes, pen, pool)
        yield summarise(ids[first:stop], clusters, columns, part.spellings, part.features)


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
