"""Read what figures show of a result. A large one gives a sample, and its largest clusters."""

from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.geometry.shapes import Shapes, parse_wkb
from pgdense.postgres.packing import packed, packed_floats, unpack
from pgdense.postgres.reading.row_query import key_aliases
from pgdense.postgres.reading.source import Source, postgis_schema
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import Session

MOST_CLUSTERS = 5000
_MOST_ROWS = 1_200_000
_MOST_BYTES = 100e6


class LabelledRows(NamedTuple):
    shapes: Shapes
    clusters: Ints  # 0 for noise
    memberships: Floats
    times: Floats
    share: float  # of the rows that were read


class Outlines(NamedTuple):
    """The clusters come largest first."""

    ids: Ints
    sizes: Ints
    centres: Floats
    shapes: Shapes
    periods: Floats  # seconds, or the time column's own numbers


def read_labelled_rows(stored: StoredResult, source: Source) -> LabelledRows:
    session, st, shape = stored.session, source.postgis, f"place::{source.postgis}.geometry"
    degree = "membership" if "min_membership" in stored.record["parameters"] else "1"
    labels = f"SELECT {stored.keys()}, cluster_id, {degree} AS degree FROM {stored.labels.only}"
    rows = stored.joined_to(source, f"{labels} WHERE role <> 'skipped'")
    share = min(_MOST_ROWS / max(stored.record["counts"]["rows"], 1), 1.0)
    if source.shape != "Point":
        stored_bytes = session.value(f"SELECT sum({st}.ST_MemSize({shape}))::float8 FROM {rows}")
        share = min(share, _MOST_BYTES / (stored_bytes or 1))
    if share < 1:
        keys = ", ".join(f"source.{name}" for name in key_aliases(source))
        hashed = f'hashtext(ROW({keys})::text COLLATE "C")'
        rows += f" WHERE {hashed} < {int((2 * share - 1) * 2**31)}"
    time = "time" if "time" in source.measures else "0"
    if stored.srid and source.srid != stored.srid:  # it may have been reprojected since
        moved = f"{st}.ST_Transform({shape}, {stored.srid})"
        shape = f"CASE WHEN {st}.ST_SRID({shape}) > 0 THEN {moved} END"
    shapes, table = _read(session, st, shape, ["coalesce(cluster_id, 0)", "degree", time], rows)
    return LabelledRows(shapes, table[:, 0].astype(np.int64), table[:, 1], table[:, 2], share)


def read_outlines(stored: StoredResult) -> Outlines:
    session, st = stored.session, postgis_schema(stored.session)
    types = {column.name: column.base for column in stored.part("clusters").columns}
    period = ["NULL", "NULL"]
    if stored.record["parameters"].get("time_column"):
        seconds = "{}" if types["started_at"] == "float8" else "date_part('epoch', {})"
        period = [seconds.format(name) for name in ("started_at", "ended_at")]
    numbers = ["cluster_id", "size", f"{st}.ST_X(centre)", f"{st}.ST_Y(centre)", *period]
    shapes, table = _read(session, st, "outline", numbers, _largest(stored, MOST_CLUSTERS))
    ids, sizes = table[:, :2].astype(np.int64).T
    return Outlines(ids, sizes, table[:, 2:4], shapes, table[:, 4:])


def read_cluster_table(stored: StoredResult, limit: int) -> list[dict[str, Any]]:
    """Return every column but the geometries, with any that the user has added."""
    columns = [
        c.sql for c in stored.part("clusters").columns if c.name not in ("centre", "outline")
    ]
    return stored.session.records(f"SELECT {', '.join(columns)} FROM {_largest(stored, limit)}")


def _largest(stored: StoredResult, limit: int) -> str:
    table = stored.part("clusters").only
    return f"(SELECT * FROM {table} ORDER BY size DESC, cluster_id LIMIT {limit}) AS largest"


def _read(
    session: Session, st: str, shape: str, numbers: list[str], rows: str
) -> tuple[Shapes, Floats]:
    wkb = f"{st}.ST_AsBinary({st}.ST_CurveToLine({shape}), 'NDR')"
    values = ", ".join(f"({number})::float8 AS n{index}" for index, number in enumerate(numbers))
    aggregates = [packed("wkb"), packed("int8send(coalesce(length(wkb), 0))")]
    aggregates += [packed_floats(f"n{index}") for index in range(len(numbers))]
    drawn = f"(SELECT {wkb} AS wkb, {values} FROM {rows} OFFSET 0) AS drawn"
    data, lengths, *columns = session.aggregate(aggregates, drawn)
    lengths = unpack(lengths, ">i8")
    table = np.column_stack([unpack(column, ">f8") for column in columns])
    return parse_wkb(data or b"", lengths, np.arange(len(lengths))), table
