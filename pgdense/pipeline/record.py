"""What a run says about itself: the row of OUTPUT_run, and its hints."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

import pgdense
from pgdense.algorithms.labels import NONE, ROLES, Labels, partition_scores
from pgdense.compute.kernels import Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import MEASURES, sum_of_hashes
from pgdense.postgres.reading.groups import group_hashes
from pgdense.postgres.reading.source import MEASURE_PARAMETERS, Source
from pgdense.postgres.results.layout import FORMAT_VERSION, FUZZY
from pgdense.postgres.session import CALLER_SETTINGS
from pgdense.scan.parts import Part, Scan
from pgdense.scan.task import Task
from pgdense.spec.units import Distance

# The parameters that loosen a run as they grow, and those that tighten it.
_LOOSER = ("eps", "max_eps", "eps_low", "eps_high", "time_eps", "value_eps")
_TIGHTER = ("min_points", "min_weight", "min_points_low", "min_cardinality")
_TIGHTER_IF_GIVEN = ("relative_cardinality", "min_membership")
_NOT_RECORDED = ("source", "output", "replace", "stored", "earlier", "scheduler", "dry_run")


@dataclass(frozen=True)
class Facts:
    """About the rows of any number of parts."""

    totals: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    largest_time: float = 0.0

    def __add__(self, other: "Facts") -> "Facts":
        largest = max(self.largest_time, other.largest_time)
        return Facts(self.totals + other.totals, self.skipped + other.skipped, largest)


def facts_of(part: Part, labels: Labels) -> Facts:
    rows, found = part.rows, part.found
    totals = {role: int(np.count_nonzero(labels.role == code)) for code, role in enumerate(ROLES)}
    totals |= {
        "candidate_pairs": found.candidate_pairs,
        "exact_distances": found.exact_distances,
        "hashes": rows.fingerprint(group_hashes(part.group_values)),
        "at_origin": _clustered_at_origin(part, labels),
        "squares": labels.memberships.squares() if labels.memberships else 0,
    }
    largest = 0.0 if rows.times is None else np.abs(rows.times[rows.valid]).max(initial=0)
    return Facts(Counter(totals), Counter(_skip_reasons(part)), float(largest))


def _clustered_at_origin(part: Part, labels: Labels) -> int:
    """Points at (0 0), where failed GPS fixes and failed geocoding end up."""
    if part.features is not None:
        return 0
    rows = np.flatnonzero(part.rows.places[:, 0] == 0)
    rows = rows[(part.rows.places[rows, 1] == 0) & (labels.cluster[rows] != NONE)]
    if part.shapes is None:
        return len(rows)
    return int(np.count_nonzero(part.shapes.starts[rows + 1] - part.shapes.starts[rows] == 1))


def _skip_reasons(part: Part) -> dict[str, int]:
    left = part.rows.complete
    incomplete = len(left) - int(np.count_nonzero(left))
    reasons = {"NULL or non-finite feature": incomplete}
    if part.features is None:
        reasons = {
            "NULL geometry": part.null_geometries,
            "empty or non-finite geometry": incomplete - part.null_geometries,
        }
    for name, known in part.rows.known().items():
        reason = "NULL weight" if name == "weight" else f"NULL or non-finite {name}"
        reasons[reason], left = int(np.count_nonzero(left & ~known)), left & known
    return reasons


def fingerprint_of(task: Task, scan: Scan, facts: Facts) -> str:
    """A shape counts by its middle and, where all are in one part anyway, by every vertex."""
    total, whole = facts.totals["hashes"] + task.selection.key_hash(), scan.whole
    if whole and (task.needs_all_rows or whole.features is not None):
        for values in (whole.shapes and whole.shapes.vertices, whole.features):
            if values is not None:
                total += sum_of_hashes(np.arange(len(values)), values)
    return f"{total % 2**64:016x}"


def has_same_rows(task: Task, scan: Scan, fingerprint: str) -> bool:
    """As the earlier result. Releases before 0.3 hashed a real with only six digits."""
    earlier, measures = task.arguments["earlier"], task.selection.source.measures
    reals = [MEASURES[name] for name, column in measures.items() if column.base == "float4"]
    if reals and earlier["pgdense_version"].startswith(("0.1.", "0.2.")):
        hashes = scan.parts.map(_rounded_hashes, dict.fromkeys(range(len(scan.parts)), (reals,)))
        fingerprint = fingerprint_of(task, scan, Facts(Counter(hashes=sum(hashes))))
    return fingerprint == earlier["fingerprint"]


def _rounded_hashes(part: Part, pool: Pool, reals: list[str]) -> int:
    rounded: dict[str, Any] = {
        name: np.fromiter(
            (float(f"{real:.6g}") for real in getattr(part.rows, name).astype(np.float32)), float
        )
        for name in reals
    }
    return replace(part.rows, **rounded).fingerprint(group_hashes(part.group_values))


def make_record(
    algorithm: str, task: Task, scan: Scan, facts: Facts, clusters: int, fingerprint: str
) -> dict[str, Any]:
    source, totals = task.selection.source, facts.totals
    roles = {role: totals[role] for role in ROLES}
    rows, timings = sum(roles.values()), task.progress.timings | {"total": task.progress.elapsed}
    scores = partition_scores(totals["squares"], rows - roles["skipped"], clusters)
    return {
        "format_version": FORMAT_VERSION,
        "pgdense_version": pgdense.__version__,
        "created_at": datetime.now(UTC).isoformat(),
        "algorithm": algorithm,
        "parameters": _recorded(task.arguments, source),
        "chosen": dict(scan.whole.found.chosen) if scan.whole else {},
        "source": source.name,
        "fingerprint": fingerprint,
        "space": "features" if source.features else scan.space.name,
        "unit": unit_of(task, scan),
        "settings": task.selection.session.settings(CALLER_SETTINGS),
        "counts": {"rows": rows, "clusters": clusters, **roles, "blocks": scan.blocks},
        "skipped": dict(+facts.skipped),
        "candidate_pairs": totals["candidate_pairs"],
        "exact_distances": totals["exact_distances"],
        "timings": {step: round(seconds, 4) for step, seconds in timings.items()},
    } | (scores if algorithm in FUZZY else {})


def unit_of(task: Task, scan: Scan) -> str:
    return "feature unit" if task.selection.source.features else scan.space.unit


def _recorded(arguments: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """The arguments that would repeat the run."""
    given = {
        name: _as_given(value) for name, value in arguments.items() if name not in _NOT_RECORDED
    }
    if source.features:
        given["features"] = [column.name for column in source.features]
    if "group_by" in given:
        given["group_by"] = [column.name for column in source.groups] or None
    return (
        given
        | {
            "geometry": source.geometry and source.geometry.name,
            "key": [column.name for column in source.key],
        }
        | {MEASURE_PARAMETERS[name]: column.name for name, column in source.measures.items()}
    )


def _as_given(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_given(each) for each in value]
    return (
        str(value) if isinstance(value, Distance) or callable(value) or value == math.inf else value
    )


def hints(sizes: Ints, report: Mapping[str, Any], facts: Facts, task: Task) -> list[str]:
    found = stack_hints(report["chosen"], report["unit"], task.arguments)
    found += _parameter_hints(sizes, report, task.arguments)
    # With no reference system, the origin is a place like any other.
    if (count := facts.totals["at_origin"]) > 1 and task.selection.srid:
        found.append(
            f"{count:,} clustered rows lie at exactly (0 0), which often stands for an unknown"
            " position. If so, leave them out with a filter."
        )
    return found


def stack_hints(chosen: Mapping[str, Any], unit: str, arguments: Mapping[str, Any]) -> list[str]:
    if not (least := chosen.get("min_eps")) or arguments.get("eps"):  # then eps gives the labels
        return []
    if isinstance(least, list):
        amount = f"{least[0]:g} to {least[-1]:g} {unit}, by group"
    else:
        amount = f"{least:g} {unit}"
    if "min_eps" not in arguments:
        return [f"Rows share positions, so no eps is below {amount}."]
    return [
        f"Rows share positions, so no cluster splits below {amount}. Give min_eps to change that."
    ]


def _parameter_hints(
    sizes: Ints, report: Mapping[str, Any], arguments: Mapping[str, Any]
) -> list[str]:
    counts = report["counts"]
    valid = counts["rows"] - counts["skipped"]
    if not valid:
        cause = "the filter" if arguments["filter"] and not counts["rows"] else "the source"
        return [f"There was no row to cluster. Check {cause}."]
    looser = [name for name in _LOOSER if arguments.get(name)]
    tighter = [name for name in _TIGHTER if name in arguments]
    tighter += [name for name in _TIGHTER_IF_GIVEN if arguments.get(name)]
    if not counts["clusters"]:
        tighter += ["min_cluster_size"] * ((arguments["min_cluster_size"] or 0) > 1 or not tighter)
        advice = [
            *(f"a larger {name}" for name in looser),
            *(f"a smaller {name}" for name in tighter),
        ]
        return [f"Every row is noise. Try {', or '.join(advice)}."]
    if sizes[0] >= 0.9 * valid:
        given = arguments.get("min_eps")
        if given.amount if given else "min_eps" in arguments and report["chosen"].get("min_eps"):
            looser.append("min_eps")
        advice = [f"a smaller {name}" for name in looser]
        advice += (
            ["cut leaf"] if arguments.get("cut") == "eom" else [f"a larger {n}" for n in tighter]
        )
        share = sizes[0] / valid
        return [
            f"One cluster holds {share:.0%} of the rows."
            f" Try {', or '.join(advice) or 'another cut or criterion'}."
        ]
    return []
