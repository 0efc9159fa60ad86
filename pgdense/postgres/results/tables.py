"""Present a result's tables as SQLAlchemy tables, as arrays and as GeoPandas frames."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import geoalchemy2
import numpy as np
import shapely
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import ischema_names

from pgdense.postgres.results.frames import concatenate_columns
from pgdense.spec.layers import Columns, Layer, unused_name

if TYPE_CHECKING:
    import geopandas

_GEOMETRY = re.compile(r"geometry\((\w+),(\d+)\)$")


def as_sqlalchemy(tables: Mapping[str, Any]) -> dict[str, sa.Table]:
    metadata = sa.MetaData()
    return {
        part: sa.Table(
            table["name"],
            metadata,
            *(
                sa.Column(name, _type(declared), primary_key=name in table["key"])
                for name, declared in table["columns"].items()
            ),
            schema=table["schema"],
        )
        for part, table in tables.items()
    }


def _type(declared: str) -> Any:
    if match := _GEOMETRY.search(declared):
        return geoalchemy2.Geometry(match[1], int(match[2]) or -1, spatial_index=False)
    if declared.endswith("with time zone") and declared.startswith("timestamp"):
        return sa.DateTime(timezone=True)
    return ischema_names.get(re.sub(r"\(.*\)", "", declared), sa.types.NullType)()


def as_numpy(layer: Layer) -> Columns:
    return concatenate_columns(list(layer.batches), layer.fields)


def as_geopandas(layer: Layer) -> "geopandas.GeoDataFrame":
    """A layer with no geometry gets a column of missing ones."""
    import geopandas

    frame = {}
    for name, column in as_numpy(layer).items():
        if name == layer.geometry:
            shapes = shapely.from_wkb(column.data, on_invalid="fix")
            frame[name] = geopandas.GeoSeries(shapes, crs=layer.fields[name].crs)
        elif layer.fields[name].value == "geometry":  # a file has room for only one
            shapes = shapely.from_wkb(column.data, on_invalid="fix")
            frame[name] = shapely.to_wkt(shapes, rounding_precision=-1)
        else:
            frame[name] = _as_pandas(column, name == "cluster_id")
    if not (shown := layer.geometry):
        shown = unused_name("geometry", layer.fields)
        frame[shown] = geopandas.GeoSeries([None] * len(column))
    return geopandas.GeoDataFrame(frame, geometry=shown)


def _as_pandas(column: np.ma.MaskedArray[Any, Any], is_nullable: bool) -> Any:
    import pandas  # type: ignore[import-untyped]

    kind, mask = column.dtype.kind, np.ma.getmaskarray(column)
    if kind == "O":
        return pandas.Series(column.data).infer_objects()
    if kind == "f":
        return column.filled(np.nan)
    values = column.data.astype(np.int64) if kind == "i" else column.data
    if not (is_nullable or mask.any()):
        return values
    return (pandas.arrays.IntegerArray if kind == "i" else pandas.arrays.BooleanArray)(values, mask)
