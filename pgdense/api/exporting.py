"""Save a result as a file, which is for Python and the shell alone."""

import warnings
from collections.abc import Iterator
from dataclasses import replace as changed
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pgdense.compute.progress import Progress
from pgdense.files.destination import Destination
from pgdense.spec.kinds import TEXT
from pgdense.spec.layers import Columns, Layer

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database
    from pgdense.postgres.results.layers import HeldLayers, Layers


class Export(NamedTuple):
    path: Path
    rows: dict[str, int]  # of each table in the file
    left_out: list[str]  # the other tables
    notes: list[str]


def export(
    db: "Database",
    result: str,
    *,
    to: str | PathLike[str],
    table: str | None = None,
    replace: bool = False,
) -> Path:
    """Save a stored result as a GeoPackage, GeoJSON or CSV file, by the suffix of `to`.

    A GeoPackage gets a layer for each table, GeoJSON the clusters, and CSV the labels, unless
    `table` names one. An existing file is overwritten only with `replace`.
    """
    return export_and_warn(db, TEXT.check("result", result), Destination(to, table, replace))


def export_and_warn(db: "Database", result: "str | HeldLayers", destination: Destination) -> Path:
    for note in write_file(db, result, destination, Progress()).notes:
        warnings.warn(note, stacklevel=3)
    return destination.path


def write_file(
    db: "Database", result: "str | HeldLayers", destination: Destination, progress: Progress
) -> Export:
    from pgdense.api.layers import with_layers
    from pgdense.files.to_csv import write_csv
    from pgdense.files.to_gdal import write_geojson, write_geopackage

    write = {"GPKG": write_geopackage, "GeoJSON": write_geojson, "CSV": write_csv}

    def save(layers: "Layers") -> Export:
        draft.unlink(missing_ok=True)  # the reading may have had to start again
        rows = dict.fromkeys(destination.choose(layers.parts), 0)

        def counting(layer: Layer) -> Iterator[Columns]:
            for batch in layer.batches:
                yield batch
                rows[layer.name] += len(next(iter(batch.values())))
                progress.advance(rows[layer.name], max(layer.rows, rows[layer.name], 1))

        for part in rows:
            with progress.step("export", part):
                layer = layers.layer(part)
                write[destination.format](draft, changed(layer, batches=counting(layer)))
        left_out = [part for part in layers.parts if part not in rows]
        return Export(destination.path, rows, left_out, layers.notes)

    with destination.writing() as draft:
        exported = with_layers(db, result, save)
        progress.finishing(exported._asdict())
    return exported
