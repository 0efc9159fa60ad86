"""Figures show what the tables hold, and the report works in a browser with no network."""

import os
import shutil
from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from pgdense.plots import maps, style
from pgdense.postgres.results import plot_queries
from tests.support.commands import run
from tests.support.runs import ARGUMENTS, call, load_events

HOSTILE = "</script><img src=x onerror=alert(1)> $\\frac$ & co"
KINDS = [
    ("dbscan", {"eps": "2 km"}, ["map", "k_distance"]),
    ("optics", {}, ["reachability", "hierarchy"]),
    ("hdbscan", {"group_by": "g"}, ["hierarchy", "k_distance"]),
    ("fuzzy_dbscan", ARGUMENTS["fuzzy_dbscan"], ["memberships"]),
    ("st_dbscan", ARGUMENTS["st_dbscan"], ["timeline"]),
]


def coloured_share(path):
    return (np.ptp(imread(path)[:, :, :3], axis=2) > 0.2).mean()


def rectangles(collection):
    """Return the left, bottom, right and top of each rectangle."""
    return np.array([path.get_extents().extents for path in collection.get_paths()])


def is_grey(collection):
    return np.array([to_hex(each) not in style.PALETTE for each in collection.get_facecolors()])


def check_map(db, figure):
    """Each row is a dot at its latitude, and each cluster has one colour, which is not grey."""
    dots = figure.axes[0].collections[-1]
    rows = db.rows(
        "SELECT ST_Y(geom), cluster_id FROM t JOIN r USING (id) WHERE role <> 'skipped' ORDER BY 1"
    )
    latitudes, clusters = zip(*rows, strict=True)
    northwards = np.argsort(dots.get_offsets()[:, 1])
    assert dots.get_offsets()[northwards, 1].tolist() == pytest.approx(latitudes, abs=1e-9)
    assert is_grey(dots)[northwards].tolist() == [cluster is None for cluster in clusters]
    colours = map(to_hex, dots.get_facecolors()[northwards])
    assert len(set(zip(clusters, colours, strict=True))) == len(set(clusters)) > 2


def check_k_distance(db, figure):
    """The curve is that of `suggest` for the same rows."""
    parameters = db.value("SELECT parameters FROM r_run")
    same = {name: parameters[name] for name in ("min_points", "group_by")}
    pgdense.suggest(db.url, "t", output="choices", **same)
    curve = db.rows("SELECT core_share, eps FROM choices_curve ORDER BY core_share")
    assert figure.axes[0].lines[0].get_xydata() == pytest.approx(np.array(curve))


def check_reachability(db, figure):
    [bars] = figure.axes[0].collections
    rows = db.rows("SELECT reachability, cluster_id FROM r WHERE ordering > 0 ORDER BY ordering")
    top = figure.axes[0].get_ylim()[1]
    assert rectangles(bars)[:, 3] == pytest.approx([height or top for height, _ in rows])
    assert is_grey(bars).tolist() == [cluster is None for _, cluster in rows]


def check_hierarchy(db, figure):
    [boxes] = figure.axes[0].collections
    left, _, right, top = rectangles(boxes).T
    nodes = db.rows(
        "SELECT size, least(high, %s), cluster_id IS NOT NULL FROM r_tree"
        " ORDER BY size DESC, high DESC",
        [figure.axes[0].get_ylim()[1]],
    )
    sizes, highs, is_selected = np.array(nodes).T
    assert (right - left, top) == (pytest.approx(sizes), pytest.approx(highs))
    assert sorted((right - left)[~is_grey(boxes)].round()) == sorted(sizes[is_selected == 1])


def check_memberships(db, figure):
    dots, bars = figure.axes[0].collections[-1], figure.axes[1].patches
    assert len(dots.get_offsets()) == db.value("SELECT count(*) FROM r WHERE role <> 'skipped'")
    counts = dict(
        db.rows(
            "SELECT least(width_bucket(membership, 0, 1, 16), 16), count(*) FROM r"
            " WHERE cluster_id > 0 GROUP BY 1"
        )
    )
    assert [bar.get_width() for bar in bars] == [counts.get(bar, 0) for bar in range(1, 17)]


