"""Read shapes and feature vectors: whole, by region, or in ranges of keys."""

from functools import cached_property

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.errors import SourceError
from pgdense.geometry.shapes import parse_wkb
from pgdense.postgres.packing import packed, unpack
from pgdense.postgres.reading.common_columns import Fetched, read_subset
from pgdense.postgres.reading.selection import Selection, Subset

COPIES = 8  # of a block's bytes that are in memory at once, while it is read and indexed
MOST_BYTES = 512 * 2**20  # keeps what one statement returns well below PostgreSQL's 1 GB

_STRAIGHT = ("Point", "LineString", "Polygon")
_ARRAY_HEADER = 20  # bytes, for one dimension
_ELEMENT = np.dtype([("length", ">i4"), ("value", ">f8")])


def bytes_of_a_row(selection: Selection) -> str:
    shape = f"coalesce({selection.source.postgis}.ST_MemSize({selection.shape}), 0)::int8"
    size = f"{64 + selection.group_bytes} + {shape}"
    if selection.source.features:
        size += " + 12 * coalesce(cardinality(features), 0)"
    return size


class ObjectReader:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._source = selection, selection.source

    @cached_property
    def _width(self) -> int:
        if not self._source.features:
            return 0
        rows = f"{self._selection.sql} WHERE features IS NOT NULL LIMIT 1"
        return self._selection.session.value(f"SELECT cardinality(features) FROM {rows}") or 0

    def measure(self) -> tuple[int, int]:
        """Return the number of rows, and their bytes."""
        size = f"coalesce(sum({bytes_of_a_row(self._selection)}), 0)::int8"
        return self._selection.session.aggregate(["count(*)", size], self._selection.sql)

    def read(self, subset: Subset) -> Fetched:
        selection, st = self._selection, self._source.postgis
        shape = selection.shape
        if self._source.shape.removeprefix("Multi") not in _STRAIGHT:
            shape = f"{st}.ST_CurveToLine({shape})"
        vector = "NULL::bytea"
        if self._source.features:
            vector = "array_send(array_replace(features, NULL, 'NaN'))"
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
        return fetched._replace(
            shapes=parse_wkb(wkb or b"", unpack(wkb_lengths, ">i4").astype(np.int64), order),
            features=self._features(vectors or b"", unpack(vector_lengths, ">i4"))[order],
        )

    def _features(self, arrays: bytes, lengths: Ints) -> Floats:
        width, present = self._width, lengths > 0
        record = np.dtype([("header", f"V{_ARRAY_HEADER}"), ("elements", _ELEMENT, (width,))])
        if (lengths[present] != record.itemsize).any():
            names = ", ".join(column.name for column in self._source.features)
            raise SourceError(
                f"the features ({names}) are not all flat arrays of one length",
                "Give every row the same number, or leave the others out with a filter.",
            )
        features = np.full((len(lengths), width), np.nan)
        features[present] = np.frombuffer(arrays, record)["elements"]["value"]
        return features
