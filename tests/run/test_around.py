"""A result around a place is the full result, less the clusters that do not touch it."""

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import ParameterError
from pgdense.run import expansion
from tests.support.runs import call

EPS = 100
# Each has an SRID, a type, and the longitude and latitude of its middle.
MAPS = {
    "plane": (32633, "geometry", 15, 50),
    "degrees": (4326, "geometry", 180, 65),
    "geography": (4326, "geography", -180, -40),
    "mercator": (3857, "geometry", 180, 60),
    "turned": (3035, "geometry", 60, 60),
    "pole": (4326, "geography", 0, 89.99),
}
ALGORITHMS = {
    "dbscan": {"eps": "100 m", "min_points": 4},
    "gdbscan": {"eps": "100 m", "predicate": "anything", "min_weight": 3},
    "st_dbscan": {"eps": "100 m", "min_points": 3, "time_column": "at", "time_eps": 5},
    "fuzzy_core_dbscan": {"eps": "100 m", "min_points_low": 3, "min_points_high": 6},
    "fuzzy_border_dbscan": {"eps_low": "50 m", "eps_high": "100 m", "min_membership": 0.2},
    "fuzzy_dbscan": {"eps_high": "100 m", "min_points_high": 6},
}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(expansion, "_FIRST_MARGIN", 1.1)


def placed(where, shapes, srid=None):
    """Take shapes in metres about a map's middle to that map, as hexadecimal EWKB."""
    own, _, longitude, latitude = MAPS[where]
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    move = pyproj.Transformer.from_crs(local, srid or own, always_xy=True).transform
    moved = shapely.transform(shapes, lambda xy: np.column_stack(move(*xy.T.tolist())))
    return shapely.to_wkb(shapely.set_srid(moved, srid or own), hex=True, include_srid=True)


def load(db, where, seed, as_lines=False, background=0):
    """Random walks, which are long clusters that merge and part, among noise."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform(-1500, 1500, (8, 1, 2))
    steps = rng.normal(0, 30, (8, 60, 2)) + rng.normal(0, 20, (8, 1, 2))
    places = [*(starts + steps.cumsum(axis=1)).reshape(-1, 2), *rng.uniform(-2500, 2500, (900, 2))]
    places += [*rng.uniform(20_000, 60_000, (background, 2))]
    shapes = shapely.points(places)
    if as_lines:
        ends = places + rng.standard_t(2, (len(places), 2)).clip(-60, 60) * 10
        shapes = shapely.linestrings(np.stack([places, ends], axis=1))
    srid, kind, *_ = MAPS[where]
    db.run("DROP TABLE IF EXISTS t")
    db.run(
        f"CREATE TABLE t AS SELECT id, shape::{kind}({shapes[0].geom_type}, {srid}) AS geom, local,"
        " md5(id::text)::uuid u, id / 200 %% 2 g, nullif(id %% 50, 0) %% 3 w, id %% 7 AS at"
        " FROM unnest(%s::text[], %s::text[]) WITH ORDINALITY AS given(shape, local, id)",
        [placed(where, shapes).tolist(), shapely.to_wkb(shapes, hex=True).tolist()],
    )
    db.run("INSERT INTO t (id, u) VALUES (0, md5('')::uuid)")
    db.run("CREATE INDEX ON t USING gist (geom); ANALYZE t")
    db.run(
        "CREATE OR REPLACE FUNCTION anything(geometry, geometry) RETURNS boolean"
        " LANGUAGE sql IMMUTABLE AS 'SELECT true'"
    )


def read(db, result, key):
    """Return each row's label and the rest of it, and each cluster's members and summary."""
    shares = f"{result}_memberships" if f"{result}_memberships" in db.tables() else result
    members = db.rows(
        f"SELECT cluster_id, array_agg({key} ORDER BY {key}), array_agg(to_jsonb(s) - 'cluster_id'"
        f" ORDER BY {key}), (SELECT to_jsonb(c) - 'cluster_id' FROM {result}_clusters c"
        f" WHERE c.cluster_id = s.cluster_id) FROM {shares} s WHERE cluster_id > 0 GROUP BY 1"
    )
    clusters = {cluster: rest for cluster, *rest in members}
    rows = db.rows(f"SELECT {key}, cluster_id, to_jsonb(r) - 'cluster_id' FROM {result} r")
    return {k: (cluster and clusters[cluster][0], rest) for k, cluster, rest in rows}, clusters


def check(db, name, around, inside, **arguments):
    """`inside` is a condition on the rows that says the same as `around`."""
    key, arguments = arguments.get("key", "id"), ALGORITHMS[name] | arguments
    call(db, name, output="full_run", **arguments | {"memory": None})
    run = call(db, name, around=around, **arguments)
    (all_rows, all_clusters), (rows, clusters) = read(db, "full_run", key), read(db, "r", key)
    wanted, touched = set(db.column(f"SELECT {key} FROM t WHERE {inside}")), []
    while touched != (more := [c for c in all_clusters.values() if wanted & {*c[0]}]):
        wanted, touched = wanted.union(*(cluster[0] for cluster in more)), more
    assert rows == {k: all_rows[k] for k in wanted}
    assert sorted(clusters.values(), key=repr) == sorted(touched, key=repr)
    assert sorted(clusters) == [*range(1, len(clusters) + 1)]
    assert run.counts["rows"] == len(rows)
    return run


def disc(where, x, y, radius):
    """Return a polygon east of a map's middle, and a condition on the rows in it."""
    local = shapely.Point(x, y).buffer(radius, 64) & shapely.box(1, -9e3, 9e3, 9e3)
    local = shapely.segmentize(local, 10)
    return placed(where, local), f"ST_Intersects(local::geometry, '{local.wkb_hex}')"


