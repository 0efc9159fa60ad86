"""Every kind of `db` and `source`, and what a `Run` offers."""

from contextlib import contextmanager

import geopandas
import psycopg
import pytest
import sqlalchemy as sa
from geoalchemy2 import Geometry, WKTElement
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy import orm

import pgdense

EXPECTED = [2, 2, 1, 1, 1]


class Base(orm.DeclarativeBase):
    pass


class Place(Base):
    __tablename__ = "t"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    geom = orm.mapped_column(Geometry("POINT", 32633))
    name = orm.mapped_column(sa.Text)


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12], name=("text", ["a", "it's 5% \\", "b", "b", "b"]))
    return db


@pytest.fixture
def engine(db):
    engine = sa.create_engine(sa.URL.create("postgresql+psycopg", query=conninfo_to_dict(db.url)))
    yield engine
    engine.dispose()


@contextmanager
def handle(kind, db, engine):
    """A `db` with no transaction open, and a function that runs SQL on it."""
    if kind == "psycopg":
        with psycopg.connect(db.url, row_factory=dict_row) as connection:
            yield connection, connection.execute
    else:
        with engine.connect() if kind == "connection" else orm.Session(engine) as connection:
            yield connection, lambda statement: connection.execute(sa.text(statement))


def cluster(db, source="t", **arguments):
    return pgdense.dbscan(db, source, output="r", eps=2, min_points=2, replace=True, **arguments)


def test_urls_and_engines(db, engine):
    for target in (engine, engine.url, db.url):
        cluster(target)
        assert db.labels() == EXPECTED
        pgdense.drop(target, "r")


@pytest.mark.parametrize("kind", ["psycopg", "connection", "session"])
def test_an_idle_connection_is_committed(db, engine, kind):
    with handle(kind, db, engine) as (connection, _):
        cluster(connection)
        assert db.labels() == EXPECTED


@pytest.mark.parametrize("kind", ["psycopg", "connection", "session"])
def test_an_open_transaction_is_joined_and_left_as_it_was(db, engine, kind):
    with handle(kind, db, engine) as (connection, execute):
        execute("DELETE FROM t WHERE id = 5")
        execute("SET LOCAL DateStyle = 'German'")
        with pytest.raises(pgdense.DatabaseError, match="division by zero"):
            cluster(connection, filter="1 / (id - 2) > 0")
        assert cluster(connection).counts["rows"] == 4
        assert "German" in str(execute("SELECT current_setting('DateStyle')").fetchall())
        assert db.tables() == ["t"]
        connection.rollback()
    assert db.tables() == ["t"]


def test_a_transaction_that_has_sent_nothing_yet_is_joined_too(db, engine):
    with engine.connect() as connection:
        connection.begin()
        cluster(connection)
    assert db.tables() == ["t"]


def test_a_sessions_pending_objects_take_part(db, engine):
    with orm.Session(engine) as session:
        session.add(Place(id=6, geom="SRID=32633;POINT(13 0)"))
        assert cluster(session, Place).counts["core"] == 6


def test_sources(db):
    db.run("CREATE VIEW v AS SELECT * FROM t; CREATE MATERIALIZED VIEW m AS SELECT * FROM t")
    db.run('CREATE TABLE "two words" AS SELECT id AS "ID", geom AS "The Geom" FROM t')
    for source in (" T ", f"{db.schema}.t", "v", "m", Place, Place.__table__, sa.select(Place)):
        cluster(db.url, source)
        assert db.labels() == EXPECTED
    assert cluster(db.url, "two words", geometry="the geom").counts["clusters"] == 2


def test_a_select_with_values_in_it(db):
    chosen = sa.select(Place.id.label("n"), Place.geom).where(Place.name.in_(["a", "it's 5% \\"]))
    run = cluster(db.url, chosen)
    assert db.rows("SELECT n, cluster_id FROM r ORDER BY n") == [(1, 1), (2, 1)]
    assert db.tables() == ["r", "r_clusters", "r_run", "t"]
    assert run.to_geopandas("labels").geometry.x.tolist() == [0, 1]


