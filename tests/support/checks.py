"""These assertions about a result hold for every kind of source."""

import pytest

every_style = pytest.mark.parametrize("outline", ["convex", "concave", "dissolve"])


def assert_valid_and_covering(db, source="t"):
    assert db.value("SELECT count(*) FROM r_clusters") > 0
    assert (
        db.column("SELECT ST_IsValidReason(outline) FROM r_clusters WHERE NOT ST_IsValid(outline)")
        == []
    )
    missed = f"FROM {source} JOIN r USING (id) JOIN r_clusters USING (cluster_id)"
    assert (
        db.column(f"SELECT id {missed} WHERE ST_Covers(outline, geom::geometry) IS NOT TRUE") == []
    )
    assert db.value("SELECT bool_and(area_m2 > 0) FROM r_clusters")


def assert_blocks_change_nothing(db, memory, source="t", **arguments):
    assert db.dbscan(source, **arguments).counts["blocks"] == 1
    whole = db.contents()
    run = db.dbscan(source, memory=memory, threads=1, **arguments)
    assert db.contents() == whole
    return run.counts
