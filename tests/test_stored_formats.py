"""What an earlier release stored still opens whole."""

from pathlib import Path

import pgdense


def test_format_1(db, tmp_path):
    db.run(Path(__file__).with_name("format_1.sql").read_text())
    db.run("UPDATE r_run SET source = %s", [f"{db.schema}.t"])
    db.run("CREATE VIEW kept AS SELECT * FROM r, r_run")
    labels = db.labels()
    assert labels == [1, 1, 1, 1, 2, 2, 2, None]
    assert pgdense.recut(db.url, "r", cut="leaf").counts["clusters"] == 2
    assert not any(pgdense.refresh(db.url, "r").changed.values())
    assert db.labels() == labels
    assert pgdense.report(db.url, "r", to=tmp_path / "r.html").stat().st_size > 10_000
    db.run("DROP VIEW kept")
    assert len(pgdense.drop(db.url, "r")) == 5
