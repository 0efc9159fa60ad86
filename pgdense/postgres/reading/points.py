"""Read points as their coordinates alone, which is far quicker than as WKB."""

from dataclasses import replace

import numpy as np

from pgdense.compute.rows import Rows
from pgdense.errors import SourceError
from pgdense.postgres.packing import packed_floats
from pgdense.postgres.reading.common_columns import Fetched, read_subset
from pgdense.postgres.reading.objects import MOST_BYTES
from pgdense.postgres.reading.selection import Selection, Subset


class NotOnlyPointsError(Exception):
    """The column, whose type does not say, turns out to hold other shapes."""


class PointReader:
    def __init__(self, selection: Selection, heights: bool) -> None:
        self._selection, self._source = selection, selection.source
        self.axes = "xyz" if heights else "xy"

    @property
    def most_rows(self) -> int:
        """Return the most rows that one statement may fetch."""
        numbers = 1 + len(self.axes) + len(self._source.measures)
        return MOST_BYTES // (8 * numbers + self._selection.group_bytes + self._selection.key_width)

    def read_all(self, count: int) -> Fetched:
        """Read every point, in as many statements as `count` rows take."""
        most = self.most_rows
        subsets = self._selection.ranges("1", most) if count > most else [Subset()]
        ranges = [points for subset in subsets if (points := self.read(subset))]
        if len(ranges) == 1:
            return ranges[0]
        rows = Rows.concatenate([each.rows for each in ranges])
        return Fetched(rows, sum(each.null_geometries for each in ranges))

    def read(self, subset: Subset) -> Fetched | None:
        """Read a subset in one statement, or return None if it has more rows than its limit."""
        aggregates = [packed_floats(self.coordinate(axis, "shape")) for axis in self.axes]
        read = read_subset(self._selection, [], [*aggregates, *self.checks()], subset)
        if read is None:
            return None
        fetched, order, values = read
        self.check(*values[len(self.axes) :])
        places = np.empty((len(fetched.rows), len(self.axes)))
        for axis in range(len(self.axes)):
            places[:, axis] = np.frombuffer(values[axis] or b"", ">f8")
        if order is not None:
            places = places.take(order, axis=0)
        return fetched._replace(rows=replace(fetched.rows, places=places))

    def count(self) -> int:
        """Count the rows, and check that they are points."""
        count, *checks = self._selection.count_with(self.checks())
        self.check(*checks)
        return count

    def coordinate(self, axis: str, shape: str) -> str:
        st = self._source.postgis
        value = f"{st}.ST_{axis.upper()}({shape})"
        if self._source.shape == "Point":
            return value
        return f"CASE WHEN {st}.ST_GeometryType({shape}) = 'ST_Point' THEN {value} END"

    def checks(self) -> list[str]:
        """Return the aggregates for `check`, which test what the column's type does not promise."""
        over = self._selection.over_nonempty_shapes
        has_other_shapes = "false"
        if self._source.shape != "Point":
            has_other_shapes = over("bool_or", "ST_GeometryType", "<> 'ST_Point'")
        zm_flag = over("min", "ST_Zmflag") if "z" in self.axes else "3"
        return [*self._selection.srid_range(), has_other_shapes, zm_flag]

    def check(self, low: int | None, high: int | None, others: bool | None, zm: int | None) -> None:
        self._selection.check_srids(low, high)
        if others:
            raise NotOnlyPointsError
        if zm is not None and zm < 2:
            raise SourceError(
                f"a distance on three axes needs a Z in every row of {self._source.relation.label}",
                "Add heights in a view, with ST_Force3D. Only metric 3d and geocentric systems"
                " need them.",
            )