@pytest.mark.parametrize("as_lines", [False, True])
@pytest.mark.parametrize("where", sorted(MAPS.keys() - {"pole"}))
def test_it_is_the_full_run_restricted(db, where, as_lines):
    load(db, where, 0, as_lines, background=3000)
    queries = []

    @settings(max_examples=6)
    @given(
        st.sampled_from([*ALGORITHMS]),
        st.tuples(st.integers(0, 1500), st.integers(-1500, 1500), st.integers(100, 500)),
        st.fixed_dictionaries(
            {},
            optional={
                "key": st.just("u"),
                "group_by": st.just("g"),
                "weight": st.just("w"),
                "filter": st.just("id % 10 > 0"),
                "memory": st.just("300 kB") if not as_lines else st.none(),
            },
        ),
    )
    def agrees(name, circle, arguments):
        around, inside = disc(where, *circle)
        inside += f" AND {arguments.get('filter', 'true')}"
        queries.append(check(db, name, around, inside, **arguments).counts["range_queries"])

    agrees()
    assert max(queries) > 1 or (as_lines and where in ("degrees", "mercator"))


@pytest.mark.parametrize("where", MAPS)
@pytest.mark.parametrize("shape", ["POINT(300 400)", "LINESTRING(200 -1000, 210 -500)"])
def test_a_point_or_a_line_takes_in_the_rows_within_eps(db, where, shape):
    load(db, where, 1, background=3000)
    around = placed(where, shapely.segmentize(shapely.from_wkt(shape), 10), 4326)
    run = check(db, "dbscan", around, f"ST_DWithin(local::geometry, '{shape}', {EPS})")
    assert run.counts["rows"]


def test_a_small_cluster_that_is_touched_brings_no_noise_from_outside(db):
    db.points([0, 1, 2, 10, 11, 12, 13])
    db.dbscan(around="LINESTRING(2.9 0, 9.1 0)", eps=1, min_points=2, min_cluster_size=4)
    assert db.rows("SELECT id, cluster_id FROM r ORDER BY 1") == [
        (3, None),
        *((n, 1) for n in range(4, 8)),
    ]


