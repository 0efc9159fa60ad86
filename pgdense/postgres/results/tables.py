"""Present a result's tables as SQLAlchemy tables and as GeoPandas frames."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import geoalchemy2
import shapely
import sqlalchemy as sa
from psycopg import RawCursor
from psycopg.rows import tuple_row
from sqlalchemy.dialects.postgresql.base import ischema_names

from pgdense.errors import ParameterError, PgdenseError
from pgdense.postgres.catalog import require_relation, same_key
from pgdense.postgres.connect import Database, open_session
from pgdense.postgres.reading.recorded import as_table
from pgdense.postgres.reading.source import lookup_crs, postgis_schema
from pgdense.postgres.session import Session, identifier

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
        statement, shape = _select(session, report, part, postgis)
        with RawCursor(session.connection, row_factory=tuple_row) as cursor:
            rows = cursor.execute(statement).fetchall()
            names = [column.name for column in cursor.description or ()]
    frame = geopandas.GeoDataFrame.from_records(rows, columns=names)
    frame["cluster_id"] = frame["cluster_id"].astype("Int64")
    shapes = shapely.from_wkb(frame[shape].to_numpy(object, na_value=None))
    frame[shape] = geopandas.GeoSeries(shapes, crs=crs and crs.definition)
    return frame.set_geometry(shape)


def _select(
    session: Session, report: Mapping[str, Any], part: str, postgis: str
) -> tuple[str, str]:
    """Return a query for one table's frame, and the name of its one column of WKB."""
    table, parameters = report["tables"][part], report["parameters"]
    relation = require_relation(session, identifier(table["schema"], table["name"]))
    name = relation.only
    order = ", ".join(f"result.{identifier(column)}" for column in table["key"])
    if part == "clusters":
        # A file has room for one geometry, so the other comes as text.
        shape = "centre" if parameters["outline"] == "none" else "outline"
        formats = {"centre": "ST_AsText", "outline": "ST_AsText", shape: "ST_AsBinary"}
        columns = ", ".join(
            f"{postgis}.{formats[c]}({c}) AS {c}" if c in formats else identifier(c)
            for c in table["columns"]
        )
        return f"SELECT {columns} FROM {name} AS result ORDER BY {order}", shape
    if parameters["geometry"] is None:
        raise ParameterError(
            "the source has no geometry to put with the labels", "Read run.labels."
        )
    source = as_table(report["source"])
    keys = ", ".join(f"{identifier(key)} AS key_{i}" for i, key in enumerate(parameters["key"]))
    key = relation.primary_key
    same = same_key(key, (f"result.{c.sql}" for c in key), (f"key_{i}" for i in range(len(key))))
    # Shapely knows neither curves nor surfaces.
    shape = f"{postgis}.ST_ForceSFS({identifier(parameters['geometry'])}::{postgis}.geometry)"
    return (
        f"SELECT result.*, source.wkb AS geometry FROM {name} AS result LEFT JOIN ("
        f" SELECT {keys}, {postgis}.ST_AsBinary({shape}) AS wkb"
        f" FROM {source} WHERE ({parameters['filter'] or 'true'}\n)"
        f") AS source ON {same} ORDER BY {order}",
        "geometry",
    )
