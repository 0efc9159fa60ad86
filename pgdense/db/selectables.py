"""Sources that are SQLAlchemy objects."""

from typing import Any, NamedTuple

from pgdense.db.session import identifier
from pgdense.errors import ParameterError


class Query(NamedTuple):
    sql: str
    key: list[str]  # the primary key, where SQLAlchemy can tell


def is_query(recorded_source: str) -> bool:
    return recorded_source.startswith(("SELECT ", "WITH "))


def describe_selectable(source: Any) -> tuple[str, Query | None]:
    """The name of a Table or mapped class; for a `select()`, its SQL as well."""
    import sqlalchemy as sa
    from sqlalchemy import orm
    from sqlalchemy.dialects.postgresql import psycopg

    target = sa.inspect(source, raiseerr=False)
    if isinstance(target, orm.Mapper):
        # A subclass is only some of its table's rows, or a join of several tables.
        target = sa.select(source) if target.inherits else target.selectable
    if isinstance(target, sa.TableClause):
        return identifier(*filter(None, (target.schema, target.name))), None
    if not isinstance(target, sa.SelectBase):
        raise ParameterError(
            f"source cannot be a {type(source).__name__}",
            "Pass a table's name, or a SQLAlchemy Table, mapped class or select().",
        )
    # GeoAlchemy2 turns the geometries of an outermost select into bytes, but not a subquery's.
    rows = target.subquery()
    dialect = psycopg.dialect(paramstyle="named")  # type: ignore[no-untyped-call]
    dialect._backslash_escapes = False  # as it learns on connecting to any current server
    try:
        statement = sa.select(sa.text("*")).select_from(rows)
        text = str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    except sa.exc.SQLAlchemyError as error:
        raise ParameterError(
            f"the select() cannot be written as plain SQL: {error}",
            "Pass that value as text with a cast, or create a view and pass its name.",
        ) from None
    return "select()", Query(text, [identifier(column.name) for column in rows.primary_key])
