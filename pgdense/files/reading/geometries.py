"""Geometries come from two columns of numbers, from WKT, or from WKB."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from pgdense.compute.kernels import Floats, Ints
from pgdense.errors import SourceError
from pgdense.files.reading.columns import Cell, Column, hexadecimal, offsets
from pgdense.files.reading.spool import Spool

# These are in the order of their codes in WKB.
_TYPES = (
    *("Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString"),
    *("MultiPolygon", "GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon"),
    *("MultiCurve", "MultiSurface", "Curve", "Surface", "PolyhedralSurface", "Tin", "Triangle"),
)
_DIMENSIONS = ("", "Z", "M", "ZM")  # each adds 1000 to the code
_TO_MULTI, _LAST_STRAIGHT = 3, 7
_POINT = np.dtype([("order", "u1"), ("code", "<u4"), ("place", "<f8", 2)])
_SRID = r"(?i)^SRID=(?P<srid>\d{1,9}); *"
_HEXADECIMAL = "^0[01][0-9A-Fa-f]{16,}$"
WKT = re.compile(
    rf"(?i)(SRID=\d+; *)?({'|'.join(_TYPES[1:])}) *[ZM]* *(\([-+.( \d]|\( *[A-Z]+ *\(|EMPTY)"
    "|0[01](0[1-7][0-9A-F]{6}|[0-9A-F]{6}0[1-7])([0-9A-F]{2}){16,}$"
)


class Geometries(ABC):
    """After `survey`, this knows the type of the geometries, and how many rows have none."""

    def __init__(self, spool: Spool, *columns: Column) -> None:
        self._spool, self.columns = spool, columns
        self.absent, self.east = 0, -np.inf
        self.srids: set[int] = set()  # which the values name themselves
        self.type: str | None = None  # None if some have heights or measures, and others do not
        self._codes: set[int] = set()
        self._beyond_degrees: tuple[str, float, float] | None = None

    @abstractmethod
    def _wkb(self, lines: pa.Array, *cells: pa.Array) -> pa.Array: ...

    def _boxes(self, wkb: pa.Array, codes: Ints) -> Floats:
        straight = pc.if_else(pa.array(codes % 1000 <= _LAST_STRAIGHT), wkb, None)
        shapes = shapely.from_wkb(straight.to_numpy(zero_copy_only=False), on_invalid="ignore")
        return shapely.bounds(shapes)

    def _batches(self) -> Iterator[list[pa.Array]]:
        return self._spool.read(*(column.position for column in self.columns))

    def survey(self) -> None:
        for lines, *cells in self._batches():
            wkb = self._wkb(lines, *cells)
            codes = _codes(wkb)
            self.absent += wkb.null_count
            self._codes |= set(np.unique(codes).tolist()) - {0}
            west, south, east, north = self._boxes(wkb, codes).T
            self.east = np.fmax.reduce(east, initial=self.east)
            # Rounding leaves many maps of the world a hair beyond its edges.
            beyond = (west < -180.001) | (east > 360.001) | (south < -90.001) | (north > 90.001)
            if beyond.any() and not self._beyond_degrees:
                n = int(beyond.argmax())
                x, y = max(west[n], east[n], key=abs), max(south[n], north[n], key=abs)
                self._beyond_degrees = f"{self._spool.unit} {lines[n]}", x, y
        self.type = next(iter(self._fitting_types()), None)

    def _fitting_types(self) -> list[str]:
        """Return the types that hold every geometry, the narrowest first."""
        dimensions = {_DIMENSIONS[code // 1000] for code in self._codes} or {""}
        kinds = {code % 1000 for code in self._codes}
        multiples = {kind + _TO_MULTI * (kind <= _TO_MULTI) for kind in kinds}
        fitting = [*(kind for each in (kinds, multiples) if len(each) == 1 for kind in each), 0]
        return [_TYPES[kind] + d for d in dimensions for kind in fitting if len(dimensions) == 1]

    def keep_type(self, type_: str | None) -> None:
        """Take the type that a table has already, if the geometries fit it."""
        if type_ is None or type_ in self._fitting_types() or not self._codes:
            self.type = type_

    @property
    def is_mixed(self) -> bool:
        return not self._fitting_types()

    @property
    def may_be_degrees(self) -> bool:
        return bool(self._codes) and not self._beyond_degrees

    def check_are_degrees(self) -> None:
        if not self._beyond_degrees:
            return
        place, x, y = self._beyond_degrees
        hint = "Correct it. If the coordinates are not degrees, give their srid."
        problem = "out of range"
        if abs(x) <= 90 and abs(y) <= 180:
            problem += ", and seem to be swapped"
            hint = "Put the longitude first in the file."
            if len(self.columns) == 2:
                x_name, y_name = (column.name for column in self.columns)
                hint = f"Correct it. If all are swapped, give {y_name} as x and {x_name} as y."
        raise SourceError(
            f"{place} has longitude {x:.10g} and latitude {y:.10g}, which are {problem}", hint
        )

    def values(self, srid: int, lines: pa.Array, *cells: pa.Array) -> pa.Array:
        """Return the geometries as text that PostGIS reads."""
        wkb = self._wkb(lines, *cells)
        start = f"SRID={srid};"
        if self.type and self.type.startswith("Multi"):
            codes, which = np.unique(_codes(wkb), return_inverse=True)
            start = pa.array([start + _multi_header(code) for code in codes.tolist()]).take(which)
        return pc.binary_join_element_wise(start, hexadecimal(wkb), "")


class Points(Geometries):
    def _wkb(self, lines: pa.Array, *cells: pa.Array) -> pa.Array:
        points = np.empty(len(lines), _POINT)
        points["order"] = points["code"] = 1
        for axis, column in enumerate(self.columns):
            numbers = column.values(cells[axis]).cast(pa.float64())
            points["place"][:, axis] = numbers.to_numpy(zero_copy_only=False)
        if (infinite := np.isinf(points["place"]).any(axis=1)).any():
            raise SourceError(
                f"line {lines[int(infinite.argmax())]} has an infinite coordinate",
                "Correct it, or leave it empty.",
            )
        buffers = [None, pa.py_buffer(points.tobytes())]
        blobs = pa.Array.from_buffers(pa.binary(_POINT.itemsize), len(points), buffers)
        blobs = blobs.cast(pa.binary())
        return pc.if_else(pa.array(np.isnan(points["place"]).any(axis=1)), None, blobs)

    def _boxes(self, wkb: pa.Array, codes: Ints) -> Floats:
        boxes, present = np.full((len(wkb), 4), np.nan), wkb.drop_null()
        places = np.frombuffer(present.buffers()[2], _POINT, len(present))["place"]
        boxes[codes > 0] = np.tile(places, 2)
        return boxes

    def survey(self) -> None:
        super().survey()
        self.type = "Point"


class WellKnownBinary(Geometries):
    def _wkb(self, lines: pa.Array, *cells: pa.Array) -> pa.Array:
        return cells[0]


class WellKnownText(Geometries):
    """This also reads the hexadecimal EWKB that PostgreSQL writes into a CSV file."""

    def _wkb(self, lines: pa.Array, *cells: pa.Array) -> pa.Array:
        [column], [texts] = self.columns, cells
        texts = pc.if_else(column.is_missing(texts), None, texts)
        named = pc.struct_field(pc.extract_regex(texts, _SRID), 0)
        bare = pc.replace_substring_regex(texts, _SRID, "").to_numpy(zero_copy_only=False)
        is_binary = np.asarray(pc.match_substring_regex(texts, _HEXADECIMAL).fill_null(False))
        shapes = np.empty(len(texts), object)
        with np.errstate(invalid="ignore"):
            shapes[is_binary] = shapely.from_wkb(bare[is_binary], on_invalid="ignore")
            shapes[~is_binary] = shapely.from_wkt(bare[~is_binary], on_invalid="ignore")
        if (unread := shapely.is_missing(shapes) & np.asarray(pc.is_valid(texts))).any():
            n = int(unread.argmax())
            raise SourceError(
                f"{Cell(f'line {lines[n]}', texts[n].as_py())} in {column.name}, which is not WKT",
                "Correct it, or leave it empty. A spreadsheet cuts cells at 32,767 characters.",
            )
        srids = {*map(int, pc.unique(named).drop_null().to_pylist())}
        self.srids |= {*srids, *np.unique(shapely.get_srid(shapes)).tolist()} - {0, -1}
        return pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())


def _codes(wkb: pa.Array) -> Ints:
    """Return the ISO code of each geometry's type, or 0 for none."""
    codes, present = np.zeros(len(wkb), np.int64), np.asarray(pc.is_valid(wkb))
    if present.any():
        data = np.frombuffer(wkb.buffers()[2], np.uint8)
        headers = data[offsets(wkb)[:-1][present, None] + np.arange(5)]
        words = np.ascontiguousarray(headers[:, 1:])
        found = np.where(headers[:, 0], words.view("<u4")[:, 0], words.view(">u4")[:, 0])
        # Older writers mark heights and measures with the top two bits.
        codes[present] = (found & 0xFFFF) + 1000 * (found >> 31) + 2000 * (found >> 30 & 1)
    return codes


def _multi_header(code: int) -> str:
    """Return what goes before a single geometry to make it the one part of a multiple one."""
    if not 0 < code % 1000 <= _TO_MULTI:
        return ""
    return "01" + np.array([code + _TO_MULTI, 1], "<u4").tobytes().hex()
