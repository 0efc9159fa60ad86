"""A CSV file loads the same however it was saved, and no value is lost to a type."""

import csv
import gzip
import io
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import ParameterError, PgdenseError, SourceError, load
from pgdense.files.reading import records

CLEAN = """id,name,zip,day,amount,open,lon,lat
1,Café Zürich,01234,2024-01-02,1234.5,true,8.5417,47.3769
2,"Smith, John",10115,2024-03-25,-0.25,false,-0.1276,51.5072
3,Nowhere,29001,2023-12-31,,true,,
"""
GERMAN = """ID;Name;ZIP;Day;Amount;Open;Lon;Lat
1;Café Zürich;01234;02.01.2024;1.234,5;TRUE;8,5417;47,3769
2;Smith, John;10115;25.03.2024;-0,25;FALSE;-0,1276;51,5072
3;Nowhere;29001;31.12.2023;;TRUE;;
"""
TYPES = {
    **{"id": "bigint", "name": "text", "zip": "text", "day": "date", "amount": "double precision"},
    **{"open": "boolean", "lon": "double precision", "lat": "double precision"},
}
ROWS = [
    (1, "Café Zürich", "01234", date(2024, 1, 2), 1234.5, True, "POINT(8.5417 47.3769)"),
    (2, "Smith, John", "10115", date(2024, 3, 25), -0.25, False, "POINT(-0.1276 51.5072)"),
    (3, "Nowhere", "29001", date(2023, 12, 31), None, True, None),
]
SAVED = {
    "clean": CLEAN,
    "german": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "mac": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,,,,,,\n2") + ",,,\n\n",
    "empty columns": GERMAN.replace("\n", ";;\n"),
    "short row": CLEAN.replace("true,,", "true"),
    "sep": "sep=;\n" + GERMAN,
    "title": "Sites, by place\n\n" + GERMAN,
    "padded": CLEAN.replace(",", " , ").replace("Smith , ", "Smith,"),
    "two files joined": CLEAN.replace("\n2", "\n\ufeff" + CLEAN.split("\n")[0] + "\n2"),
    "from R": CLEAN.replace(",,true,,", ",NA,true,NA,NA"),
    "american": CLEAN.replace("1234.5", '"1,234.5"').replace("-0.", "\N{MINUS SIGN}0."),
}


@pytest.fixture
def loading(db, tmp_path):
    def loading(text, **options):
        path = tmp_path / "rows.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        db.run("DROP TABLE IF EXISTS t")
        return load(db.connection, path, table="t", **options)

    return loading


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 40)


def with_places(name, cells):
    text = io.StringIO()
    csv.writer(text).writerows([(name, "lon", "lat"), *((cell, 1.5, 2.5) for cell in cells)])
    return text.getvalue()


@pytest.mark.parametrize("saved", SAVED)
def test_however_it_was_saved(db, loading, saved):
    loaded = loading(SAVED[saved])
    assert (loaded.columns, loaded.key, loaded.rows, loaded.without_geometry) == (TYPES, "id", 3, 1)
    shown = "id, name, zip, day, amount, open, ST_AsText(geom)"
    assert db.rows(f"SELECT {shown} FROM t ORDER BY id") == ROWS


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        (["1", "2", "2.5"], "double precision", [1, 2, 2.5]),
        (["1", "9223372036854775807"], "bigint", [1, 2**63 - 1]),
        (["1", "9223372036854775809"], "numeric", [1, 2**63 + 1]),
        (["0.5", "9007199254740993"], "numeric", [Decimal("0.5"), 2**53 + 1]),
        (["0.30000000000000004", "1e-07"], "double precision", [0.1 + 0.2, 1e-7]),
        (["1.5", "1.0e400"], "numeric", [Decimal("1.5"), 10**400]),
        (["25/3/2024", "1/2/2024"], "date", [date(2024, 3, 25), date(2024, 2, 1)]),
        (["1/2/2024", "3/25/2024"], "date", [date(2024, 1, 2), date(2024, 3, 25)]),
        (["31-Jan-2024", "1 may 2024"], "date", [date(2024, 1, 31), date(2024, 5, 1)]),
        (["3/25/2024 1:05 PM"], "timestamp", [datetime(2024, 3, 25, 13, 5)]),
        (["2024-03-25T12:00:00+02:00"], "timestamptz", [datetime(2024, 3, 25, 10, tzinfo=UTC)]),
        (["1", "2", "3", "4", "007"], "text", None),
        (["1", "2", "3", "4", "n/a"], "text", None),
        (["+4930123", "+4930124"], "text", None),
        (["12E3", "14E1"], "text", None),
        (["NA", "NA"], "text", None),
        (["1,2", "3,4"], "text", None),
        (["01/02/2024", "03/04/2024"], "text", None),
        (["2024-02-28", "2024-02-30"], "text", None),
        (["2024-03-25 12:00Z", "2024-03-25 12:00"], "text", None),
        (["2024-03-25 12:00:00.123456789"], "text", None),
        (['5" nail', "two\nlines", "\\.", "\\N", "'); DROP TABLE t; --"], "text", None),
    ],
)
def test_types_lose_nothing(db, loading, small_batches, cells, type_, values):
    db.run("SET DateStyle = 'ISO, DMY'")
    assert loading(with_places("v", cells)).columns["v"] == type_
    assert db.column("SELECT v FROM t ORDER BY id") == (values or cells)


