"""Help comes in sections, with what is needed every day first."""

from collections.abc import Mapping, Sequence

import click

from pgdense.registry import OPERATIONS
from pgdense.spec.parameters import OF_THE_SOURCE

_USUAL_ALGORITHM = next(iter(OPERATIONS))
_COMMANDS = {
    "Everyday commands": ("demo", "load", "suggest", _USUAL_ALGORITHM, "list", "export", "report"),
    "More to do with a result": ("plot", "refresh", "recut", "assign", "drop"),
    "Other algorithms": (),
    "Setting up": ("db", "install", "doctor", "worker", "compile", "uninstall"),
}
_OPTIONS = {
    "Options": (),
    "Input": (*OF_THE_SOURCE, "around", "group_by", "weight", "features"),
    "Output": (
        *("output", "to", "table", "replace", "keep_ids"),
        *("keep", "aggregates", "outline", "label_column"),
    ),
    "Running": ("db", "memory", "threads", "scheduler", "dry_run", "as_json"),
}

Entry = tuple[str, str]  # a term and its help


def write_commands(formatter: click.HelpFormatter, summaries: Mapping[str, str]) -> None:
    width = max(map(len, summaries))
    _write(formatter, _COMMANDS, {n: (n.ljust(width), text) for n, text in summaries.items()})


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        entries = {each.name or "": each.get_help_record(ctx) for each in options}
        _write(formatter, _OPTIONS, {name: entry for name, entry in entries.items() if entry})


def _write(
    formatter: click.HelpFormatter,
    sections: Mapping[str, Sequence[str]],
    entries: Mapping[str, Entry],
) -> None:
    """The section that names nothing takes all that no other names."""
    placed = {name for names in sections.values() for name in names}
    rest = [name for name in entries if name not in placed]
    for title, names in sections.items():
        if rows := [entries[name] for name in names or rest if name in entries]:
            with formatter.section(title):
                formatter.write_dl(rows)
