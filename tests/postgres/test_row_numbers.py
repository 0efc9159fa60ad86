"""A number that load gave to one row never comes to stand for another."""

import json

import pyarrow as pa
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import load


@pytest.fixture
def reload(db, tmp_path):
    def reload(text, url=None):
        (path := tmp_path / "rows.csv").write_text(text)
        return load(url or db.connection, path, table="t", replace=True)

    return reload


def test_unchanged_rows_keep_their_numbers_and_no_others_get_them(db, reload):
    rows = st.tuples(st.sampled_from(["a", "b", ""]), st.sampled_from(["1", "2.5"]))

    @settings(max_examples=15)
    @given(st.lists(st.lists(rows, min_size=1, max_size=6), min_size=2, max_size=4))
    def check(nights):
        db.run("DROP TABLE IF EXISTS t")
        old, highest = {}, 0
        for night in nights:
            new = {}
            for row in night:
                same = [number for number in sorted(old) if old[number] == row]
                number = next((each for each in same if each not in new), highest + 1)
                new[number], highest = row, max(highest, number)
            reload("v,lon,lat\n" + "".join(f"{v},{lon},0\n" for v, lon in night))
            found = db.rows("SELECT id, coalesce(v, ''), ST_X(geom)::text FROM t")
            assert {number: tuple(row) for number, *row in found} == new
            old = new
        assert db.tables() == ["t"]

    check()


def test_numbers_outlast_changes_of_type_and_columns(db, reload):
    square = '"POLYGON((0 0,1 0,1 1,0 0))"'
    _, url = db.role()
    reload(f"n,day,gone,wkt\n1,2024-01-01,a,{square}\n2,2024-01-01,b,{square}", url)
    other = '1.5,2024-01-01 12:00,x,"MULTIPOLYGON(((0 0,1 0,1 1,0 0)))"'
    loaded = reload(f"n,day,added,wkt\n{other}\n2,2024-01-01,y,{square}", url)
    assert db.rows("SELECT id, n FROM t ORDER BY id") == [(2, 2), (3, 1.5)]
    assert "Rows with a new one: 1." in str(loaded)


def test_a_files_own_id_does_not_take_the_numbers_over(db, reload):
    reload("v,lon,lat\na,1,1\nb,1,1")
    assert "id_2 is not the key" in str(reload("id,v,lon,lat\n1,b,1,1\n2,c,1,1"))
    assert db.rows("SELECT id, id_2, v FROM t ORDER BY id") == [(2, 1, "b"), (3, 2, "c")]


@pytest.mark.parametrize(("own", "key", "numbers"), [("7", "id", [7, 8]), ("k", "row_id", [1, 2])])
def test_numbers_do_not_take_a_files_own_ids_over(db, reload, own, key, numbers):
    reload(f"id,v,lon,lat\n{own},a,1,1")
    assert reload("v,lon,lat\na,1,1\nb,1,1").key == key
    assert db.column(f"SELECT {key} FROM t ORDER BY v") == numbers


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson", "json"])
def test_ids_that_are_only_positions(db, tmp_path, suffix):
    def numbers(names):
        path = tmp_path / f"{names}.{suffix}"
        table = pa.table({"name": [*names], "shape": [shapely.Point(1, 2).wkb] * len(names)})
        layout = {"geometry_name": "shape", "geometry_type": "Point", "crs": "EPSG:4326"}
        pyogrio.write_arrow(table, path, driver="GeoJSON" if "json" in suffix else None, **layout)
        if suffix == "json":  # as GeoPandas writes its index
            content = json.loads(path.read_text())
            for position, feature in enumerate(content["features"]):
                feature["id"] = str(position)
            path.write_text(json.dumps(content))
        assert [*load(db.url, path, table="t", replace=True).columns] == ["id", "name"]
        return db.column("SELECT id FROM t ORDER BY name")

    _, b, c = numbers("abc")
    assert numbers("dcb") == [b, c, c + 1]


def test_clusters_keep_their_ids_and_the_label_column_stays(db, reload):
    rows = ["5,5", "1,1", "1,1", "2,2", "2,2"]
    call = {"eps": "1 km", "min_points": 2, "output": "r", "label_column": "label"}
    labels = "SELECT DISTINCT lon, label FROM t WHERE lon < 5 ORDER BY lon"
    reload("\n".join(["lon,lat", *rows]))
    pgdense.dbscan(db.url, "t", **call)
    before = db.rows(labels)
    db.run("CREATE VIEW seen AS SELECT label FROM t")
    reload("\n".join(["lon,lat", *rows[:0:-1]]))
    assert db.rows(labels) == [(1, None), (2, None)]
    pgdense.dbscan(db.url, "t", keep_ids=True, replace=True, **call)
    assert db.rows(labels) == before
