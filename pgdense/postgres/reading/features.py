"""Read the columns that are named as `features`, as one vector for each row."""

from collections.abc import Sequence

from pgdense.errors import SourceError
from pgdense.postgres.catalog import NUMBERS, Column


def check_features(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.base.removeprefix("_") not in NUMBERS:
            raise SourceError(
                f"feature column {column.name} is {column.type}, not a number or an array of them",
                "Name numeric columns, or cluster a view that casts this one.",
            )


def select_features(columns: Sequence[Column]) -> list[str]:
    """Return the items of a select list that carry a row's features."""
    if not columns:
        return []
    # Concatenation would pass over a NULL array, and shift the values after it.
    arrays = (c.sql if c.is_array else f"ARRAY[{c.sql}]" for c in columns)
    vector = " || ".join(f"{array}::float8[]" for array in arrays)
    present = f"num_nulls({', '.join(column.sql for column in columns)}) = 0"
    return [f"CASE WHEN {present} THEN {vector} END AS features"]
