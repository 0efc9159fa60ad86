"""A uuid or a text key is ranked in memory, just as PostgreSQL would rank it."""

import uuid
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import PgdenseError
from pgdense.postgres.connect import ClientSession
from pgdense.postgres.reading import selection

# Long runs of equal bytes make ties among the first eight that vary.
TEXTS = st.lists(st.sampled_from(["a", "B", "é", "€", " ", "\\", '"', "0" * 9]), max_size=4).map(
    "".join
)
UUIDS = st.lists(
    st.sampled_from([b"\0" * 4, b"\xff" * 4, b"\0\1\0\0"]), min_size=4, max_size=4
).map(lambda words: uuid.UUID(bytes=b"".join(words)))


def is_staged(statements):
    return any("pgdense_scratch" in statement for statement in statements)


@pytest.mark.parametrize(("kind", "values"), [("uuid", UUIDS), ("text", TEXTS)])
@settings(max_examples=12)
@given(data=st.data(), copies=st.booleans())
def test_the_tables_equal_those_of_a_staged_run(db, statements, kind, values, data, copies):
    keys = data.draw(st.lists(values, min_size=8, max_size=30, unique=True))
    db.points([n % 7 * 3 + n % 2 for n in range(len(keys))], k=(kind, keys))
    arguments = {"key": "k", "min_points": 2, "replace": True}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(ClientSession, "should_copy", lambda _, rows: copies and rows > 0)
        statements.clear()
        ours = pgdense.optics(db.url, "t", output="ours", **arguments)
        assert not is_staged(statements)
        monkeypatch.setattr(selection, "key_order", lambda *_: None)
        staged = pgdense.optics(db.url, "t", output="staged", **arguments)
        assert is_staged(statements)
    assert ours.counts == staged.counts
    for table in ("", "_clusters", "_tree"):
        assert db.rows(f"TABLE ours{table} ORDER BY 1") == db.rows(
            f"TABLE staged{table} ORDER BY 1"
        )
    assert db.value("SELECT a.fingerprint = b.fingerprint FROM ours_run a, staged_run b")


@pytest.mark.parametrize("odd", ["x" * 65, "a\1b", ""])
def test_an_odd_text_is_a_key_like_any_other(db, odd):
    db.points([0, 1, 50], k=("text", [odd, "m", "z"]))
    db.dbscan(eps=2, min_points=2, key="k")
    assert dict(db.rows("SELECT k, cluster_id FROM r")) == {odd: 1, "m": 1, "z": None}


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("text", ["a\1b", None, "c"], "is NULL"),
        ("text", ["a", "b", "a"], "a is repeated"),
        ("uuid", [uuid.UUID(int=1), None, uuid.UUID(int=2)], "is NULL"),
        ("uuid", [uuid.UUID(int=1)] * 3, "0001 is repeated"),
    ],
)
def test_a_key_must_identify_each_row(db, kind, keys, message):
    db.points([0, 1, 2], k=(kind, keys))
    with pytest.raises(PgdenseError, match=message):
        db.dbscan(eps=2, key="k")


@pytest.mark.parametrize(("kind", "values"), [("uuid", UUIDS), ("varchar(80)", TEXTS)])
@pytest.mark.parametrize(
    ("name", "arguments"), [("optics", {"min_points": 2}), ("fuzzy_dbscan", {"eps_high": 3})]
)
@settings(max_examples=5)
@given(data=st.data())
def test_a_refresh_follows_keys_that_come_and_go(
    db, statements, kind, values, name, arguments, data
):
    keys = data.draw(st.lists(values, min_size=12, max_size=24, unique=True))
    keys[0] = (
        keys[0] if kind == "uuid" else data.draw(st.sampled_from(["?" * 65, "x" * 70, "\1", "q"]))
    )
    shown = [
        True,
        *data.draw(st.lists(st.booleans(), min_size=len(keys) - 1, max_size=len(keys) - 1)),
    ]
    db.points([n % 4 * 9 + n % 3 for n in range(len(keys))], k=(kind, keys), shown=("bool", shown))
    run = partial(getattr(pgdense, name), db.url, "t", key="k", filter="shown", **arguments)
    run(output="r")
    db.run("ALTER TABLE r ADD note text; UPDATE r SET note = 'kept'")
    db.run("UPDATE t SET shown = id > 1 AND (id % 2 = 0 OR NOT shown)")
    statements.clear()
    pgdense.refresh(db.url, "r")
    assert not any("CREATE UNLOGGED" in statement for statement in statements)
    run(output="fresh")

    def rows(table):  # whose clusters may have other ids
        query = f"SELECT (to_jsonb(r) - 'cluster_id' - 'note')::text FROM {table} r"
        return sorted(db.column(query))

    for suffix in ("", "_memberships")[: 1 + (name != "optics")]:
        assert rows(f"r{suffix}") == rows(f"fresh{suffix}")
    stayed = sum(shown[1::2])
    assert db.value("SELECT count(note) FROM r") == stayed
    for result in ("r", "fresh"):
        pgdense.drop(db.url, result)


@pytest.mark.parametrize("copies", [False, True])
def test_text_in_another_encoding(db, monkeypatch, copies):
    db.points([0, 1], k=("text", ["é", "ü"]))
    monkeypatch.setattr(ClientSession, "should_copy", lambda _, rows: copies and rows > 0)
    latin = db.session()
    latin.execute("SET client_encoding = 'LATIN1'")
    pgdense.dbscan(latin, "t", output="r", eps=2, min_points=2, key="k")
    assert db.value("SELECT count(*) FROM r JOIN t USING (k)") == 2


def test_a_key_need_not_pass_its_domains_newer_checks(db):
    db.run("CREATE DOMAIN code AS text")
    db.points([0, 1], k=("code", "ab"))
    db.run("ALTER DOMAIN code ADD CHECK (VALUE <> 'a') NOT VALID")
    assert db.dbscan(eps=2, min_points=2, key="k").counts["core"] == 2