@pytest.mark.every_server
@pytest.mark.parametrize("where", ["plane", "degrees", "geography", "mercator"])
def test_the_index_is_used_and_the_rows_read_do_not_grow_with_the_table(db, where, statements):
    counts = []
    for background in (5000, 30_000):
        load(db, where, 0, background=background)
        statements.clear()
        counts.append(db.dbscan(around=disc(where, 500, 0, 400)[0], **ALGORITHMS["dbscan"]).counts)
        reads = [each for each in statements if "string_agg" in each and "ST_DWithin" in each]
        assert len(reads) == counts[-1]["range_queries"] > 1
        for statement in reads:
            plan = "\n".join(db.column(f"EXPLAIN {statement}"))
            assert "t_geom_idx" in plan
            assert "Seq Scan" not in plan
    assert counts[0] == counts[1]


def test_the_space_is_that_of_the_whole_table(db):
    db.points([(5e5, 0), (5e5, 100.02), (2e6, 0), *((5e5, 1e4 + n * 1e3) for n in range(3000))])
    given = {"eps": "100.04 m", "min_points": 2, "around": "POINT(500000 0)"}
    assert db.dbscan(**given).space == "spheroid"
    assert db.labels() == [None]
    assert db.dbscan(filter="id <> 3", **given).space == "plane"
    assert db.labels() == [1, 1]


def test_without_an_index_it_says_so_and_scans(db):
    load(db, "plane", 0)
    db.run("DROP INDEX t_geom_idx")
    run = check(db, "dbscan", *disc("plane", 500, 0, 400), memory="200 kB")
    assert run.hints == [expansion._NO_INDEX]
    assert (run.counts["range_queries"], run.counts["rows_read"]) == (0, 1381)
    assert run.counts["blocks"] > 1


def test_a_long_cluster_takes_few_queries_and_a_vast_one_is_finished_by_a_scan(db):
    db.points([*((n, 0) for n in range(3000)), *((n, 1e6) for n in range(60_000))])
    counts = db.dbscan(around="POINT(0 0)", eps=1, min_points=2).counts
    assert counts["rows"] == 3000
    assert counts["range_queries"] <= 12
    counts = db.dbscan(around="POINT(0 1e6)", eps=1, min_points=2).counts
    assert counts["rows"] == 60_000
    assert 63_000 < counts["rows_read"] < 2 * 63_000


@pytest.mark.parametrize("key", ["id", "u", "u, id", None])
def test_it_works_with_keep_ids_keep_and_aggregates(db, key):
    load(db, "plane", 0, background=3000)
    db.run("UPDATE t SET id = 2 ^ 40 WHERE id = 1379" if key else "ALTER TABLE t DROP id")
    given = {"key": key, "keep": "w", "aggregates": "count(*) AS n", **ALGORITHMS["dbscan"]}
    for x, radius in ((500, 900), (600, 300), (0, 500)):
        around = disc("plane", x, 0, radius)[0]
        db.dbscan(around=around, keep_ids=True, **given)
        db.dbscan(around=around, output="fresh", **given)
        labels = "SELECT to_jsonb(r) - 'cluster_id' FROM {} r ORDER BY 1"
        assert db.rows(labels.format("r")) == db.rows(labels.format("fresh"))
        assert db.value("SELECT bool_and(n = size) FROM r_clusters")
        assert not any(pgdense.refresh(db.url, "r").changed.values())


def test_it_takes_a_geometry_in_sql_and_shapely_in_python(in_server):
    db = in_server
    db.points([(5e5, 0), (5e5, 1), (5e5, 900)])
    rows = "pgdense.dbscan_labels('t', 1, 2, around => ST_MakeEnvelope(14, -1, 16, 1e-6, 4326))"
    assert db.column(f"SELECT id FROM {rows}") == ["1", "2"]
    for shape in (shapely.Point(5e5, 900), shapely.set_srid(shapely.Point(15, 0.008143), 4326)):
        run = pgdense.dbscan(db.url, "t", eps=1, min_points=2, around=shape)
        assert run.to_numpy("labels")["id"].tolist() == [3]


