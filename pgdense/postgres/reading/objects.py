"""Read shapes and feature vectors: whole, by region, or in ranges of keys."""

from functools import cached_property

import numpy as np

from pgdense.geometry.shapes import parse_wkb
from pgdense.postgres.packing import packed, unpack
from pgdense.postgres.reading.common_columns import Fetched, read_subset
from pgdense.postgres.reading.features import (
    feature_bytes,
    feature_count,
    parse_features,
    sent_features,
)
from pgdense.postgres.reading.selection import Selection, Subset

COPIES = 8  # of a block's bytes that are in memory at once, while it is read and indexed
MOST_BYTES = 512 * 2**20  # keeps what one statement returns well below PostgreSQL's 1 GB

_STRAIGHT = ("Point", "LineString", "Polygon")


def bytes_of_a_row(selection: Selection) -> str:
    shape = f"coalesce({selection.source.postgis}.ST_MemSize({selection.shape}), 0)::int8"
    size = f"{64 + selection.group_bytes} + {shape}"
    if selection.source.features:
        size += f" + {feature_bytes(selection.source.features)}"
    return size


class ObjectReader:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._source = selection, selection.source

    @cached_property
    def _width(self) -> int:
        """A part of the rows may have no features from which to tell their number."""
        rows = f"{self._selection.sql} WHERE features IS NOT NULL LIMIT 1"
        count = feature_count(self._source.features)
        return self._selection.session.value(f"SELECT {count} FROM {rows}") or 0

    def measure(self) -> tuple[int, int]:
        """Return the number of rows, and their bytes."""
        size = f"coalesce(sum({bytes_of_a_row(self._selection)}), 0)::int8"
        return self._selection.session.aggregate(["count(*)", size], self._selection.sql)

    def read(self, subset: Subset) -> Fetched:
        selection, st = self._selection, self._source.postgis
        shape = selection.shape
        if self._source.shape.removeprefix("Multi") not in _STRAIGHT:
            shape = f"{st}.ST_CurveToLine({shape})"
        columns = self._source.features
        vector = sent_features(columns) if columns else "NULL::bytea"
        values = [f"{st}.ST_AsBinary({shape}, 'NDR') AS wkb", f"{vector} AS vector"]
        aggregates = [
            aggregate
            for name in ("wkb", "vector")
            for aggregate in (packed(name), packed(f"int4send(coalesce(length({name}), 0))"))
        ]
        read = read_subset(selection, values, [*aggregates, *selection.srid_range()], subset)
        assert read is not None
        fetched, order, (wkb, wkb_lengths, vectors, vector_lengths, *srids) = read
        selection.check_srids(*srids)
        order = np.arange(len(fetched.rows)) if order is None else order
        features = np.empty((len(order), 0))
        if columns:
            lengths = unpack(vector_lengths, ">i4").astype(np.int64)
            width = None if subset == Subset() else self._width
            features = parse_features(columns, vectors or b"", lengths, order, width)
        shapes = parse_wkb(wkb or b"", unpack(wkb_lengths, ">i4").astype(np.int64), order)
        return fetched._replace(shapes=shapes, features=features)