def check_timeline(db, figure):
    counts, periods = figure.axes
    days = db.rows(
        "SELECT count(*), count(cluster_id) FROM t JOIN r USING (id) WHERE role <> 'skipped'"
        " GROUP BY at ORDER BY at"
    )
    assert list(zip(*(steps.get_data().values for steps in counts.patches), strict=True)) == days
    spans = db.rows(
        "SELECT started_at::date - '1970-01-01', ended_at::date - '1970-01-01' FROM r_clusters"
        " ORDER BY cluster_id LIMIT 25"
    )
    assert sorted(tuple(line.get_xdata()) for line in periods.lines) == sorted(spans)


CHECKS = {
    "map": check_map,
    "k_distance": check_k_distance,
    "reachability": check_reachability,
    "hierarchy": check_hierarchy,
    "memberships": check_memberships,
    "timeline": check_timeline,
}


@pytest.mark.parametrize(("name", "arguments", "kinds"), KINDS)
def test_every_kind_with_rows_and_without(db, tmp_path, name, arguments, kinds):
    load_events(db)
    for condition in ("true", "id = 2", "false"):
        made = call(db, name, filter=condition, **arguments)
        for kind in kinds:
            figure = made.plot(kind, tmp_path / "figure.png")
            assert (coloured_share(tmp_path / "figure.png") > 0.002) == (condition == "true")
            if condition == "true":
                CHECKS[kind](db, figure)


def test_a_map_is_true_to_shape_across_the_antimeridian(db):
    db.points([(179.9, 60), (-179.9, 60), (179.9, 60.1), (-179.9, 60.1), (-179, 60)], 4326)
    [axes] = db.dbscan(eps="20 km", min_points=2).plot().axes
    dots = axes.transData.transform(axes.collections[-1].get_offsets())
    assert axes.get_aspect() == 1
    assert len(dots) == 5
    # At 60 degrees, 0.2 of longitude is as long as 0.1 of latitude.
    across, up = np.ptp(axes.collections[-1].get_offsets()[1:], axis=0)
    assert across == pytest.approx(up, rel=0.01)
    assert "180°" in [label.get_text() for label in axes.get_xticklabels()]


@pytest.mark.every_server
def test_a_large_result_is_sampled_and_counted_into_pixels(db, tmp_path, monkeypatch):
    monkeypatch.setattr(plot_queries, "_MOST_ROWS", 4000)
    monkeypatch.setattr(maps, "_MOST_DOTS", 1000)
    db.points(city(8000))
    figure = db.dbscan(eps=700, outline="none").plot(to=tmp_path / "map.png")
    assert len(figure.axes[0].images) == 1
    assert "a sample of 50.0% of the rows" in [text.get_text() for text in figure.legends[0].texts]
    assert coloured_share(tmp_path / "map.png") > 0.0005


def test_shapes_from_the_shell(db, tmp_path):
    ring = "POLYGON((0 0, 9 0, 9 9, 0 9, 0 0), (3 3, 6 3, 6 6, 3 6, 3 3))"
    db.shapes([ring, "LINESTRING(10 0, 20 5)", "POINT(40 0)", None])
    db.dbscan(eps=2, min_points=2)
    assert run("plot", "r", "--to", tmp_path / "map.svg", "--db", db.url)[0] == 0
    assert ElementTree.parse(tmp_path / "map.svg").getroot().tag.endswith("svg")
    status, _, said = run(
        "plot", "r", "--to", tmp_path / "a.png", "--kind=timeline", "--db", db.url
    )
    assert (status, "Its kinds are map, k_distance" in said, "Traceback" in said) == (
        2,
        True,
        False,
    )


@pytest.mark.every_server
def test_the_curve_of_suggest_marks_its_knee(db):
    db.points(city(2000))
    found = pgdense.suggest(db.url, "t", output="choices")
    [knee] = [each for each in found["suggestions"] if each["knee"]]
    [note] = [
        t for t in pgdense.plot(db.url, "choices").axes[0].texts if "suggested" in t.get_text()
    ]
    assert note.xy[1] == knee["eps"]


