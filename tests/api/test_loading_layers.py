"""GeoPackages, GeoJSON and shapefiles load whole, and lead to nothing but themselves."""

import json
import os
import threading
import zipfile
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyogrio
import pytest
import shapely

from pgdense import ParameterError, SourceError, load
from pgdense.files.reading import feature_ids

SHAPES = [shapely.box(0, 0, 1, 1), shapely.box(2, 2, 3, 3) | shapely.box(4, 4, 5, 5), None]
FIELDS = {
    "Name": ["Zürich", "b", None],
    "code": ["007", "1", "2"],
    "big": [2**53 + 1, None, 3],
    "share": [0.25, 1.5, None],
    "day": [date(2024, 1, 2), None, None],
}


def write(path, fields=FIELDS, crs="EPSG:27700", **options):
    table = pa.table({**fields, "shape": pa.array(shapely.to_wkb(SHAPES), pa.binary())})
    pyogrio.write_arrow(
        table, path, geometry_name="shape", geometry_type="Unknown", crs=crs, **options
    )
    return path


def zipped(path, *shapefiles):
    with zipfile.ZipFile(path, "w") as archive:
        for part in (part for each in shapefiles for part in each.parent.glob(f"{each.stem}.*")):
            archive.write(part, f"folder/{part.name}")
            archive.writestr(f"__MACOSX/folder/._{part.name}", "")
    return path


def geojson(path, *features, **members):
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}}
    listed = [point | {"properties": {}} | each for each in features]
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": listed}))
    return path


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "zip"])
def test_each_format(db, tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix.replace('zip', 'shp')}")
    path = zipped(tmp_path / "all.zip", path) if suffix == "zip" else path
    # GDAL would take these characters for the end of an archive's name, and so on.
    odd = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name} é!;a?b"))
    loaded = load(db.url, odd / path.name, table="t")

    assert (loaded.key, loaded.geometry_type, loaded.srid) == ("id", "MultiPolygon", 27700)
    assert (loaded.rows, loaded.without_geometry) == (3, 1)
    assert db.rows("SELECT name, code, big, share, day, ST_Area(geom) FROM t ORDER BY id") == [
        *zip(*FIELDS.values(), [1, 2, None], strict=True)
    ]


