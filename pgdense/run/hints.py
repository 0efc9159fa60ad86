"""Hints are the advice that goes with a run's summary."""

from collections.abc import Mapping
from typing import Any

from pgdense.compute.kernels import Ints
from pgdense.spec.request import Request


def hints(request: Request, report: Mapping[str, Any], sizes: Ints, at_origin: int) -> list[str]:
    found = stack_hints(request, report["chosen"], report["unit"])
    found += _parameter_hints(request, report, sizes)
    if "numbered" in report["parameters"]:
        found.append("The rows have no usable key, so each has a row_id and all its columns.")
    # With no reference system, the origin is a place like any other.
    if at_origin > 1 and report["srid"]:
        found.append(
            f"{at_origin:,} clustered rows lie at exactly (0 0), which often stands for an unknown"
            " position. If so, leave them out with a filter."
        )
    return found


def stack_hints(request: Request, chosen: Mapping[str, Any], unit: str) -> list[str]:
    least = chosen.get("min_eps")
    if not least or request.arguments.get("eps"):  # an eps gives the labels itself
        return []
    if isinstance(least, list):
        amount = f"{least[0]:g} to {least[-1]:g} {unit}, by group"
    else:
        amount = f"{least:g} {unit}"
    if "min_eps" not in request.arguments:
        return [f"Rows share positions, so no eps is below {amount}."]
    return [
        f"Rows share positions, so no cluster splits below {amount}. Give min_eps to change that."
    ]


def _parameter_hints(request: Request, report: Mapping[str, Any], sizes: Ints) -> list[str]:
    counts, arguments = report["counts"], request.arguments
    valid = counts["rows"] - counts["skipped"]
    if not valid:
        cause = "the filter" if request.filter and not counts["rows"] else "the source"
        cause = "around, and its SRID" if request.around else cause
        return [f"There was no row to cluster. Check {cause}."]
    advice = {each.name: each.parameter.loosen or "" for each in request.declaration.arguments}
    given = [name for name, how in advice.items() if arguments[name] or how == "smaller"]
    looser = [name for name in given if advice[name] == "larger"]
    tighter = [name for name in given if advice[name].startswith("smaller")]
    if not counts["clusters"]:
        if (request.min_cluster_size or 0) > 1 or not tighter:
            tighter.append("min_cluster_size")
        changes = [*(f"a larger {n}" for n in looser), *(f"a smaller {n}" for n in tighter)]
        return [f"Every row is noise. Try {', or '.join(changes)}."]
    if request.around or sizes[0] < 0.9 * valid:
        return []
    least = arguments.get("min_eps")
    if least.amount if least else "min_eps" in arguments and report["chosen"].get("min_eps"):
        looser.append("min_eps")
    changes = [f"a smaller {name}" for name in looser]
    changes += ["cut leaf"] if arguments.get("cut") == "eom" else [f"a larger {n}" for n in tighter]
    return [
        f"One cluster holds {sizes[0] / valid:.0%} of the rows."
        f" Try {', or '.join(changes) or 'another cut or criterion'}."
    ]
