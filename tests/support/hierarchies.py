"""These helpers make and read results that store a hierarchy."""

import pgdense


def call(db, algorithm, output="r", source="t", **arguments):
    return getattr(pgdense, algorithm)(db.url, source, output=output, replace=True, **arguments)


def everything(db, result):
    return db.contents(result), db.column(f"SELECT t::text FROM {result}_tree t ORDER BY node")