def test_the_types_of_a_geopackage(db, tmp_path):
    fields = {
        "at": [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 3,
        "blob": [b"\0\xff", b"", None],
        "open": [True, False, None],
        "note": ["", "NA", None],
    }
    load(db.url, write(tmp_path / "a.gpkg", fields), table="t")
    assert db.rows("SELECT at, blob, open, note FROM t ORDER BY id") == [
        *zip(*fields.values(), strict=True)
    ]


@pytest.mark.parametrize(
    ("fields", "key", "rows"),
    [
        ({"fid": [5, 7, 9]}, "id", [(5,), (7,), (9,)]),
        ({"id": ["a", "b", "c"]}, "id", [(1, "a"), (2, "b"), (3, "c")]),
        ({"id": [1e15, 2.0, 3.0]}, "id", [(1, 10**15), (2, 2), (3, 3)]),
        ({"id": [4, 4, 5]}, "fid", [(1, 4), (2, 4), (3, 5)]),
    ],
)
def test_the_key_of_a_geopackage(db, tmp_path, fields, key, rows):
    assert load(db.url, write(tmp_path / "a.gpkg", fields), table="t").key == key
    assert [row[:-1] for row in db.rows("SELECT * FROM t ORDER BY 1")] == rows


@pytest.mark.parametrize("suffix", ["gpkg", "zip"])
def test_one_of_several_layers_must_be_named(db, tmp_path, suffix):
    path = tmp_path / f"both.{suffix}"
    for name in ("Roads", "rivers"):
        part = path if suffix == "gpkg" else tmp_path / f"{name}.shp"
        write(part, {"name": [name] * 3}, layer=name)
    if suffix == "zip":
        zipped(path, *tmp_path.glob("*.shp"))
    with pytest.raises(ParameterError, match=r"(?s)several layers.*Roads, .*rivers"):
        load(db.url, path, table="t")
    with pytest.raises(ParameterError, match="no layer rails"):
        load(db.url, path, table="t", layer="rails")
    load(db.url, path, table="t", layer="roads")
    assert db.column("SELECT DISTINCT name FROM t") == ["Roads"]


def test_the_members_of_geojson(db, tmp_path):
    first = {"id": 7, "properties": {"tags": {"a": [1]}, "mixed": 1, "day": "01/02/2024"}}
    second = {"id": 9, "properties": {"mixed": "x", "type": "link", "url": "u"}}
    assert load(db.url, geojson(tmp_path / "a.json", first, second), table="t").srid == 4326
    assert db.rows("SELECT id, tags, mixed, day FROM t ORDER BY id") == [
        (7, {"a": [1]}, "1", "01/02/2024"),
        (9, None, "x", None),
    ]


@pytest.mark.parametrize(
    ("ids", "key", "loaded"),
    [
        ([7, "x8", None], "row_id", ["7", "x8", None]),
        ([7, "x8"], "id", ["7", "x8"]),
        ([7, None], "row_id", [7, None]),
        ([7, 7], "row_id", [7, 7]),
        ([-1, 2], "id", [-1, 2]),
        ([1, 1.5], "id", ["1", "1.5"]),
    ],
)
def test_the_ids_of_geojson_are_as_written(db, tmp_path, monkeypatch, ids, key, loaded):
    monkeypatch.setattr(feature_ids, "_CHUNK", 7)
    features = [{"properties": {"n": n}} | ({"id": i} if i else {}) for n, i in enumerate(ids)]
    path = geojson(tmp_path / "a.json", *features, bbox=[1, 2, 1, 2], links=[{"id": 5}])
    assert load(db.url, path, table="t").key == key
    assert db.column("SELECT id FROM t ORDER BY n") == loaded


def test_a_features_id_and_a_property_of_that_name_are_both_kept(db, tmp_path):
    path = geojson(tmp_path / "a.json", {"id": "way/1", "properties": {"id": 5}})
    load(db.url, path, table="t")
    assert db.rows("SELECT fid, id FROM t") == [("way/1", 5)]


@pytest.mark.parametrize(
    "feature", [{"type": "feature"}, {"geometry": {"type": "Point", "coordinates": ["1", "2"]}}]
)
def test_a_malformed_feature_is_not_passed_over(db, tmp_path, feature):
    with pytest.raises(SourceError, match="only 1 of its 2 geometries"):
        load(db.url, geojson(tmp_path / "a.json", {}, feature), table="t")


def test_projected_geojson_needs_its_srid(db, tmp_path):
    far = {"geometry": {"type": "Point", "coordinates": [354500, 413600]}}
    path = geojson(tmp_path / "a.geojson", {}, far)
    with pytest.raises(SourceError, match="feature 2 has longitude 354500"):
        load(db.url, path, table="t")
    assert load(db.url, path, table="t", srid=27700).srid == 27700


def test_a_reference_system_is_never_guessed_or_overruled(db, tmp_path):
    path = write(tmp_path / "a.shp")
    with pytest.raises(ParameterError, match="in SRID 27700, and not in 4326"):
        load(db.url, path, table="t", srid=4326)
    path.with_suffix(".prj").unlink()
    with pytest.raises(SourceError, match="does not say what its reference system is"):
        load(db.url, path, table="t")
    assert load(db.url, path, table="t", srid=0).srid == 0
    custom = write(tmp_path / "b.gpkg", crs="+proj=laea +lat_0=12.3 +lon_0=45.6")
    with pytest.raises(SourceError, match="does not know its reference system"):
        load(db.url, custom, table="u")


@pytest.mark.parametrize("encoding", ["UTF-8", "cp1252"])
def test_a_shapefile_that_does_not_name_its_encoding(db, tmp_path, encoding):
    path = write(tmp_path / "a.shp", encoding=encoding)
    path.with_suffix(".cpg").unlink()
    load(db.url, path, table="t")
    assert db.value("SELECT name FROM t WHERE id = 1") == "Zürich"


@pytest.mark.parametrize("suffix", ["shp", "shx", "dbf", "gpkg", "geojson", "zip"])
def test_a_file_that_is_cut_short(db, tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix if suffix[0] == 'g' else 'shp'}")
    path = zipped(tmp_path / "all.zip", path) if suffix == "zip" else path
    part = path.with_suffix(f".{suffix}")
    os.truncate(part, part.stat().st_size * 2 // 3)
    with pytest.raises(SourceError, match=f"cannot load .*{path.name}"):
        load(db.url, path, table="t")
    assert db.tables() == []


@pytest.fixture
def web_server():
    """Give the URL of a server of our own, and the paths that it has been asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_only_the_named_local_file_is_read(db, tmp_path, web_server):
    url, asked = web_server
    other = write(tmp_path / "other.gpkg")
    vrt = (
        f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    disguised = [tmp_path / f"a.{each}" for each in ("vrt", "gpkg", "geojson", "shp", "zip", "csv")]
    for path in disguised:
        path.write_text(vrt)
    link = {"type": "link", "properties": {"href": f"{url}/crs"}}
    linked = geojson(tmp_path / "linked.geojson", {}, crs=link)
    archive = zipped(tmp_path / "all.zip", write(tmp_path / "b.shp"))
    virtual = [f"{url}/a.geojson", f"/vsicurl/{url}/a.gpkg", f"/vsizip/{archive}/folder/b.shp"]

    for file in [*disguised, linked, *virtual, f"GPKG:{other}", tmp_path]:
        with pytest.raises((SourceError, ParameterError), match="cannot load"):
            load(db.url, file, table="t")
    assert (asked, db.tables()) == ([], [])
