"""Loading names a file, so it is for Python and the shell alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pgdense.compute.progress import Progress
from pgdense.errors import ParameterError, SourceError
from pgdense.files import require_extra
from pgdense.spec.kinds import FLAG, SRID, TEXT, Parameter

if TYPE_CHECKING:
    from pgdense.files.reading.table import FileTable
    from pgdense.postgres.connect import Database
    from pgdense.postgres.loading import Destination

_DECIMAL = Parameter("", choices=(".", ","))
_DATE_ORDER = Parameter("", choices=("dmy", "mdy"))


@dataclass(frozen=True)
class Loaded:
    """This describes the table that `load` has filled."""

    table: str  # with its schema
    rows: int
    without_geometry: int  # how many of the rows
    key: str
    columns: dict[str, str]  # the type of each but geom
    geometry_type: str
    srid: int
    notes: list[str]

    def __str__(self) -> str:
        lines = [
            f"Loaded {self.rows:,} row{'s' * (self.rows != 1)} into {self.table}, with key"
            f" {self.key} and geom as {self.geometry_type} in SRID {self.srid}.",
            f"Columns: {', '.join(f'{name} {type_}' for name, type_ in self.columns.items())}.",
        ]
        if self.without_geometry:
            lines.append(
                f"Rows with no coordinates, whose geom is NULL: {self.without_geometry:,}."
            )
        return "\n".join([*lines, *self.notes])


def load(
    db: "Database",
    file: str | os.PathLike[str],
    *,
    table: str,
    replace: bool = False,
    layer: str | None = None,
    x: str | None = None,
    y: str | None = None,
    geometry: str | None = None,
    srid: int | str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Loaded:
    """Load a CSV file, a GeoPackage, GeoJSON or a shapefile into a table, all or nothing.

    The table gets a primary key, a column geom, a spatial index and statistics. In a CSV file, `x`
    and `y` name the coordinates, or `geometry` a column of WKT, unless they have the usual names.
    `srid` is for a file that does not state its reference system. `date_order` is "dmy" or "mdy".
    If `db` has a transaction open, the load joins it and does not commit it.
    """
    options = {"layer": layer, "x": x, "y": y, "geometry": geometry, "srid": srid}
    options |= {"encoding": encoding, "decimal": decimal, "date_order": date_order}
    return load_file(db, file, table, replace, Progress(), **options)


def load_file(
    db: "Database",
    file: str | os.PathLike[str],
    table: str,
    replace: bool,
    progress: Progress,
    **given: Any,
) -> Loaded:
    table, replace = TEXT.check("table", table), FLAG.check("replace", replace)
    if not isinstance(file, str | os.PathLike):
        raise ParameterError(f"file cannot be a {type(file).__name__}", "Give the file's path.")
    checked = _checked({name: value for name, value in given.items() if value is not None})
    require_extra()
    from pgdense.files.reading.contents import Options
    from pgdense.files.reading.reference_systems import check_range, choose_srid
    from pgdense.files.reading.table import find_file, open_table
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.loading import Destination

    options = Options(**checked)
    with _naming(file):
        path, reader = find_file(file, options)
    # READ COMMITTED sees what another load has left, once we have waited for it.
    with open_session(db) as session, session.transaction("READ COMMITTED"):
        destination = Destination(session, table, replace)
        with _naming(file), open_table(path, reader, options, progress) as source:
            srid = choose_srid(source.contents, options.srid, destination.find_srid)
            check_range(source.contents, destination.crs(srid))
            with progress.step("write"):
                key, types = _write(source, destination, srid, progress)
        with progress.step("index"):
            name = destination.finish()
        progress.finishing({})
    geometries, on_types = source.geometries, [c.note for c in source.columns if c.note]
    notes = [*source.notes, *on_types, *destination.notes]
    type_ = geometries.type or "geometry" + " of mixed dimensions" * geometries.is_mixed
    return Loaded(name, source.rows, geometries.absent, key, types, type_, srid, notes)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    checks = {"srid": SRID.check, "decimal": _DECIMAL.check, "date_order": _DATE_ORDER.check}
    options = {name: checks.get(name, TEXT.check)(name, value) for name, value in given.items()}
    if ("x" in options) != ("y" in options) or options.get("x", 0) == options.get("y"):
        raise ParameterError("x and y must name two columns", "Give both, or neither.")
    if "x" in options and "geometry" in options:
        raise ParameterError("geometry cannot go with x and y", "Give one or the other.")
    try:
        "".encode(options.get("encoding", "utf-8"))
    except (LookupError, UnicodeError):
        raise ParameterError(
            f"there is no encoding {options['encoding']}", "Use a name such as cp1252 or utf-8."
        ) from None
    return options


@contextmanager
def _naming(file: str | os.PathLike[str]) -> Iterator[None]:
    """Say which file an error is about. A URL is not shown, as it may hold a password."""
    try:
        yield
    except (SourceError, ParameterError) as error:
        shown = "a URL" if "://" in str(file) else os.fspath(file)
        kind = SourceError if isinstance(error, SourceError) else ParameterError
        raise kind(f"cannot load {shown}: {error.message}", error.hint) from None


def _write(
    source: "FileTable", destination: "Destination", srid: int, progress: Progress
) -> tuple[str, dict[str, str]]:
    """Fill the table under the first key that proves distinct. Return that, and the types."""
    from pgdense.files.reading.old_types import keep_type
    from pgdense.postgres import loading

    old, geometries = destination.hold(), source.geometries
    if loading.GEOMETRY in old and old[loading.GEOMETRY].base == "geometry":
        geometries.keep_type(loading.geometry_type(old[loading.GEOMETRY]))
    # Numbers can go on from a key of integers, and must not be taken for any other.
    integers = destination.integer_key
    unfit = [name for name, column in old.items() if column.key_position and column != integers]
    keys = source.candidate_keys(destination.numbered_key, unfit)
    # In a table that stays numbered, columns may be renamed on the way to its only key.
    keys = iter([*keys]) if destination.numbered_key else keys
    for column in source.columns:
        if column.name in old:
            is_in_use = column.name in destination.users
            type_ = loading.short_type(old[column.name])
            keep_type(column, type_, column in geometries.columns, is_in_use)
    for key in keys:
        types, is_numbered = source.types(key), source.is_numbered(key)
        if is_numbered and integers and integers.name == key:
            types[key] = loading.short_type(integers)
        layout = loading.Layout(types, key, geometries.type, srid, is_numbered)
        try:
            destination.write(layout, source.csv(key, srid, progress))
            break
        except loading.RepeatedKeyError:
            if is_numbered:
                raise
    return key, types