def test_any_number_comes_back_as_it_was(db, loading, small_batches):
    numbers = st.floats(allow_nan=False).map(repr) | st.from_regex(
        r"-?[0-9]{1,20}(\.[0-9]{1,20})?", fullmatch=True
    )

    @settings(max_examples=30)
    @given(st.lists(numbers, min_size=1, max_size=5))
    def check(cells):
        loading(with_places("v", cells))
        back = map(str, db.column("SELECT v FROM t ORDER BY id"))
        assert [*map(Decimal, back)] == [*map(Decimal, cells)]

    check()


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (with_places("v", [*range(20), "ca. 5"]), "v is text, as line 22 has 'ca. 5'"),
        (with_places("v", ["01/02/2024"]), "which may be 2024-02-01 or 2024-01-02"),
        (with_places("v", ["5 kg", "7 kg"]), "v is text, as line 2 has '5 kg'"),
        (with_places("v", ["5", "NA"]), "v has NULL where line 3 has 'NA'"),
        ("v;lon;lat\n1,234;1.5;2.5", "which may be 1.234 or 1234"),
        ("lon,lat\n200,5", "Longitudes reach 200"),
        (SAVED["windows"], "read as Windows-1252. If letters look wrong, give its encoding"),
        (SAVED["title"], "above the header, which is on line 3"),
        (SAVED["short row"], "short rows with NULL: 1, from line 4"),
        (CLEAN, "whose geom is NULL: 1"),
    ],
)
def test_the_summary_says_what_was_decided(loading, small_batches, text, note):
    assert note in str(loading(text))


def test_options_settle_what_a_file_cannot(db, loading):
    text = "\n".join(["имя;v;x;y", "Жильцы;1.234;354,500;413,600"]).encode("cp1251")
    with pytest.raises(SourceError, match="neither UTF-8 nor"):
        loading(text, srid=27700)
    with pytest.raises(SourceError, match=r"may be 354500 or 354\.500"):
        loading(text, srid=27700, encoding="cp1251")
    loading(text, srid=27700, encoding="cp1251", decimal=",")
    assert db.rows("SELECT имя, v, ST_AsEWKT(geom) FROM t") == [
        ("Жильцы", 1234, "SRID=27700;POINT(354.5 413.6)")
    ]


def test_odd_headers_keep_their_columns(db, loading):
    long = "é" * 40
    headers = f'Price ($),price,price_2,,geom,xmin,"a""; b",select,{long},{long},lon,lat'
    loaded = loading(f"{headers}\n{','.join(map(str, range(12)))}")
    assert [*loaded.columns] == [
        *("id", "price", "price_3", "price_2", "column_4", "geom_2", "xmin_2", "a_b", "select"),
        *("é" * 31, "é" * 30 + "_2", "lon", "lat"),
    ]
    assert db.rows("SELECT * FROM t")[0][1:-1] == tuple(range(12))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (" LATITUDE , Longitude \n2,1", {}),
        ("Lat (deg),Long (deg),long_name\n2°,1°,x", {}),
        ("decimalLongitude,decimalLatitude\n+001.0,02.", {}),
        ("lon;lat\n1,000;2,000", {}),
        ("start_lng,start_lat,lng,lat\n5,6,1,2", {}),
        ("Ost Wert,Nord Wert,lon,lat\n1,2,5,6", {"x": "Ost Wert", "y": "nord_wert"}),
        ("X,Y\n1,2", {"srid": 4326}),
        ("WKT\nPOINT (1 2)", {}),
        ("name;place\na, b, c, d;point(1 2)", {}),
        ("geom,lon,lat\nSRID=4326;POINT(1 2),5,6", {}),
        (f"a,geom\n1,{shapely.Point(1, 2).wkb_hex}", {}),
        ("a,b\nPOINT(5 6),POINT(1 2)", {"geometry": "b"}),
    ],
)
def test_where_a_row_is(db, loading, text, options):
    loading(text, **options)
    assert db.column("SELECT ST_AsEWKT(geom) FROM t") == ["SRID=4326;POINT(1 2)"]


