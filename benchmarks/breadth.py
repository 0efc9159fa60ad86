"""Every algorithm, through every interface, on data that nothing was tuned to."""

from collections.abc import Callable
from functools import partial

import numpy as np

import pgdense
from benchmarks.calls import both_runners
from benchmarks.harness import Bench, heading, row
from benchmarks.points import command_line
from benchmarks.variants import CALLS, MEASURES

SIZES = (1000, 100_000, 1_000_000)
ALGORITHMS = {
    "dbscan": {"eps": "50 m", "min_points": 10},
    "optics": {"min_points": 10, "max_eps": "200 m"},
    "hdbscan": {"min_points": 10, "min_cluster_size": 50},
    **{name: arguments for name, arguments in CALLS.items() if " " not in name},
}
# How each kind of input differs from the plain one: its table's suffix, and arguments.
INPUTS = {
    "spheroid": ("", {"geometry": "geog"}),
    "thin lines": ("", {"geometry": "on_lines"}),
    "duplicates": ("", {"geometry": "piled"}),
    "small groups": ("", {"group_by": "lot"}),
    "uuid keys": ("", {"key": "uuid"}),
    "view": ("_view", {}),
}


def villages(count: int) -> np.ndarray:
    """Discs of 20 to 2,000 rows and 10% noise, at the same density for any count."""
    rng, side = np.random.default_rng(1), 80 * count**0.5
    sizes = np.exp(rng.uniform(np.log(20), np.log(2000), count // 400 + 1))
    village = rng.choice(len(sizes), count, p=sizes / sizes.sum())
    radii = np.sqrt(sizes * rng.uniform(20, 120, len(sizes)))[village] * np.sqrt(rng.random(count))
    angles = rng.uniform(0, 2 * np.pi, count)
    points = rng.uniform(0, side, (len(sizes), 2))[village]
    points += radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    is_noise = rng.random(count) < 0.1
    points[is_noise] = rng.uniform(0, side, (is_noise.sum(), 2))
    return points + np.array([460_000, 5_000_000])


def load(bench: Bench, count: int) -> str:
    """Slanted lines are 500 m apart, duplicates are snapped to 200 m, and a group is a hectare."""
    bench.load(f"villages_{count}", villages(count), 32633)
    x, y, table = "ST_X(geom)", "ST_Y(geom)", f"broad_{count}"
    bench.derive(
        table,
        f"SELECT id, geom, {MEASURES}, md5(id::text)::uuid AS uuid,"
        f" (floor({x} / 100) * 10000 + floor({y} / 100))::int AS lot,"
        " ST_Transform(geom, 4326)::geography(Point, 4326) AS geog,"
        " ST_SnapToGrid(geom, 200)::geometry(Point, 32633) AS piled,"
        f" ST_Point({x}, round(({y} - 0.3 * {x}) / 500) * 500 + 0.3 * {x}, 32633)"
        f"::geometry(Point, 32633) AS on_lines FROM villages_{count}",
    )
    bench.sql(
        f"CREATE OR REPLACE VIEW {table}_view AS SELECT id, at, accuracy,"
        f" ST_Translate(geom, 1, 1) AS geom FROM {table} WHERE id >= 0"
    )
    return table


def _ways(
    bench: Bench, name: str, table: str, given: dict[str, object]
) -> dict[str, Callable[[], object]]:
    arguments = {"output": "ours", "geometry": "geom", **ALGORITHMS[name], **given}
    named = ", ".join(f"{parameter} => {value!r}" for parameter, value in arguments.items())
    options = [f"--{option.replace('_', '-')}={value}" for option, value in arguments.items()]
    return {
        "Python": partial(getattr(pgdense, name), bench.url, table, **arguments),
        "SQL": partial(bench.sql, f"CALL pgdense.{name}('{table}', {named})"),
        "CLI": partial(command_line, name, table, *options, "--db", bench.url),
    }


def interfaces(bench: Bench) -> None:
    tables = [load(bench, count) for count in SIZES]
    heading(
        "Seconds through Python / SQL / the CLI, on the plane",
        "Algorithm",
        *(f"{n:,} rows" for n in SIZES),
    )
    with both_runners(bench):
        for name in ALGORITHMS:
            ways = [_ways(bench, name, table, {}).values() for table in tables]
            times = [
                [bench.seconds_to_write(way, index == 0, 1 if index else 3) for way in each]
                for index, each in enumerate(ways)
            ]
            row(f"`{name}`", *(" / ".join(f"{took:.2g}" for took in each) for each in times))


def inputs(bench: Bench) -> None:
    for count in SIZES:
        table, repeats = load(bench, count), 3 if count == SIZES[0] else 1
        heading(
            f"{count:,} rows from Python: seconds, and then times as long",
            "Algorithm",
            "plain",
            *INPUTS,
        )
        for name in ALGORITHMS:
            plain = bench.seconds_to_write(
                _ways(bench, name, table, {})["Python"], repeats > 1, repeats
            )
            cells = []
            for suffix, given in INPUTS.values():
                if name == "ao_dbscan" and "group_by" in given:
                    cells.append("")
                    continue
                work = _ways(bench, name, table + suffix, given)["Python"]
                cells.append(f"{bench.seconds_to_write(work, repeats > 1, repeats) / plain:.1f}")
            row(f"`{name}`", f"{plain:.2g}", *cells)


BENCHMARKS = (interfaces, inputs)
