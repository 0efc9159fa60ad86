"""Reads points: their coordinates alone, which is far quicker than their WKB."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags
from pgdense.compute.rows import Rows
from pgdense.errors import SourceError
from pgdense.postgres.reading.objects import MOST_BYTES
from pgdense.postgres.reading.selection import Selection, Subset, packed_floats
from pgdense.postgres.session import select_list


class NotOnlyPointsError(Exception):
    """The column, whose type does not say, turns out to hold other shapes."""


class Points(NamedTuple):
    rows: Rows  # in key order
    owned: Flags  # the others are halo
    null_geometries: int


class PointReader:
    def __init__(self, selection: Selection, heights: bool) -> None:
        self._selection, self._source = selection, selection.source
        self.axes = "xyz" if heights else "xy"

    @property
    def most_rows(self) -> int:
        """That one statement may return."""
        numbers = 1 + len(self.axes) + len(self._source.measures)
        return MOST_BYTES // (8 * numbers + self._selection.group_bytes)

    def read_all(self, count: int) -> Points:
        """In as many statements as `count` rows take."""
        most = self.most_rows
        subsets = self._selection.ranges("1", most) if count > most else [Subset()]
        ranges = [points for subset in subsets if (points := self.read(subset))]
        if len(ranges) == 1:
            return ranges[0]
        rows, owned, null_geometries = zip(*ranges, strict=True)
        return Points(Rows.concatenate(rows), np.concatenate(owned), sum(null_geometries))

    def read(self, subset: Subset) -> Points | None:
        """In one statement, and so on one snapshot. None if that is over the subset's limit."""
        aggregates = [packed_floats(self.coordinate(axis, "shape")) for axis in self.axes]
        read = self._selection.read([], [*aggregates, *self.checks()], subset)
        if read is None:
            return None
        self.check(*read.aggregates[len(self.axes) :])
        places = np.empty((len(read.rows), len(self.axes)))
        for axis in range(len(self.axes)):
            places[:, axis] = np.frombuffer(read.aggregates[axis] or b"", ">f8")
        if read.order is not None:
            places = places.take(read.order, axis=0)
        return Points(replace(read.rows, places=places), read.owned, read.null_geometries)

    def count(self) -> int:
        """It also checks that these are points."""
        selection = self._selection
        count, *checks = selection.session.query(
            f"SELECT {select_list(['count(*)', *self.checks()])}"
            f" FROM (SELECT {selection.shape} AS shape FROM {selection.sql}) AS counted"
        )[0]
        self.check(*checks)
        return count

    def coordinate(self, axis: str, shape: str) -> str:
        st = self._source.postgis
        value = f"{st}.ST_{axis.upper()}({shape})"
        if self._source.shape == "Point":
            return value
        return f"CASE WHEN {st}.ST_GeometryType({shape}) = 'ST_Point' THEN {value} END"

    def checks(self) -> list[str]:
        """Aggregates for `check`, over what the column's type does not promise."""
        over = self._selection.over_present_shapes
        return [
            *self._selection.srid_range(),
            "false"
            if self._source.shape == "Point"
            else over("bool_or", "ST_GeometryType", "<> 'ST_Point'"),
            over("min", "ST_Zmflag") if "z" in self.axes else "3",
        ]

    def check(self, low: int | None, high: int | None, others: bool | None, zm: int | None) -> None:
        self._selection.note_srids(low, high)
        if others:
            raise NotOnlyPointsError
        if zm is not None and zm < 2:
            raise SourceError(
                f"a distance on three axes needs a Z in every row of {self._source.relation.label}",
                "Add heights in a view, with ST_Force3D. Only metric 3d and geocentric systems"
                " need them.",
            )
