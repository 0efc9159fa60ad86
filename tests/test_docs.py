"""The manual's examples run, and do what their pages say.

Those that cannot run are marked py, or not at all.
"""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from sklearn.cluster import DBSCAN

from docs import generate
from pgdense.cli import demo
from tests.support.commands import run

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = [
    pytest.param(f"{page.stem}-{number}", language, code, id=f"{page.stem}-{number}")
    for page in sorted(DOCS.glob("*.md"))
    for number, (language, code) in enumerate(
        re.findall(r"^```(python|sql|sh)\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]


OUTPUT = re.compile(r"""(?:output ?=>? ?['"]|--output )(\w+)""")
FILE_CONTENTS = {".png": b"\x89PNG", ".pdf": b"%PDF", ".svg": b"<svg", ".html": b"<canvas"}

SAME_GROUPING = (
    "SELECT count({0}) > 100 AND bool_and(({0} IS NULL) = ({1} IS NULL))"
    " AND count(DISTINCT {0}) = count(DISTINCT {1})"
    " AND count(DISTINCT {0}) = count(DISTINCT {0} || ' ' || {1})"
)
# These are true after an example, as the page around it says.
SQL_CLAIMS = {
    # At min_points 3 no border is in reach of two clusters, so the tools must agree on every row.
    "coming-from-0": "SELECT count(*) > 500 AND count(*) = (SELECT count(*) FROM ours)"
    " AND count(*) = (SELECT count(*) FROM theirs) FROM ours o JOIN theirs t USING (size, people)"
    " WHERE ST_HausdorffDistance(o.outline, t.outline) < 0.004",
    "coming-from-1": SAME_GROUPING.format("o.cluster_id", "country || t.cluster_id")
    + " FROM ours o JOIN theirs t USING (id) JOIN demo_places USING (id)",
    "coming-from-2": SAME_GROUPING.format("ours", "theirs") + " FROM shops",
    "rows-0": "SELECT sum(people) = (SELECT sum(population) FROM metros JOIN demo_places"
    " USING (id, name, geom) WHERE cluster_id > 0) FROM metros_clusters",
    "rows-1": "SELECT count(cluster_id) > 0 AND count(*) = 22749 FROM in_metros",
    "fuzzy-0": "SELECT min(membership) >= 0.5 FROM soft WHERE cluster_id > 0",
    "fuzzy-2": "SELECT count(*) > count(DISTINCT id) FROM shared_memberships",
    "fuzzy-3": "SELECT bool_and((core_probability > 0.5) = (role = 'core')) FROM likely",
    "hierarchies-2": "SELECT bool_and((core_distance <= 25000) = (role = 'core')) FROM ordered",
    "hierarchies-3": "SELECT min(size) >= 30 AND count(*) > (SELECT count(*) FROM nested_clusters)"
    " FROM finer_clusters",
    "live-maps-0": "SELECT bool_or(country = 'BE') AND count(*) < 2000"
    " FROM home JOIN demo_places USING (id)",
    "live-maps-1": "SELECT length(town_tiles(6, 32, 21)) > 100 AND town_tiles(6, 5, 30) = ''"
    " AND length(town_tiles(0, 0, 0)) > 1000",
    "objects-0": "SELECT array_agg(size) = '{20}' FROM routes_clusters",
    "objects-3": "SELECT size = 9 AND round(ST_Area(outline)) = 9 FROM blocks_clusters",
    "pictures-0": "SELECT min(size) >= 150 FROM valleys_clusters",
    "pictures-1": "SELECT min(size) >= 100 FROM nests_clusters",
    "qgis-0": "SELECT count(*) = (SELECT count(*) FROM demo_places) FROM mapped_places",
    "refresh-0": "SELECT count(*) = (SELECT count(*) FROM demo_places) FROM metros",
    "refresh-1": "SELECT bool_and(population <= 30000) AND count(cluster_id) > 0"
    " FROM small JOIN demo_places USING (id)",
    "space-time-0": "SELECT bool_and(started_at <= ended_at) FROM waves_clusters",
    "varied-density-0": "SELECT array_agg(DISTINCT eps) = '{10000, 30000, 90000}'"
    " FROM given_clusters",
    "varied-density-1": "SELECT min(size) >= 8 FROM even_clusters",
}


def has_labels_from_0(example):
    labels = np.unique(example.names["labels_from_0"]).tolist()
    return len(labels) > 2 and labels == list(range(-1, len(labels) - 1))


def has_the_cores_of_scikit_learn(example):
    theirs = DBSCAN(eps=0.03, min_samples=4).fit(example.names["xy"])
    return np.array_equal(np.flatnonzero(example.names["found"].core), theirs.core_sample_indices_)


def prints_its_counts(example):
    return f"{example.names['run'].counts['clusters']:,} clusters in 22,749 rows" in example.printed


OTHER_CLAIMS = {
    "coming-from-3": has_labels_from_0,
    "getting-started-2": prints_its_counts,
    "large-tables-0": lambda example: "blocks" in example.printed,
    "python-0": prints_its_counts,
    "python-1": has_the_cores_of_scikit_learn,
    "python-2": lambda example: "towns_clusters" in str(json.loads(example.last_printed)),
}


def run_example(db, language, code, capsys):
    """Return the variables that an example has set, and what it has printed."""
    names, printed = {"db": db.url}, [""]
    if language == "python":
        exec(code, names)
        printed.append(capsys.readouterr().out)
    elif language == "sql":
        for statement in code.split(";\n")[:-1]:
            # The count is -1 for a statement that has none, such as CALL.
            assert db.run(statement).rowcount != 0, statement
    else:
        for line in code.splitlines():
            status, out, err = run(*line.split()[1:], PGDENSE_DB=db.url)
            assert (status, bool(out)) == (0, True), err
            printed.append(out)
    return SimpleNamespace(names=names, printed="".join(printed), last_printed=printed[-1])


@pytest.fixture(scope="module")
def demo_places(database_url):
    url = make_conninfo(database_url, options="-c search_path=public")
    demo.load_places(url)
    yield
    with psycopg.connect(url) as connection:
        connection.execute("DROP TABLE demo_places CASCADE")


@pytest.mark.parametrize(("name", "language", "code"), EXAMPLES)
def test_example(demo_places, in_server, name, language, code, tmp_path, monkeypatch, capsys):
    db = in_server
    monkeypatch.chdir(tmp_path)
    example = run_example(db, language, code, capsys)

    outputs = OUTPUT.findall(code)
    assert outputs or name in SQL_CLAIMS | OTHER_CLAIMS or "assert " in code, (
        "nothing checks this example"
    )
    for output in outputs:
        if re.search(r"\bdrop\b|--dry-run", code):
            assert output not in db.tables()
        elif f"{output}_curve" in code:
            assert db.value(f"SELECT count(*) FROM {output}") >= 4
        elif "assign" not in code:
            sizes = db.value(f"SELECT sum(size) FROM {output}_clusters")
            assert sizes == db.value(f"SELECT count(cluster_id) FROM {output}") > 0
    for file in map(Path, re.findall(r"\w+\.(?:png|pdf|svg|html)\b", code)):
        assert FILE_CONTENTS[file.suffix] in file.read_bytes()
    if name in SQL_CLAIMS:
        assert db.column(SQL_CLAIMS[name]) == [True]
    if name in OTHER_CLAIMS:
        assert OTHER_CLAIMS[name](example)


@pytest.mark.every_server
def test_the_demo_has_its_places(demo_places, db):
    assert db.value("SELECT count(geom) FROM demo_places") == 22_749


def test_every_claim_has_its_example():
    assert {*SQL_CLAIMS, *OTHER_CLAIMS} <= {example.id for example in EXAMPLES}


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_generated_files_are_current():
    assert [path for path, text in generate.generated().items() if path.read_text() != text] == []