@pytest.mark.parametrize(
    ("shapes", "type_"),
    [
        (["POLYGON((0 0,1 0,1 1,0 0))", "MULTIPOLYGON(((0 0,1 0,1 1,0 0)))", ""], "MultiPolygon"),
        (["POINT Z(1 2 3)", "MULTIPOINT Z(1 2 3)"], "MultiPointZ"),
        (["POINT(1 2)", "LINESTRING(0 0,1 1)", "POINT EMPTY"], "Geometry"),
        (["POINT(1 2)", "POINT Z(1 2 3)"], "geometry of mixed dimensions"),
        ([shapely.Point(0, 0).buffer(1, 2000).wkt], "Polygon"),
    ],
)
def test_the_geometry_type_holds_them_all(db, loading, shapes, type_):
    text = "n,wkt\n" + "".join(f'1,"{shape}"\n' for shape in shapes)
    assert loading(text, srid=3857).geometry_type == type_
    same = (
        "SELECT ST_AsEWKT(ST_Multi(geom)) IS NOT DISTINCT FROM"
        " ST_AsEWKT(ST_Multi(ST_GeomFromText(nullif((%s::text[])[id], ''), 3857))) FROM t"
    )
    assert db.column(same, [shapes]) == [True] * len(shapes)


@pytest.mark.parametrize(
    ("ids", "key"),
    [
        (["7", "3"], "id"),
        (["7.0", "3.0"], "id"),
        (["007", "7"], "id"),
        (["7", ""], "row_id"),
        (["7", "7"], "row_id"),
        ([*map(str, range(20)), "0"], "row_id"),
    ],
)
def test_the_key_is_the_files_id_if_it_can_be(db, loading, small_batches, ids, key):
    loaded = loading(with_places("ID", ids))
    assert (loaded.key, "id is not the key" in str(loaded)) == (key, key != "id")
    constraint = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'p'"
    assert db.value(f"{constraint} AND conrelid = 't'::regclass") == f"PRIMARY KEY ({key})"
    assert db.column("SELECT id::text FROM t ORDER BY ctid") == [
        each.removesuffix(".0") or None for each in ids
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("lon,lat\n", {}, "no rows"),
        (b"PK\x03\x04", {}, "workbook"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "cut short"),
        (CLEAN.encode() + b"4,\xe9,1,,,,,", {}, "line 5 is not UTF-8"),
        ("1,POINT(1 2)\n2,POINT(1 2)", {}, "needs a header"),
        ("x,y\n1,2", {}, "no longitude and latitude, or WKT, among the columns x, y"),
        ("a_lon,a_lat,b_lon,b_lat\n1,2,3,4", {}, "a_lon and a_lat; b_lon and b_lat"),
        (CLEAN, {"x": "lon", "y": "north"}, "no column north"),
        (CLEAN, {"x": "lon"}, "x and y must name two columns"),
        (CLEAN, {"layer": "a"}, "layer has no meaning"),
        (CLEAN, {"srid": 99}, "does not know SRID 99"),
        (CLEAN, {"encoding": "hex"}, "no encoding hex"),
        ("lon,lat\n1,2\n\n37.7,-122.4", {}, "(?s)line 4 .* swapped.*lat as x and lon as y"),
        ("lon,lat\n354500,413600", {}, "(?s)line 2 .* out of range.*srid"),
        ("lon,lat\n1,2\n1,2\n5 W,2", {}, "lon must hold plain numbers, and line 4 has '5 W'"),
        ("lon;lat\n1.5;2\n1,5;2", {}, "lon must hold plain numbers, and line 3 has '1,5'"),
        ("lon,lat\n1,2\n1e999,2", {"srid": 3857}, "line 3 has an infinite"),
        ('a,lon,lat\n"two\nlines",1,2\na, b,1,2', {}, "line 4 has 4 cells, and the header has 3"),
        ('lon,lat,a\n1,2,"open\n1,2,"b"\n', {}, "line 2 opens a quote"),
        ('lon,lat,a\n1,2,a\n1,2,"cut', {}, "line 3 opens a quote"),
        (CLEAN + "Source: us\n", {}, "line 5 has only 'Source: us'"),
        (CLEAN + "Total,,,,1234.25,,,\n", {}, "line 5 holds totals"),
        (CLEAN.replace("\n1,", "\n,,,,kg,,,\n1,"), {}, "line 2 seems to hold units: kg"),
        ('wkt\nPOINT(1 2)\n"POLYGON((0 0, 1"', {}, "line 3 .* not WKT"),
        ("wkt\nSRID=3857;POINT(1 2)\nSRID=4326;POINT(1 2)", {}, "several SRIDs"),
    ],
)
def test_refusals_name_the_cause(db, loading, text, options, message):
    with pytest.raises(PgdenseError, match=message) as refusal:
        loading(text, **options)
    assert isinstance(refusal.value, SourceError | ParameterError)
    assert db.tables() == []