def test_others_see_the_result_alone(db):
    db.points([0, 1, 50])
    db.dbscan(eps=2, min_points=2)
    role, url = db.role()
    db.run(f"GRANT SELECT ON r, r_clusters, r_run TO {role}")
    db.run("""UPDATE r_run SET parameters = parameters || '{"filter": "1 / 0 = 1"}'""")
    assert len(pgdense.plot(url, "r").axes[0].collections[-1].get_offsets()) == 1
    db.run("DROP TABLE t")
    assert len(pgdense.plot(db.url, "r").axes[0].collections[-1].get_offsets()) == 1


@pytest.mark.parametrize(
    ("to", "message"), [("map.jpeg2", "format"), ("no/map.png", "cannot write")]
)
def test_bad_files(db, tmp_path, to, message):
    db.points([0])
    with pytest.raises(PgdenseError, match=message):
        db.dbscan(eps=1).plot(to=tmp_path / to)


@pytest.fixture
def page():
    chromium = os.environ.get("PGDENSE_TEST_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("no chromium to run, on the path or in PGDENSE_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_context(offline=True).new_page()


def test_the_report_in_a_browser(db, tmp_path, page):
    points = city(3000) + np.array([450_000, 5_000_000])
    db.points(points, **{'"<b>"': ("text", [HOSTILE] * 3000)})
    quoted, condition = '"<i>$x$"', f"\"<b>\" <> '{HOSTILE}!'"
    made = db.dbscan(eps="900 m", output=quoted, group_by="<b>", filter=condition)
    assert run("report", quoted, "--to", tmp_path / "report.html", "--db", db.url)[0] == 0
    troubles, requests = [], []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert page.inner_text("h1") == quoted
    assert page.locator("tbody tr").count() == made.counts["clusters"]
    assert page.inner_text("tbody td:last-child") == HOSTILE
    assert condition in page.locator("dd").all_inner_texts()
    assert page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)") == [1600] * 2

    def picture():
        page.evaluate("new Promise(requestAnimationFrame)")
        return page.eval_on_selector("canvas", "canvas => canvas.toDataURL()")

    whole, scale, box = picture(), page.inner_text("#scale"), page.locator("canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 80, y + 30, steps=3)
    page.mouse.up()
    panned = picture()
    for _ in range(6):
        page.mouse.wheel(0, -100)
    page.wait_for_function(
        "before => document.getElementById('scale').innerText != before", arg=scale
    )
    assert len({whole, panned, picture()}) == 3
    page.click("#all")
    assert picture() == whole

    size = db.value('SELECT size FROM "<i>$x$_clusters" WHERE cluster_id = 1')
    page.click("tbody tr")
    assert page.inner_text("#picked") == f"Cluster 1: {size:,} rows"
    page.click("canvas", position={"x": 60, "y": 300})
    assert "Cluster 1:" not in page.inner_text("#picked")
    page.click("canvas")
    assert page.inner_text("#picked").startswith("Cluster 1:")
    assert troubles == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


@pytest.mark.every_server
def test_a_timeline_of_dates_with_a_sentinel(db):
    days = [date(2020, 1, 1) + timedelta(n // 2) for n in range(360)] + [date.max, date.min]
    db.points([0] * 362, day=("date", days), membership=("text", [f"k{n}" for n in range(362)]))
    made = call(db, "st_dbscan", eps=1, time_eps="1 day", key="membership", min_points=1)
    figure = made.plot("timeline")
    figure.draw_without_rendering()
    assert set(figure.axes[0].patches[0].get_data().values) == {4}


@pytest.mark.every_server
def test_a_source_that_was_reprojected_since(db):
    db.points([(500_000, 5e6), (500_900, 5e6)])
    made = db.dbscan(eps=1000, min_points=2)
    db.run("ALTER TABLE t ALTER geom TYPE geometry(Point, 4326) USING ST_Transform(geom, 4326)")
    dots = made.plot().axes[0].collections[-1].get_offsets()
    assert sorted(dots[:, 0]) == pytest.approx([500_000, 500_900])
