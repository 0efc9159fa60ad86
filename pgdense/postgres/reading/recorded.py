"""Say, from a run's record, where its rows were."""

import re
from collections.abc import Mapping
from typing import Any

from pgdense.errors import DamagedResultError
from pgdense.postgres.catalog import Relation, as_source
from pgdense.postgres.reading.choices import make_point
from pgdense.postgres.session import identifier

_NAME = r'(?:\w+|"(?:[^"]|"")+")'


def is_query(recorded_source: str) -> bool:
    return not re.fullmatch(rf"{_NAME}(\.{_NAME})?", recorded_source)


def as_table(recorded_source: str) -> str:
    """Return a recorded source in a form that can follow FROM."""
    if not is_query(recorded_source):
        return recorded_source
    return as_source(f"SELECT * FROM {as_source(recorded_source)}")


def kept_columns(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Map each column of the source that the labels have a copy of to its name there."""
    return parameters.get("kept_columns", {})


def aggregate_columns(parameters: Mapping[str, Any]) -> list[str]:
    return parameters.get("aggregate_columns", [])


def source_rows(record: Mapping[str, Any], postgis: str) -> str:
    """Return a query for each row's key_N and place, for a source with a key and a geometry."""
    parameters = record["parameters"]
    keys = ", ".join(f"{identifier(key)} AS key_{i}" for i, key in enumerate(parameters["key"]))
    place = f"{identifier(parameters['geometry'])}::{postgis}.geometry"
    if parameters.get("x"):
        # By way of text, a real has the value that the run gave it.
        xy = (f"{identifier(parameters[axis])}::text::float8" for axis in "xy")
        place = make_point(postgis, xy, parameters["srid"])
    rows = f"{as_table(record['source'])} WHERE ({parameters['filter'] or 'true'}\n)"
    return f"SELECT {keys}, {place} AS place FROM {rows}"


def copied_rows(labels: Relation, parameters: Mapping[str, Any]) -> tuple[str, str]:
    """Return a query for the labels' copy of the source's columns, and the name of its key."""
    if not labels.primary_key:
        raise DamagedResultError(labels.label)
    key, present = "pgdense_key", {column.name for column in labels.columns}
    columns = [f"{labels.primary_key[0].sql} AS {key}"]
    columns += [
        f"{identifier(copy)} AS {identifier(name)}"
        for name, copy in kept_columns(parameters).items()
        if copy in present
    ]
    return f"SELECT {', '.join(columns)} FROM {labels.only}", key
