"""Reads shapes and feature vectors, in blocks of keys that each fit the memory budget."""

from typing import NamedTuple

import numpy as np

from pgdense.db.selection import Selection, packed, unpack
from pgdense.errors import SourceError
from pgdense.kernels import Floats, Ints
from pgdense.neighbours.shapes import Shapes, parse_wkb
from pgdense.rows import Rows

_STRAIGHT = ("Point", "LineString", "Polygon")
_ARRAY_HEADER = 20  # bytes, for one dimension
_ELEMENT = np.dtype([("length", ">i4"), ("value", ">f8")])


class Block(NamedTuple):
    rows: Rows  # in key order, with no places yet
    shapes: Shapes
    features: Floats  # NaN where missing
    null_geometries: int


class ObjectReader:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._source = selection, selection.source
        self._width = 0

    def plan(self, block_bytes: int) -> list[str]:
        """A condition for each block. Several blocks will all see the same rows."""
        selection, st = self._selection, self._source.postgis
        size = f"64 + coalesce({st}.ST_MemSize({selection.shape}), 0)::int8"
        if self._source.features:
            size += " + 12 * coalesce(cardinality(features), 0)"
            self._width = selection.session.value(
                f"SELECT cardinality(features) FROM {selection.sql}"
                " WHERE features IS NOT NULL LIMIT 1"
            )
        if not selection.session.value(f"SELECT sum({size}) > {block_bytes} FROM {selection.sql}"):
            return ["true"]
        if not selection.is_repeatable():
            selection.stage()
        if selection.staged:
            selection.session.query(f"CREATE INDEX ON {selection.sql} (rank)")
        read = selection.read([], [packed(f"int8send({size})")], "true")
        assert read is not None
        sizes = unpack(read.aggregates[0], ">i8")[slice(None) if read.order is None else read.order]
        firsts = np.unique((sizes.cumsum() - sizes) // block_bytes, return_index=True)[1]
        keys = read.rows.keys
        return [
            f"rank BETWEEN {first} AND {last}"
            for first, last in zip(keys[firsts], keys[np.roll(firsts, -1) - 1], strict=True)
        ] or ["true"]

    def read(self, where: str) -> Block:
        selection, st = self._selection, self._source.postgis
        shape = selection.shape
        if self._source.shape.removeprefix("Multi") not in _STRAIGHT:
            shape = f"{st}.ST_CurveToLine({shape})"
        vector = (
            "array_send(array_replace(features, NULL, 'NaN'))"
            if self._source.features
            else "NULL::bytea"
        )
        values = [f"{st}.ST_AsBinary({shape}, 'NDR') AS wkb", f"{vector} AS vector"]
        aggregates = [
            aggregate
            for name in ("wkb", "vector")
            for aggregate in (packed(name), packed(f"int4send(coalesce(length({name}), 0))"))
        ]
        read = selection.read(values, [*aggregates, *selection.srid_range()], where)
        assert read is not None
        wkb, wkb_lengths, vectors, vector_lengths, *srids = read.aggregates
        selection.note_srids(*srids)
        order = np.arange(len(read.rows)) if read.order is None else read.order
        return Block(
            read.rows,
            parse_wkb(wkb or b"", unpack(wkb_lengths, ">i4").astype(np.int64), order),
            self._features(vectors or b"", unpack(vector_lengths, ">i4"))[order],
            read.null_geometries,
        )

    def _features(self, arrays: bytes, lengths: Ints) -> Floats:
        width, present = self._width or 0, lengths > 0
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