def test_a_select_with_a_geometry_in_it(db):
    box = WKTElement("POLYGON((9 -1, 13 -1, 13 1, 9 1, 9 -1))", 32633)
    for condition in (Place.geom.intersects(box), Place.geom.ST_Within(f"SRID=32633;{box.data}")):
        cluster(db.url, sa.select(Place).where(condition))
        assert db.rows("SELECT id, cluster_id FROM r ORDER BY id") == [(3, 1), (4, 1), (5, 1)]


@pytest.fixture
def tenant(db):
    """Another schema, whose table t has only two of the rows."""
    schema = f"{db.schema}_tenant"
    db.run(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.t AS SELECT * FROM t WHERE id < 3")
    yield schema
    db.run(f"DROP SCHEMA {schema} CASCADE")


@pytest.mark.parametrize("source", [Place, Place.__table__, sa.select(Place), "t"], ids=type)
def test_a_schema_translation_is_followed(db, engine, tenant, source):
    translated = engine.execution_options(schema_translate_map={None: tenant})
    assert cluster(translated, source).counts["rows"] == 2
    with orm.Session(translated) as session, session.begin():
        assert pgdense.refresh(session, "r").counts["rows"] == 2
        assert session.scalar(sa.text("SELECT current_schema()")) == db.schema
    assert db.labels(f"{tenant}.r") == [1, 1]
    assert db.tables() == ["t"]


@pytest.mark.parametrize("how", ["connect_args", "event"])
def test_a_psycopg2_engines_settings_are_followed(db, tenant, how):
    url = sa.URL.create("postgresql+psycopg2", query=conninfo_to_dict(db.url))
    options = {"application_name": "mine"}
    if how == "connect_args":
        options["options"] = f"-c search_path={tenant},public"
    engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)
    if how == "event":
        path = f"SET search_path = {tenant}, public; COMMIT"
        sa.event.listen(engine, "connect", lambda driver, _: driver.cursor().execute(path))
    run = cluster(engine, filter="current_setting('application_name') = 'mine'")
    assert (run.output, run.counts["rows"]) == (f"{tenant}.r", 2)


def test_a_run_gives_sqlalchemy_tables(db, engine):
    run = cluster(engine)
    clusters = run.clusters
    assert (clusters.c.outline.type.geometry_type, clusters.c.outline.type.srid) == (
        "MULTIPOLYGON",
        32633,
    )
    query = (
        sa.select(Place.id, clusters.c.centre.ST_X())
        .join(run.labels, run.labels.c.id == Place.id)
        .join(clusters, clusters.c.cluster_id == run.labels.c.cluster_id)
        .where(Place.name == "a")
    )
    with engine.connect() as connection:
        assert connection.execute(query).all() == [(1, 0.5)]
        assert connection.scalar(sa.select(run.record.c.parameters))["eps"] == "2"
    assert repr(run).startswith(f"<Run {db.schema}.r: 2 clusters in 5 rows (5 core,")


def test_a_run_gives_geopandas_frames(db):
    run = cluster(db.url, min_cluster_size=3)
    clusters, labels = run.to_geopandas(), run.to_geopandas("labels")
    assert clusters.crs.to_epsg() == labels.crs.to_epsg() == 32633
    assert clusters["size"].tolist() == [3]
    assert labels.within(clusters.geometry[0]).tolist() == labels["cluster_id"].notna().tolist()
    assert cluster(db.url, outline="none").to_geopandas().geometry.x.tolist() == [11, 0.5]
    assert cluster(db.url, min_cluster_size=9).to_geopandas().empty


@pytest.mark.parametrize("part", ["clusters", "labels"])
def test_those_frames_can_be_saved(db, tmp_path, part):
    frame = cluster(db.url).to_geopandas(part)
    frame.to_file(tmp_path / "r.gpkg")
    saved = geopandas.read_file(tmp_path / "r.gpkg")
    assert saved["cluster_id"].tolist() == frame["cluster_id"].tolist()
    assert saved.geometry.geom_equals(frame.geometry).all()