@pytest.fixture
def replacing(db, tmp_path):
    def replacing(type_, cells, **options):
        db.run(f"CREATE TABLE IF NOT EXISTS t (v {type_})")
        (path := tmp_path / "rows.csv").write_text(with_places("v", cells))
        return load(db.connection, path, table="t", replace=True, **options)

    return replacing


@pytest.mark.parametrize(
    ("before", "cells", "after", "texts"),
    [
        ("text", ["10115", "NA"], "text", None),
        ("text", ["25/03/2024"], "text", None),
        ("character varying(3)", ["123"], "character varying(3)", None),
        ("character varying(3)", ["1234"], "text", None),
        ("bigint", ["", ""], "bigint", [None, None]),
        ("bigint", ["NA", ""], "bigint", [None, None]),
        ("date", ["NA"], "date", [None]),
        ("bigint", ["1.0", "NA"], "bigint", ["1", None]),
        ("bigint", ["1.5"], "double precision", None),
        ("bigint", ["01067"], "text", None),
        ("smallint", ["5"], "smallint", None),
        ("smallint", ["70000"], "bigint", None),
        ("double precision", ["5"], "double precision", None),
        ("double precision", ["9007199254740993"], "bigint", None),
        ("real", ["0.1"], "real", None),
        ("real", ["0.123456789"], "double precision", None),
        ("numeric(4,2)", ["12.25"], "numeric(4,2)", None),
        ("numeric(4,2)", ["1.255"], "double precision", None),
        ("numeric(4,2)", ["123.25"], "double precision", None),
        ("timestamp", ["2024-03-25"], "timestamp", ["2024-03-25 00:00:00"]),
        ("time", ["12:30:00"], "time", None),
        ("jsonb", ["[1]"], "jsonb", None),
        ("uuid", ["00000000-0000-0000-0000-00000000000a"], "uuid", None),
    ],
)
def test_a_replaced_column_keeps_a_type_that_fits(db, replacing, before, cells, after, texts):
    loaded = replacing(before, cells)
    assert (loaded.columns["v"], f"v was {before}" in str(loaded)) == (after, after != before)
    assert db.column("SELECT v::text FROM t ORDER BY id") == (texts or cells)


def test_a_column_of_dates_never_turns_into_text(db, replacing):
    with pytest.raises(SourceError, match=r"(?s)v is date.*may be 2024-04-01 or.*date_order"):
        replacing("date", ["01/04/2024"])
    with pytest.raises(SourceError, match=r"v is date.*line 3 has 'soon'"):
        replacing("date", ["2024-04-01", "soon"])
    replacing("date", ["01/04/2024"], date_order="MDY")
    assert db.column("SELECT v FROM t") == [date(2024, 1, 4)]


def test_the_option_that_a_note_names_settles_the_type(db, replacing):
    assert "Give date_order" in str(replacing("text", ["01/04/2024"]))
    replacing("text", ["01/04/2024"], date_order="dmy")
    assert db.column("SELECT v FROM t") == [date(2024, 4, 1)]


def test_commas_between_cells_do_not_show_the_decimal_mark(db, loading):
    text = 'id,x,y,w\n1,353200,428000,"1,234"'
    assert "Give decimal" in str(loading(text, srid="EPSG:27700"))
    assert db.rows("SELECT w, ST_SRID(geom) FROM t") == [("1,234", 27700)]
    loading(text, srid=27700, decimal=".")
    assert db.column("SELECT w FROM t") == [1234]
    with pytest.raises(SourceError) as refusal:
        loading("x;y\n353.200;428.000", srid=27700)
    assert refusal.value.hint.startswith("Give decimal")


def test_only_an_exported_file_loses_its_apostrophes(db, loading, tmp_path):
    texts = ["-1", "'-1", "=A1", "'tis", "NA", " +1"]
    db.points(range(6), name=("text", texts))
    run = pgdense.dbscan(db.url, "t", eps="2 m", min_points=2, keep=["name"])
    exported = run.export(tmp_path / "r.csv").read_bytes()
    loading(exported, srid=3857)
    assert db.column("SELECT name FROM t ORDER BY id") == texts
    loading(with_places("v", ["'-1"]).encode("utf-8-sig"))
    assert db.column("SELECT v FROM t") == ["'-1"]
