"""GDAL reads GeoPackages, GeoJSON and shapefiles.

GDAL picks a driver by a file's contents, and gives a meaning to parts of its name. Some drivers
and names lead to other files, or to the network. So it sees only links with plain names, to files
that start as their format must.
"""

import re
import shutil
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from pgdense.compute.progress import Progress
from pgdense.errors import ParameterError, SourceError
from pgdense.files.reading import forms
from pgdense.files.reading.columns import Column, are_bigints
from pgdense.files.reading.contents import Contents, Options
from pgdense.files.reading.feature_ids import FeatureIds
from pgdense.files.reading.geometries import WellKnownBinary
from pgdense.files.reading.names import column_names
from pgdense.files.reading.spool import Spool
from pgdense.files.reading.text import READ_AS_WINDOWS

_FEATURES_IN_A_BATCH = 4096
_CHUNK = 2**20
_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")  # of a shapefile, which needs the first three
_STYLES = "layer_styles"  # QGIS adds this table
_CRS_MEMBER = re.compile(rb'(?i)"crs"\s*:\s*\{((?:[^{}]|\{[^{}]*\})*)\}')
_GEOMETRY_MEMBERS = (
    re.compile(rb'"geometry"\s*:\s*\{'),
    re.compile(rb'"coordinates"\s*:[\s\[]*"?[-\d]'),
)
_ROW_NUMBERS = ("fid", "ogc_fid", "objectid")  # as programs call the ids that they make up
_GET_AGAIN = "Get the file again, or save it again from the program that made it."


def read_geopackage(path: Path, options: Options, folder: Path, progress: Progress) -> Contents:
    _check_start(path, b"SQLite format 3\0", "a GeoPackage")
    (link := folder / "layer.gpkg").symlink_to(path)
    with _reporting(folder):
        names = [name for name, _ in pyogrio.list_layers(link) if name != _STYLES]
    layer = _choose_layer(names, options.layer)
    return _read(str(link), folder, progress, layer=layer)


def read_geojson(path: Path, options: Options, folder: Path, progress: Progress) -> Contents:
    written, has_ids = _scan_geojson(path, progress)
    (link := folder / "layer.geojson").symlink_to(path)
    source = f"GeoJSON:{link}"  # only this driver may open it
    ids = FeatureIds(path) if has_ids else None
    contents = _read(source, folder, progress, ids, DATE_AS_STRING=True, ARRAY_AS_STRING=True)
    read = sum(len(wkb) - wkb.null_count for wkb in contents.geometries.columns[0].batches())
    # GDAL passes over what is malformed, and says nothing. A property may hold a geometry too.
    if read < written and all(column.type != forms.JSON.type for column in contents.columns):
        raise SourceError(
            f"only {read:,} of its {written:,} geometries can be read",
            'Each feature needs "type": "Feature", and coordinates that are numbers, not text.',
        )
    if contents.crs in ("EPSG:4326", "EPSG:4979"):  # which GDAL also says if the file is silent
        contents.crs, contents.assumes_degrees = None, True
    return contents


def read_shapefile(path: Path, options: Options, folder: Path, progress: Progress) -> Contents:
    for suffix in _PARTS:
        for spelt in (path.suffix if suffix == ".shp" else suffix, suffix.upper()):
            if (part := path.with_suffix(spelt)).is_file():
                (folder / f"layer{suffix}").symlink_to(part)
                break
    return _read_parts(folder, options, progress)


def read_zipped(path: Path, options: Options, folder: Path, progress: Progress) -> Contents:
    try:
        with progress.step("unpack"), zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(name): name for name in archive.namelist()}
            # macOS adds a file whose name starts with ._ for each real one.
            shapes = [m for m in members if m.suffix.lower() == ".shp" and m.name[:2] != "._"]
            if not shapes:
                raise SourceError("it holds no shapefile", "Unpack it, and load the file inside.")
            stems = {str(shape.with_suffix("")) for shape in shapes}
            chosen = _choose_layer(sorted(stems), options.layer)
            for member, name in members.items():
                if (suffix := member.suffix.lower()) in _PARTS and name[:-4] == chosen:
                    with archive.open(name) as part, (folder / f"layer{suffix}").open("wb") as copy:
                        shutil.copyfileobj(part, copy)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        reason = "it needs a password" if "password" in str(error) else error
        raise SourceError(f"it does not unpack: {reason}", "Unpack it yourself.") from None
    return _read_parts(folder, options, progress)


