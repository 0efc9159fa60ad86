"""A result's tables as SQLAlchemy tables and as GeoPandas frames."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import geoalchemy2
import shapely
import sqlalchemy as sa
from psycopg import RawCursor
from psycopg.rows import tuple_row
from sqlalchemy.dialects.postgresql.base import ischema_names

from pgdense.db.connect import Database, open_session
from pgdense.db.reading.source import lookup_crs, postgis_schema
from pgdense.db.selectables import is_query
from pgdense.db.session import identifier
from pgdense.errors import ParameterError, PgdenseError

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


def as_geopandas(db: Database, report: Mapping[str, Any], part: str) -> "geopandas.GeoDataFrame":
    try:
        import geopandas
    except ImportError:
        raise PgdenseError(
            "to_geopandas needs GeoPandas", "Install it with: pip install geopandas"
        ) from None
    parts = [each for each in ("clusters", "labels") if each in report.get("tables", ())]
    if part not in parts:
        raise ParameterError(
            f"table cannot be {part!r}", f"This run wrote {' and '.join(parts) or 'none'}."
        )
    with open_session(db) as session, session.transaction():
        postgis = postgis_schema(session)
        crs = lookup_crs(session, postgis, report["srid"])
        statement, spatial = _select(report, part, postgis)
        with RawCursor(session.connection, row_factory=tuple_row) as cursor:
            rows = cursor.execute(statement).fetchall()
            names = [column.name for column in cursor.description or ()]
    frame = geopandas.GeoDataFrame.from_records(rows, columns=names)
    frame["cluster_id"] = frame["cluster_id"].astype("Int64")
    for name in spatial:
        shapes = shapely.from_wkb(frame[name].to_numpy(object, na_value=None))
        frame[name] = geopandas.GeoSeries(shapes, crs=crs and crs.definition)
    return frame.set_geometry(
        spatial[0] if report["parameters"].get("outline") == "none" else spatial[-1]
    )


def _select(report: Mapping[str, Any], part: str, postgis: str) -> tuple[str, list[str]]:
    """A query for one table's frame, and which of its columns are WKB."""
    table, parameters = report["tables"][part], report["parameters"]
    name = identifier(table["schema"], table["name"])
    order = ", ".join(f"result.{identifier(column)}" for column in table["key"])
    if part == "clusters":
        spatial = ["centre", "outline"]
        columns = ", ".join(
            f"{postgis}.ST_AsBinary({c}) AS {c}" if c in spatial else identifier(c)
            for c in table["columns"]
        )
        return f"SELECT {columns} FROM {name} AS result ORDER BY {order}", spatial
    if parameters["geometry"] is None:
        raise ParameterError(
            "the source has no geometry to put with the labels", "Read run.labels."
        )
    source = report["source"]
    source = f"({source}) AS selected" if is_query(source) else source
    keys = ", ".join(f"{identifier(key)} AS key_{i}" for i, key in enumerate(parameters["key"]))
    same = " AND ".join(f"result.{identifier(key)} = key_{i}" for i, key in enumerate(table["key"]))
    # Shapely knows neither curves nor surfaces.
    shape = f"{postgis}.ST_ForceSFS({identifier(parameters['geometry'])}::{postgis}.geometry)"
    return (
        f"SELECT result.*, source.wkb AS geometry FROM {name} AS result LEFT JOIN ("
        f" SELECT {keys}, {postgis}.ST_AsBinary({shape}) AS wkb"
        f" FROM {source} WHERE ({parameters['filter'] or 'true'}\n)"
        f") AS source ON {same} ORDER BY {order}",
        ["geometry"],
    )
