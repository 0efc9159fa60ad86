"""Choose the columns of a source that play each part, by the arguments or else by default."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pgdense.errors import ParameterError, SourceError
from pgdense.postgres.catalog import NUMBERS, Column, Relation, require_column, require_columns
from pgdense.postgres.packing import as_double
from pgdense.postgres.session import Session
from pgdense.postgres.times import TIME_TYPES
from pgdense.spec.parameters import LATITUDES, LONGITUDES
from pgdense.spec.request import Request
from pgdense.spec.tables import ROW_ID

WGS_84 = 4326
LABEL_MARK = "pgdense label:"  # the comment on a label_column starts with this


def choose_coordinates(
    session: Session, relation: Relation, request: Request
) -> tuple[Column, ...]:
    """Return x and y if they are named, or if their names leave no doubt and nothing else does."""
    coordinates: tuple[Column, ...] = ()
    if request.x and request.y:
        names = {"x": request.x, "y": request.y}
        coordinates = tuple(require_column(session, relation, *each) for each in names.items())
    elif not (request.features or request.geometry or any(c.is_spatial for c in relation.columns)):
        usual = [
            [column for column in relation.columns if column.name.strip().lower() in names]
            for names in (LONGITUDES, LATITUDES)
        ]
        coordinates = (*usual[0], *usual[1]) if all(len(each) == 1 for each in usual) else ()
    for column in coordinates:
        if column.base not in NUMBERS:
            raise SourceError(
                f"coordinate column {column.name} is {column.type}, not a number",
                f"Cast it in a query, as in SELECT {column.sql}::float8.",
            )
    if request.srid is not None and not coordinates:
        raise ParameterError("srid is for x and y", "Name them, or leave it out.")
    return coordinates


def choose_geometry(
    session: Session,
    relation: Relation,
    request: Request,
    coordinates: Sequence[Column],
    postgis: str,
) -> Column | None:
    if coordinates:
        return _point(relation, coordinates, request.srid, postgis)
    spatial = [column for column in relation.columns if column.is_spatial]
    name, names = request.geometry, ", ".join(column.name for column in spatial)
    if not spatial:
        if request.features and not name:
            return None
        raise SourceError(
            f"{relation.label} has no geometry or geography column",
            "Name its longitude with x, and its latitude with y.",
        )
    if name is None and len(spatial) > 1:
        raise SourceError(
            f"{relation.label} has {len(spatial)} spatial columns: {names}",
            "Name one with geometry.",
        )
    column = require_column(session, relation, "geometry", name) if name else spatial[0]
    if column not in spatial:
        raise SourceError(
            f"column {column.name} is {column.type}, not geometry or geography", f"Use {names}."
        )
    return column


def _point(relation: Relation, xy: Sequence[Column], srid: int | None, postgis: str) -> Column:
    name = "geom"
    while any(column.name == name for column in relation.columns):
        name += "_xy"
    declared = f"{postgis}.geometry(Point,{WGS_84 if srid is None else srid})"
    point = make_point(postgis, map(as_double, xy), srid)
    return Column(name, declared, "geometry", declared, expression=point)


def make_point(postgis: str, xy: Iterable[str], srid: int | None) -> str:
    point = f"{postgis}.ST_MakePoint({', '.join(xy)})"
    return f"{postgis}.ST_SetSRID({point}, {WGS_84 if srid is None else int(srid)})"


def choose_key(session: Session, relation: Relation, request: Request) -> tuple[Column, ...]:
    if not request.numbered:
        if request.key:
            return require_columns(session, relation, "key", request.key)
        ids = sorted((c for c in relation.columns if c.name.lower() == "id"), key=lambda c: c.name)
        if key := relation.primary_key or ids[-1:]:
            return tuple(key)
    # In the order of their values, so that the numbers do not depend on how the rows are stored.
    values = f"""ROW({", ".join(column.sql for column in relation.columns)})::text COLLATE "C" """
    number = f"row_number() OVER (ORDER BY {values})"
    return (Column(ROW_ID, "bigint", "int8", "bigint", expression=number),)


def choose_kept(
    session: Session,
    relation: Relation,
    names: str | Sequence[str] | None,
    key: Sequence[Column],
    geometry: Column | None,
) -> tuple[Column, ...]:
    """The point that is made of x and y can be kept like any column."""
    columns = tuple(dict.fromkeys([*relation.columns, *filter(None, [geometry])]))
    if names and names != "*":
        chosen = require_columns(session, replace(relation, columns=columns), "keep", names)
        columns = columns if key[0].expression else chosen
    elif not (names or key[0].expression):
        return ()
    if not names or names == "*":  # a label_column would have the labels of the run before
        columns = tuple(c for c in columns if not (c.comment or "").startswith(LABEL_MARK))
    return tuple(column for column in columns if column not in key)


def choose_measures(session: Session, relation: Relation, request: Request) -> dict[str, Column]:
    columns = {
        measure: require_column(session, relation, parameter, name)
        for measure, parameter in request.declaration.measures.items()
        if (name := request.arguments[parameter])
    }
    if "time" in request.declaration.measures and "time" not in columns:
        times = [column for column in relation.columns if column.base in TIME_TYPES]
        if len(times) != 1:
            names = ", ".join(column.name for column in times) or "none"
            raise SourceError(
                f"{relation.label} does not have exactly one timestamp or date column: it has"
                f" {names}",
                "Name the time with time_column.",
            )
        columns["time"] = times[0]
    for measure, column in columns.items():
        kinds = "a timestamp, a date or a number" if measure == "time" else "a number"
        if column.base not in NUMBERS and not (measure == "time" and column.base in TIME_TYPES):
            raise SourceError(
                f"{measure} column {column.name} is {column.type}, not {kinds}",
                "Name another column, or cast this one in a query.",
            )
    return columns
