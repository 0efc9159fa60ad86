"""Puts a report in a few lines, which are the same in Python, the shell and SQL."""

from collections.abc import Mapping
from typing import Any

from pgdense.spec.declarations import Declaration

_SPACES = {"plane": "on the plane", "spheroid": "on the spheroid", "features": "by features"}


def describe(declaration: Declaration, report: Mapping[str, Any]) -> list[str]:
    """An operation whose report is not that of a run has a `describe` of its own."""
    return getattr(declaration.definition, "describe", describe_run)(report)


def describe_run(report: Mapping[str, Any]) -> list[str]:
    if plan := report.get("plan"):
        return [
            f"{report['output'] or 'The run'} would read {counted(plan['rows'], 'row')} in"
            f" {counted(plan['blocks'], 'block')}.",
            f"Spatial index: {plan['index']}.",
            f"Expected memory: {plan['memory'] / 2**20:,.0f} MB above an idle process.",
        ]
    counts, chosen = report["counts"], report["chosen"]
    name = f"{report['output']}: " if report["output"] else ""
    return [
        f"{name}{counted(counts['clusters'], 'cluster')} in"
        f" {counted(counts['rows'], 'row')} ({counts['core']:,} core, {counts['border']:,} border,"
        f" {counts['noise']:,} noise) {_SPACES[report['space']]},"
        f" in {report['timings']['total']:.2f} s",
        *(f"Skipped {counted(n, 'row')}: {reason}." for reason, n in report["skipped"].items()),
        *([_choice(chosen, report["unit"])] if chosen.get("eps", []) != [] else []),
        *([_changes(report["changes"])] if "changes" in report else []),
        *report["hints"],
    ]


def _choice(chosen: Mapping[str, Any], unit: str) -> str:
    levels = chosen["eps"] if isinstance(chosen["eps"], list) else [chosen["eps"]]
    listed = ", ".join(f"{eps:g}" for eps in levels[:8]) + (", ..." if len(levels) > 8 else "")
    return f"Chose eps {listed} {unit} and min_points {chosen['min_points']}."


def _changes(counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count:,} {change}" for change, count in counts.items() if count)
    return f"Clusters: {listed or 'no change'}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
