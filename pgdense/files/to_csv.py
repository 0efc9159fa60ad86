"""Write a layer as a CSV file that a spreadsheet opens safely."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import shapely

from pgdense.files import FORMULA
from pgdense.files.to_arrow import mapped, to_arrow, to_shapes, to_wkt
from pgdense.spec.layers import Columns, Layer, unused_name
from pgdense.spec.parameters import LATITUDES, LONGITUDES


def write_csv(path: Path, layer: Layer) -> None:
    axes = _coordinate_names(layer)
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # without which Excel reads a legacy encoding
        for number, batch in enumerate(layer.batches):
            names, arrays = zip(*_cells(layer, batch, axes), strict=True)
            table = pa.table(list(arrays), names=_as_text(pa.array(names)).to_pylist())
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not number))


def _coordinate_names(layer: Layer) -> dict[str, list[str]]:
    """Name the columns that take the place of each column of points."""
    axes, taken = {}, list(layer.fields)
    for name, field in layer.fields.items():
        if field.shape in ("Point", "Point Z"):
            names = [f"{name}_{axis}" for axis in ("xyz" if field.shape == "Point Z" else "xy")]
            is_shown = name in (layer.geometry, "centre")
            is_free = not {*LONGITUDES, *LATITUDES} & {each.lower() for each in taken}
            if (
                is_shown
                and is_free
                and field.crs
                and field.crs.equals("OGC:CRS84", ignore_axis_order=True)
            ):
                names[:2] = LONGITUDES[0], LATITUDES[0]
            axes[name] = [unused_name(each, taken) for each in names]
            taken += axes[name]
    return axes


def _cells(layer: Layer, batch: Columns, axes: dict[str, list[str]]) -> Iterator[tuple[str, Any]]:
    for name, field in layer.fields.items():
        column = batch[name]
        if name in axes:
            shapes = to_shapes(column)
            coordinates = np.full((len(shapes), 3), np.nan)
            found, rows = shapely.get_coordinates(shapes, include_z=True, return_index=True)
            coordinates[rows] = found
            for axis, values in zip(axes[name], coordinates.T, strict=False):
                yield axis, pa.array(values, from_pandas=True)
        elif field.value == "geometry":
            yield name, to_wkt(to_shapes(column))
        elif field.value == "decimal":
            yield name, mapped(column, pa.string(), "{:f}".format)
        else:
            array = to_arrow(column, field)
            yield name, _as_text(array) if array.type == pa.string() else array


def _as_text(array: Any) -> Any:
    return pc.replace_substring_regex(array, f"^({FORMULA})", r"'\1", max_replacements=1)
