"""A file becomes the columns, the key and the rows of a table."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pgdense.compute.progress import Progress
from pgdense.errors import ParameterError, SourceError
from pgdense.files.reading.columns import Column
from pgdense.files.reading.contents import Contents, Options
from pgdense.files.reading.delimited import read_csv
from pgdense.files.reading.names import column_name, unused

Reader = Callable[[Path, Options, Path, Progress], Contents]

_KEY = "id"
_KEY_TYPES = ("smallint", "integer", "bigint", "numeric", "text")
_CSV_OPTIONS = ("x", "y", "geometry", "encoding", "decimal", "date_order")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"), _CSV_OPTIONS),
    ".gpkg": ("layer",),
    ".geojson": (),
    ".json": (),
    ".shp": ("encoding",),
    ".zip": ("layer", "encoding"),
}


def find_file(file: str | os.PathLike[str], options: Options) -> tuple[Path, Reader]:
    """Return a local file's whole path, and the reader of its format."""
    path = Path(os.path.expanduser(file)).absolute()  # noqa: PTH111 - it allows an unknown user
    if not os.path.isfile(path):  # noqa: PTH113 - it raises nothing
        raise SourceError(
            "it is not a file on this machine", "Check the path. Download anything remote first."
        )
    suffix = next((each for each in _FORMATS if path.name.lower().endswith(each)), None)
    if suffix is None:
        raise ParameterError(
            "its name does not tell a format that can be loaded",
            f"Save a spreadsheet as CSV. The name must end in one of {' '.join(_FORMATS)}",
        )
    for name, value in options._asdict().items():
        if value is not None and name not in ("srid", *_FORMATS[suffix]):
            raise ParameterError(f"{name} has no meaning for a {suffix} file", "Leave it out.")
    if _FORMATS[suffix] is _CSV_OPTIONS:
        return path, read_csv
    from pgdense.files.reading import layers  # a CSV file need not wait for GDAL

    readers = {".gpkg": layers.read_geopackage, ".shp": layers.read_shapefile}
    return path, (readers | {".zip": layers.read_zipped}).get(suffix, layers.read_geojson)


@contextmanager
def open_table(
    path: Path, read: Reader, options: Options, progress: Progress
) -> Iterator["FileTable"]:
    """Read and check a whole file. Its rows wait in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="pgdense-") as folder:
        try:
            contents = read(path, options, Path(folder), progress)
            with progress.step("check"):
                contents.geometries.survey()
        except OSError as error:
            raise SourceError(f"{error.strerror}", "Check the file and its permissions.") from None
        except NotImplementedError:
            raise SourceError(
                "it has curves in WKT or in a collection", "Convert them to straight lines."
            ) from None
        yield FileTable(contents)


class FileTable:
    def __init__(self, contents: Contents) -> None:
        self.contents, self.geometries, self.notes = contents, contents.geometries, contents.notes
        self.rows, self.columns = contents.spool.rows, contents.columns
        for column in self.columns:
            if column.name != column_name(column.header):
                header = repr(column.header) if column.header else "with no name"
                self.notes.append(f"The file's column {header} is called {column.name}.")
        ids = self._ids = contents.feature_ids
        if ids and ids.name == "fid" and all(column.name != _KEY for column in self.columns):
            ids.name = _KEY
        self._first_number = 1

    def candidate_keys(self, numbered: str | None, unfit: Collection[str]) -> Iterator[str]:
        """Yield the names of columns that may be the key, and last that of one to number the rows.

        Only the database can tell for sure, without holding them all, that ids are distinct.
        A table that is `numbered` already stays so. The numbers get none of the `unfit` names.
        """
        first = self.contents.first_position
        counter = self._ids if first is not None else None
        own = [column for column in self.columns if column.name == _KEY]
        for column in dict.fromkeys([*own, self._ids]):
            if not column or column is counter:
                continue
            if numbered:
                if column is self._ids and column.name == numbered:
                    column.name = column.header
                fault: str | None = "the table's rows are numbered (drop it to change that)"
            elif not (fault := _fault_as_key(column)):
                yield column.name
            self._make_way(column, numbered)
            self.notes.append(f"Column {column.name} is not the key, as {fault or 'it repeats'}.")
        name = "row_id" if own or _KEY in unfit else _KEY
        if counter and first is not None:
            self.columns.remove(counter)
            name, self._first_number = counter.name, first
        for column in self.columns:
            self._make_way(column, numbered)
        yield numbered or unused(name, [*unfit, *(column.name for column in self.columns)])

    def _make_way(self, column: Column, key: str | None) -> None:
        if column.name == key:
            column.name = unused(column.name, [each.name for each in self.columns])
            self.notes.append(f"The file's column {column.header!r} is called {column.name}.")

    def is_numbered(self, key: str) -> bool:
        return all(column.name != key for column in self.columns)

    def types(self, key: str) -> dict[str, str]:
        """Return the type of each column but the geometry, in the order of `csv`."""
        types = {column.name: column.type for column in self.columns}
        return types if key in types else {key: "bigint", **types}

    def csv(self, key: str, srid: int, progress: Progress) -> Iterator[memoryview]:
        """Yield the rows as CSV in UTF-8, each with its geometry last."""
        is_numbered, done = self.is_numbered(key), 0
        positions = [column.position for column in (*self.columns, *self.geometries.columns)]
        plain = pyarrow.csv.WriteOptions(include_header=False)
        for lines, *cells in self.contents.spool.read(*positions):
            arrays = [
                column.values(each) for column, each in zip(self.columns, cells, strict=False)
            ]
            arrays.append(self.geometries.values(srid, lines, *cells[len(self.columns) :]))
            if is_numbered:
                arrays.insert(0, pa.array(np.arange(done, done + len(lines)) + self._first_number))
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(pa.record_batch(arrays, [""] * len(arrays)), text, plain)
            yield memoryview(text.getvalue()).cast("B")
            done += len(lines)
            progress.advance(done, self.rows)


def _fault_as_key(column: Column) -> str | None:
    if column.type not in _KEY_TYPES and not column.type.startswith(("character varying", "uuid")):
        return f"its type is {column.type}"
    if cell := column.find(lambda cells: pc.is_null(column.values(cells))):
        return f"{cell.place} has no value in it"
    if any(len(pc.unique(cells)) < len(cells) for cells in column.batches()):
        return "it repeats"
    return None