def _read_parts(folder: Path, options: Options, progress: Progress) -> Contents:
    shp, shx, dbf, _, cpg = (folder / f"layer{suffix}" for suffix in _PARTS)
    _check_start(shp, struct.pack(">i", 9994), "a shapefile")
    for part in (shp, shx, dbf):
        if not part.exists():
            raise SourceError(
                f"its {part.suffix} file is missing", "Keep the parts of a shapefile together."
            )
        # GDAL would read what is there, and say nothing.
        start = _start(part).ljust(32, b"\xff")
        rows, header, row = struct.unpack_from("<IHH", start, 4)
        size = header + rows * row if part == dbf else 2 * int.from_bytes(start[24:28])
        if part.stat().st_size < size:
            raise SourceError(f"its {part.suffix} file is cut short", _GET_AGAIN)
    try:
        return _read(str(shp), folder, progress, encoding=options.encoding)
    except _NotUtf8Error:
        if options.encoding or cpg.exists():
            raise
    contents = _read(str(shp), folder, progress, encoding="cp1252")
    contents.notes.append(READ_AS_WINDOWS)
    return contents


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def _check_start(path: Path, start: bytes, kind: str) -> None:
    if not _start(path).startswith(start):
        raise SourceError(f"it is not {kind}", _GET_AGAIN)