@pytest.mark.every_server
@pytest.mark.parametrize(
    ("kind", "srid", "eps", "longitudes"),
    [
        ("geography", 4326, "1 km", range(-175, 180, 10)),
        ("geometry", 4326, "0.01 deg", range(5, 360, 10)),
        ("geometry", 4326, "0.01 deg", range(-175, 180, 10)),
        ("geometry", 3857, "1 km", range(-175, 180, 10)),
        ("geometry", 32633, "1 km", (5, 15, 25)),
    ],
)
@pytest.mark.parametrize("shape", ["Point", "LineString"])
def test_a_view_may_be_of_any_size_and_anywhere(db, kind, srid, eps, longitudes, shape):
    made = "ST_Point(x, y, 4326)"
    made = made if shape == "Point" else f"ST_MakeLine({made}, ST_Point(x + 0.1, y + 0.1, 4326))"
    db.run(
        f"CREATE TABLE t AS SELECT row_number() OVER () AS id, x, y, ST_Transform({made}, {srid})"
        f"::{kind}({shape}, {srid}) AS geom FROM unnest(%s) x, generate_series(-79, 79, 2) y",
        [[*longitudes]],
    )
    db.run("CREATE INDEX ON t USING gist (geom); ANALYZE t")
    views = [(-180, -90, 180, 90), (-170, -60, 170, 70), (170, 0, 190, 20), (-40, 0, 20, 20)]
    arounds = [shapely.set_srid(shapely.box(*view), 4326) for view in views]
    views += [(-180, -85, 180, 85), (0, 0, 180, 85)]
    arounds += db.rows("SELECT ST_TileEnvelope(0, 0, 0)::text, ST_TileEnvelope(1, 1, 0)::text")[0]
    for (west, south, east, north), around in zip(views, arounds, strict=True):
        inside = f"(x - {west} + 720) % 360 <= {east - west} AND y BETWEEN {south} AND {north}"
        db.dbscan(around=around, eps=eps)
        assert db.column("SELECT id FROM r ORDER BY 1") == db.column(
            f"SELECT id FROM t WHERE {inside} ORDER BY 1"
        )


def test_each_part_of_a_collection_has_its_own_rule(db):
    db.points([0, 10, 20, 30], srid=0)
    parts = "POINT(0 1), LINESTRING(10 1, 10 2), POLYGON((19 1, 31 1, 31 -1, 29 -1, 19 1))"
    db.dbscan(around=f"GEOMETRYCOLLECTION({parts})", eps=1.5)
    assert db.column("SELECT id FROM r ORDER BY 1") == [1, 2, 4]
    with pytest.raises(ParameterError, match="the rows have none"):
        db.dbscan(around="SRID=4326;POINT(0 0)", eps=1)


def test_a_place_with_no_rows_gives_an_empty_result(db):
    db.points([0, 1])
    assert "Check around" in db.dbscan(around="POINT(50 50)", eps=1).hints[0]
    assert db.labels() == []
    db.run("DELETE FROM t; ALTER TABLE t ALTER geom TYPE geometry")
    assert db.dbscan(around="POINT(50 50)", eps=1, output="none").counts["rows"] == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"around": "Amsterdam"}, "around cannot be used"),
        ({"around": "POINT EMPTY"}, "it is empty"),
        ({"around": "SRID=4326;POINT(105 0)"}, "around cannot be used"),
        ({"around": "POINT(0 0)", "features": "id"}, "with features"),
    ],
)
def test_bad_places_are_refused(db, arguments, complaint):
    db.points([0, 1])
    with pytest.raises(ParameterError, match=complaint):
        db.dbscan(eps=1, **arguments)
