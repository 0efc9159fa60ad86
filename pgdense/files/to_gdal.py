"""Write layers to a GeoPackage, or one as GeoJSON."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from pgdense.errors import OutputError
from pgdense.files.to_arrow import to_arrow, to_shapes, to_wkt
from pgdense.spec.layers import Columns, Layer, unused_name

_LON_LAT = "OGC:CRS84"
# RFC 7946 has WGS 84, rings that turn anticlockwise, and a cut at the antimeridian.
_GEOJSON = {"RFC7946": "YES", "COORDINATE_PRECISION": "15", "AUTODETECT_JSON_STRINGS": "NO"}


def write_geopackage(path: Path, layer: Layer) -> None:
    """Add a layer to the file."""
    names: dict[str, str] = {}
    for name in layer.fields:  # SQLite would take two that differ in case for one
        others = [*names.values(), *(each for each in layer.fields if each.lower() != name.lower())]
        names[name] = unused_name(name, others)

    def convert(batch: Columns) -> dict[str, Any]:
        return {names[name]: _array(layer, name, batch, to_shapes) for name in names}

    options = {"FID": unused_name("fid", names.values())}
    if layer.geometry:
        options["GEOMETRY_NAME"] = names[layer.geometry]
    _write(
        path,
        layer,
        convert,
        driver="GPKG",
        layer_options=options,
        geometry_name=options.get("GEOMETRY_NAME"),
        crs=layer.geometry and _wkt(layer.fields[layer.geometry].crs),
    )


def write_geojson(path: Path, layer: Layer) -> None:
    crs = layer.fields[layer.geometry].crs if layer.geometry else None

    def convert(batch: Columns) -> dict[str, Any]:
        if layer.geometry and not crs and batch[layer.geometry].count():
            raise OutputError(
                "GeoJSON is in WGS 84, and this result has no reference system to convert from",
                "Write a .gpkg or a .csv file, or give the source an SRID.",
            )
        arrays = {}
        for name, field in layer.fields.items():
            array = _array(layer, name, batch, partial(_in_degrees, field.crs))
            is_float = pa.types.is_floating(array.type)  # JSON has no NaN and no infinity
            arrays[name] = pc.if_else(pc.is_finite(array), array, None) if is_float else array
        return arrays

    _write(
        path,
        layer,
        convert,
        driver="GeoJSON",
        layer_options=_GEOJSON,
        geometry_name=layer.geometry,
        crs=_wkt(crs) or _LON_LAT,
    )


def _array(layer: Layer, name: str, batch: Columns, shapes: Callable[[Any], Any]) -> Any:
    """A file has room for one geometry, so any other goes in as text."""
    field = layer.fields[name]
    if field.value == "geometry" and name != layer.geometry:
        return to_wkt(shapes(batch[name]))
    return to_arrow(batch[name], field)


def _in_degrees(crs: pyproj.CRS | None, column: Any) -> Any:
    shapes = to_shapes(column)
    if not crs:
        return shapes
    move = pyproj.Transformer.from_crs(crs, _LON_LAT, always_xy=True).transform
    return shapely.transform(shapes, move, include_z=None, interleaved=False)


def _wkt(crs: pyproj.CRS | None) -> str | None:
    return crs.to_wkt() if crs else None


def _write(
    path: Path, layer: Layer, convert: Callable[[Columns], dict[str, Any]], **options: Any
) -> None:
    failures: list[BaseException] = []

    def batches() -> Iterator[Any]:
        yield first
        try:
            for batch in layer.batches:
                yield pa.record_batch(convert(batch))
        except GeneratorExit:
            raise
        except BaseException as error:  # Arrow would pass on only its text
            failures.append(error)

    shape = layer.fields[layer.geometry].shape if layer.geometry else None
    try:
        first = pa.record_batch(convert(next(layer.batches)))
        stream = pa.RecordBatchReader.from_batches(first.schema, batches())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_arrow(stream, path, layer=layer.name, geometry_type=shape, **options)
    except (DataLayerError, DataSourceError, pyproj.exceptions.ProjError) as error:
        raise OutputError(
            f"cannot write the {layer.name} as {options['driver']}: {error}",
            "Check that the disk has room, or try another format.",
        ) from None
    if failures:
        raise failures[0]
