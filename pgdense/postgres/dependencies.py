"""Ask PostgreSQL what a statement reads, by making a view of it."""

from collections.abc import Sequence
from typing import NamedTuple

from pgdense.postgres.catalog import Relation
from pgdense.postgres.session import SCRATCH_PREFIX, Scratch, Session, ignoring, text_array

_DEPENDENCIES = f"""
WITH RECURSIVE mentions AS NOT MATERIALIZED (
    SELECT ev_class AS view, refclassid AS catalog, refobjid AS oid
    FROM pg_class v JOIN pg_rewrite r ON ev_class = v.oid AND relkind = 'v'
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
), beneath(named, oid) AS (
    -- A view of ours stands for a statement, so what it mentions counts as named.
    SELECT CASE WHEN NOT starts_with(relname, '{SCRATCH_PREFIX}') THEN oid END, oid
    FROM pg_class WHERE oid = ANY ($1::regclass[])
    UNION
    SELECT coalesce(named, CASE WHEN NOT starts_with(relname, '{SCRATCH_PREFIX}') THEN c.oid END),
           c.oid
    FROM beneath CROSS JOIN LATERAL (
        SELECT oid FROM mentions WHERE view = beneath.oid AND catalog = 'pg_class'::regclass
        UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = beneath.oid
    ) AS below JOIN pg_class c ON c.oid = below.oid
), views AS (
    SELECT named, c.oid, ev_action::text AS tree
    FROM beneath JOIN pg_class c USING (oid) JOIN pg_rewrite ON ev_class = c.oid WHERE relkind = 'v'
), calls AS (
    SELECT named, p.oid, NOT (
        -- Anyone can declare a function immutable, and still read a table in it.
        provolatile = 'i' AND (p.oid < 16384 OR EXISTS (
            SELECT FROM pg_depend
            WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))
        OR p.oid < 16384 AND NOT starts_with(proname, 'pg_') AND (
            proname = ANY ($2::name[]) OR EXISTS (
                SELECT FROM pg_type WHERE typcategory IN ('D', 'T')
                AND oid = ANY (prorettype || proargtypes::oid[])))
    ) AS is_opaque
    FROM views CROSS JOIN LATERAL (
        -- Built-in functions leave no trace in pg_depend, so read the parse tree too.
        SELECT id[1]::oid AS oid FROM regexp_matches(tree, 'funcid ([0-9]+)', 'g') AS id
        UNION SELECT oid FROM mentions WHERE view = views.oid AND catalog = 'pg_proc'::regclass
        UNION SELECT oprcode FROM mentions JOIN pg_operator USING (oid)
              WHERE view = views.oid AND catalog = 'pg_operator'::regclass
    ) AS called JOIN pg_proc p ON p.oid = called.oid
), findings(oid, is_function, is_personal, is_guarded, is_opaque) AS (
    SELECT named, false, coalesce(reloptions::text ~ 'security_', false),
           relrowsecurity OR relkind = 'f', false
    FROM beneath JOIN pg_class USING (oid) WHERE named IS NOT NULL
    UNION ALL
    SELECT named, false, true, false, false FROM views
    -- Those below 9 are the likes of CURRENT_DATE, and the rest those of CURRENT_USER.
    WHERE named IS NOT NULL AND tree ~ 'SQLVALUEFUNCTION :op (9|1[0-9])'
    UNION ALL
    SELECT coalesce(named, oid), named IS NULL, true, false, true FROM calls WHERE is_opaque
)
SELECT oid::int8, is_function, bool_or(is_personal OR is_guarded) AS is_personal,
       bool_or(is_guarded) OR bool_or(is_opaque) AND EXISTS (
           SELECT FROM pg_class c WHERE relrowsecurity
           AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polname ~ '^pgdense_')
           AND relnamespace IS DISTINCT FROM to_regnamespace('pgdense')) AS is_guarded
FROM findings GROUP BY oid, is_function
"""

# These are not immutable, and yet read no table. Nor do the functions of dates and times.
_HARMLESS = (
    "{random,concat,concat_ws,format,anytextcat,textanycat,array_to_string,to_char,to_number,"
    "to_json,to_jsonb,to_tsvector,to_tsquery,plainto_tsquery}"
)


class Dependency(NamedTuple):
    """A dependency is a relation that a statement names, or a function that may read any."""

    oid: int
    is_function: bool = False
    is_personal: bool = False  # whether the right to SELECT may not show another role the same
    is_guarded: bool = False  # whether even pg_read_all_data may not see all that it reads


UNKNOWN = Dependency(0, is_function=True, is_personal=True, is_guarded=True)


def find_dependencies(
    session: Session, schema: str, readings: Sequence[Relation | str]
) -> set[Dependency]:
    """Return what some relations and queries read. Scratch views go in `schema`."""
    plain = [each for each in readings if isinstance(each, Relation) and each.is_plain]
    found = {Dependency(each.oid) for each in plain}
    others = [each for each in readings if each not in plain]
    if not others:
        return found
    scratch = Scratch(session, schema)
    with ignoring("42"), session.transaction():
        names = [scratch.view(each) if isinstance(each, str) else each.sql for each in others]
        rows = session.ask(_DEPENDENCIES, text_array(names), _HARMLESS)
        scratch.drop_all()
        return found | {Dependency(*row) for row in rows()}
    return found | {UNKNOWN}  # it reads a temporary table, or one that is gone