def _scan_geojson(path: Path, progress: Progress) -> tuple[int, bool]:
    """Return how many geometries there seem to be, and whether anything is called id.

    Refuse a `crs` that GDAL would download.
    """
    counts, text, has_ids = [0] * len(_GEOMETRY_MEMBERS), b"", False
    with progress.step("read"), path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            progress.repeat()
            seen = text[-_CHUNK // 16 :]  # as a member may span two chunks
            text = seen + chunk
            if b"\\u00" in text:  # JSON may spell any letter by its number
                text = re.sub(rb"\\u00([4-7][0-9A-Fa-f])", lambda m: bytes([int(m[1], 16)]), text)
            if any(re.search(rb'(?i)"(href|url)"', crs) for crs in _CRS_MEMBER.findall(text)):
                raise SourceError(
                    "its crs is a link, and only the file itself is read",
                    "Remove that member, and give the srid.",
                )
            for n, member in enumerate(_GEOMETRY_MEMBERS):
                counts[n] += len(member.findall(text)) - len(member.findall(seen))
            has_ids = has_ids or b'"id"' in text
    return min(counts), has_ids


def _choose_layer(names: Sequence[str], wanted: str | None) -> str:
    def spellings(name: str) -> tuple[str, str]:
        return name.lower(), name.lower().rpartition("/")[2]

    found = [name for name in names if wanted is None or wanted.lower() in spellings(name)]
    found = [name for name in found if name == wanted] or found
    if len(found) == 1:
        return found[0]
    if not names:
        raise SourceError("it has no layer of features", "Choose another file.")
    problem = "several layers" if found else f"no layer {wanted}"
    raise ParameterError(f"it has {problem}", f"Give one of these as layer: {', '.join(names)}.")


class _NotUtf8Error(SourceError):
    def __init__(self) -> None:
        super().__init__(
            "its text is not in the encoding that it should have",
            "Save it as UTF-8. For a shapefile, give the encoding, such as cp1251.",
        )


@contextmanager
def _reporting(folder: Path) -> Iterator[list[warnings.WarningMessage]]:
    """Turn GDAL's errors into ours, and collect its warnings."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            warnings.simplefilter("ignore", UserWarning)  # pyogrio's, which are for other readers
            yield caught
    except UnicodeDecodeError:
        raise _NotUtf8Error from None
    except (DataSourceError, DataLayerError, pa.ArrowException, OSError) as error:
        reason = re.sub(rf"'?(GeoJSON:)?{re.escape(str(folder))}[\w/.]*'?", "it", str(error))
        raise SourceError(f"GDAL says: {reason.split(';')[0]}", _GET_AGAIN) from None


def _read(
    source: str, folder: Path, progress: Progress, written: FeatureIds | None = None, **how: Any
) -> Contents:
    """Read one layer. The ids that were `written` take the place of GDAL's numbers."""
    is_geojson = source.startswith("GeoJSON:")
    how |= {"return_fids": True, "datetime_as_string": True, "batch_size": _FEATURES_IN_A_BATCH}
    with (
        progress.step("read"),
        _reporting(folder) as caught,
        pyogrio.open_arrow(source, use_pyarrow=True, **how) as (meta, reader),
    ):
        if meta["geometry_type"] is None:
            raise SourceError(f"layer {how.get('layer')} has no geometry", "Choose another layer.")
        # Counting the features of GeoJSON would mean parsing it once more.
        total = 0 if is_geojson else pyogrio.read_info(source, how.get("layer"))["features"]
        # GDAL puts the numbers first, and the geometry last.
        types = [getattr(field.type, "storage_type", field.type) for field in reader.schema]
        batches = _batches(reader, total, progress)
        if written:
            types[0], batches = pa.string(), _with_ids(batches, written)
        spool = Spool(folder, "feature", types, batches, progress.repeat)
    said = dict.fromkeys(str(warning.message) for warning in caught)
    notes = [f"GDAL says: {text}" for text in said if "Altering it to be unique" not in text][:5]
    with progress.step("check"):
        headers = reader.schema.names[1:-1]
        own = "fid" if is_geojson else meta["fid_column"]
        *names, fid_name = column_names([*headers, own or "fid"])
        columns = [Column(spool, n + 1, headers[n], name) for n, name in enumerate(names)]
        for column, ogr_type, subtype in zip(
            columns, meta["ogr_types"], meta["ogr_subtypes"], strict=True
        ):
            _choose_type(column, ogr_type, subtype, is_geojson)
        ids = Column(spool, 0, fid_name, fid_name)
        has_ids = "layer" in how and own not in headers
        if written:
            has_ids = not written.repeat_property
            if not written.has_property:  # then GDAL has made that column from the ids
                columns = [column for column in columns if column.header != "id"]
            _choose_type(ids, "", "", is_geojson)
            if ids.fits(forms.WHOLE):
                ids.take(forms.WHOLE)
        geometries = WellKnownBinary(spool, Column(spool, len(types) - 1, "", ""))
        contents = Contents(spool, columns, geometries, notes, meta["crs"])
        if has_ids:
            contents.columns, contents.feature_ids = [ids, *columns], ids
            first = 0 if is_geojson else 1
            if own.lower() in _ROW_NUMBERS and ids.type == "bigint" and _counts(ids, first):
                contents.first_position = first
    return contents


def _with_ids(batches: Iterator[list[pa.Array]], written: FeatureIds) -> Iterator[list[pa.Array]]:
    with closing(written.read()) as ids:
        for lines, _, *rest in batches:
            own = islice(chain(ids, repeat(None)), len(lines))
            yield [lines, pa.array([*own], pa.string()), *rest]


def _batches(
    reader: pa.RecordBatchReader, total: int, progress: Progress
) -> Iterator[list[pa.Array]]:
    done = 0
    try:
        for batch in reader:
            arrays = [getattr(array, "storage", array) for array in batch.columns]
            for array in arrays:
                array.validate(full=True)  # GDAL passes on whatever bytes the file has
            arrays.insert(0, pa.array(np.arange(done, done + len(batch)) + 1))
            step = max(len(batch) // (1 + batch.nbytes // (4 * _CHUNK)), 1)  # shapes may be large
            for start in range(0, len(batch), step):
                yield [array[start : start + step] for array in arrays]
            done += len(batch)
            if total >= done > 0:
                progress.advance(done, total)
            else:
                progress.repeat()
    except pa.ArrowInvalid:
        raise _NotUtf8Error from None
    except OSError as error:
        raise DataLayerError(error) from None


def _choose_type(column: Column, ogr_type: str, subtype: str, is_geojson: bool) -> None:
    may_be_times = ogr_type == "OFTDateTime" or (is_geojson and ogr_type == "OFTString")
    if column.name == "id" and ogr_type == "OFTReal":  # as shapefiles often have it
        if not column.is_empty and all(map(are_bigints, column.batches())):
            column.type = "bigint"
    elif subtype == "OFSTJSON":
        column.choose_form([(forms.JSON,)])
        column.note = None
    elif may_be_times:
        column.choose_form(forms.ISO_TIMES)
    if column.type == "text" and (cell := column.find(lambda c: pc.match_substring(c, "\0"))):
        raise SourceError(f"{cell} in {column.name}", "PostgreSQL cannot store NUL. Remove it.")


def _counts(column: Column, start: int) -> bool:
    """Return whether a column counts up from a number, one by one."""
    for cells in column.batches():
        expected = pa.array(np.arange(start, start := start + len(cells)))
        if not column.values(cells).cast(pa.int64()).equals(expected):
            return False
    return True
