"""Every format is read into the same contents."""

from dataclasses import dataclass
from typing import NamedTuple

from pgdense.files.reading.columns import Column
from pgdense.files.reading.geometries import Geometries
from pgdense.files.reading.spool import Spool


class Options(NamedTuple):
    layer: str | None = None
    x: str | None = None
    y: str | None = None
    geometry: str | None = None
    srid: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None


@dataclass
class Contents:
    spool: Spool
    columns: list[Column]
    geometries: Geometries
    notes: list[str]  # for the summary
    crs: str | None = None  # as the file states it
    assumes_degrees: bool = False  # whether it is in WGS 84 unless something says otherwise
    feature_ids: Column | None = None  # among the columns
    first_position: int | None = None  # if those ids only count the features, from this
