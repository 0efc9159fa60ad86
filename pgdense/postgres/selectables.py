"""Turn SQLAlchemy objects into sources."""

from collections.abc import Mapping
from typing import Any

from pgdense.errors import ParameterError
from pgdense.postgres.session import identifier


def as_arguments(source: Any, translations: Mapping[str | None, str | None]) -> dict[str, Any]:
    """Return the `source` for a Table or mapped class, or the `query` and `key` of a select()."""
    import sqlalchemy as sa
    from sqlalchemy import orm

    from pgdense.postgres.engines import plain_sql

    target = sa.inspect(source, raiseerr=False)
    if isinstance(target, orm.Mapper):
        # A subclass is only some of its table's rows, or a join of several tables.
        target = sa.select(source) if target.inherits else target.selectable
    if isinstance(target, sa.TableClause):
        schema = translations.get(target.schema, target.schema)
        return {"source": identifier(*filter(None, (schema, target.name)))}
    if not isinstance(target, sa.SelectBase):
        raise ParameterError(
            f"source cannot be a {type(source).__name__}",
            "Pass a table's name, or a SQLAlchemy Table, mapped class or select().",
        )
    # GeoAlchemy2 turns the geometries of an outermost select into bytes, but not a subquery's.
    rows = target.subquery()
    if isinstance(target, sa.Executable):
        translations = target.get_execution_options().get("schema_translate_map", translations)
    text = plain_sql(sa.select(sa.text("*")).select_from(rows), translations)
    key = [identifier(column.name) for column in rows.primary_key]
    return {"source": None, "query": text, "key": key or None}
