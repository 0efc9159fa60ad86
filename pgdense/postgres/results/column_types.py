"""Compare the type of a stored column with the one that a run needs."""

import re

from pgdense.postgres.catalog import Column
from pgdense.postgres.results.layout import Field

_FAMILIES = {"smallint": "bigint", "integer": "bigint", "character varying": "text"}


def fits(column: Column, field: Field) -> bool:
    types = {_plain(column.type), column.base_type}
    return _plain(field.type) in types and field.collation in (None, column.collation)


def holds_same_keys(column: Column, key_type: str) -> bool:
    """Tell whether the types differ at most in their size, so that equal keys are equal in both."""
    return _family(key_type) in (_family(column.type), _family(column.base_type))


def _family(type_name: str) -> str:
    unsized = re.sub(r"\(.*?\)", "", type_name)
    return _FAMILIES.get(unsized, unsized)


def _plain(type_name: str) -> str:
    """Return a type as the catalog writes it, whatever the search path."""
    return (
        type_name.rpartition(".")[2].replace(",0)", ")") if "geometry(" in type_name else type_name
    )
