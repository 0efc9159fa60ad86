"""A real dbt project runs the models of the manual."""

import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.commands import worker_thread

PAGE = Path(__file__).parents[1] / "docs/dbt.md"
MODELS = re.findall(r"^```jinja\n(-- (\S+)\n.*?)^```", PAGE.read_text(), re.M | re.S)


def make_project(folder, db, schema):
    info = db.connection.info
    target = {"type": "postgres", "schema": schema, "threads": 1}
    target |= {name: getattr(info, name) for name in ("host", "port", "user", "dbname")}
    target["password"] = conninfo_to_dict(db.url).get("password", "")
    flags = {"send_anonymous_usage_stats": False, "version_check": False}
    source = {"name": "raw", "schema": db.schema, "tables": [{"name": "crashes"}]}
    files = {
        "dbt_project.yml": {"name": "roads", "profile": "roads", "flags": flags},
        "profiles.yml": {"roads": {"target": "test", "outputs": {"test": target}}},
        "models/sources.yml": {"version": 2, "sources": [source]},
    }
    (folder / "models").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    for text, name in MODELS:
        (folder / name).write_text(text)


def dbt_run(folder, *arguments):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DBT_")}
    done = subprocess.run(
        [Path(sys.executable).with_name("dbt"), "run", "--profiles-dir", folder, *arguments],
        cwd=folder,
        env=inherited | {"DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def add_crashes(db, first_key, x, count):
    db.run(
        "INSERT INTO crashes SELECT %s + n, 1, ST_Point(%s + n, 0, 32633)"
        " FROM generate_series(1, %s) AS n",
        [first_key, x, count],
    )


@pytest.mark.parametrize("way", ["in_server", "managed"])
def test_the_output_is_in_the_models_schema_and_its_ids_survive(request, server_url, way, tmp_path):
    db, has_functions = request.getfixturevalue(way), way == "in_server"
    marts = f'"Marts {db.schema}"'
    make_project(tmp_path, db, marts.strip('"'))
    selection = () if has_functions else ("--select", "+worst_hotspots")
    db.run("CREATE TABLE crashes (id int, victims int, geom geometry(Point, 32633))")
    add_crashes(db, 0, 0, 6)
    add_crashes(db, 10, 5000, 5)
    oid = f"SELECT '{marts}.crashes'::regclass::oid"
    try:
        with nullcontext() if has_functions else worker_thread(db.url):
            dbt_run(tmp_path, *selection)
            first_model = db.value(oid)
            db.run(f"ALTER TABLE {marts}.hotspots_clusters ADD name text")
            db.run(f"UPDATE {marts}.hotspots_clusters SET name = 'at ' || ST_XMin(centre)::int")
            db.run("DELETE FROM crashes WHERE id > 10")
            add_crashes(db, 20, 5000, 7)
            add_crashes(db, 30, 9000, 8)
            dbt_run(tmp_path, *selection)
        assert db.value(oid) != first_model
        assert db.rows(
            f"SELECT cluster_id, w.victims, name FROM {marts}.worst_hotspots AS w"
            f" JOIN {marts}.hotspots_clusters USING (cluster_id) ORDER BY 1"
        ) == [(1, 6, "at 4"), (2, 7, "at 5003"), (3, 8, None)]
        if has_functions:
            counts = f"SELECT cluster_id, count(*) FROM {marts}.crash_labels GROUP BY 1 ORDER BY 1"
            sizes = f"SELECT cluster_id, size FROM {marts}.crash_clusters ORDER BY 1"
            assert db.rows(counts) == db.rows(sizes) == [(1, 8), (2, 7), (3, 6)]
    finally:
        db.run(f"DROP SCHEMA IF EXISTS {marts} CASCADE")
