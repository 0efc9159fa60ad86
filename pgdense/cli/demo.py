"""The demo clusters real places. data/README.md says where they come from."""

import gzip
from importlib import resources
from typing import Any

from pgdense.postgres.connect import open_session

TABLE, OUTPUT = "demo_places", "demo_regions"
REPORT = "pgdense-demo.html"
ARGUMENTS = {"source": TABLE, "output": OUTPUT, "eps": "25 km", "min_points": 8, "replace": True}


def load_places(db: str) -> None:
    with open_session(db) as session, session.transaction():
        if session.value("SELECT to_regclass($1) IS NOT NULL", TABLE):
            return
        session.query(
            f"CREATE TABLE {TABLE} (id integer PRIMARY KEY, name text, country text,"
            " population integer, geom geometry(Point, 4326))"
        )
        places = gzip.decompress((resources.files("pgdense") / "data/places.csv.gz").read_bytes())
        with session.connection.cursor().copy(
            f"COPY {TABLE} FROM STDIN (FORMAT csv, HEADER)"
        ) as copy:
            copy.write(places)
        session.script([f"CREATE INDEX ON {TABLE} USING gist (geom)", f"ANALYZE {TABLE}"])


def largest_clusters(db: str) -> list[dict[str, Any]]:
    with open_session(db) as session:
        return session.records(
            f"""
            SELECT cluster_id AS cluster, size AS places, sum(population) AS people,
                   round(area_m2 / 1e6)::int AS "km²",
                   (array_agg(name || ', ' || country ORDER BY population DESC))[1] AS around
            FROM {OUTPUT}_clusters JOIN {OUTPUT} USING (cluster_id) JOIN {TABLE} USING (id)
            WHERE cluster_id <= 10 GROUP BY cluster_id ORDER BY cluster_id
            """
        )
