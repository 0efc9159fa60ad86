"""Proposes values of eps, and writes them if asked."""

from typing import Any

from pgdense.db.reading.source import inspect_source
from pgdense.db.results import layout
from pgdense.db.results.writer import Writer
from pgdense.db.session import Scratch
from pgdense.pipeline.call import Call
from pgdense.scan.strategy import scan_source


def suggest(call: Call) -> dict[str, Any]:
    session = call.session
    output = call.output(("suggestions", "curve")) if call.arguments["output"] else None
    schema = output.schema if output else session.value("SELECT current_schema()::text") or ""
    scratch = Scratch(session, schema)
    source = inspect_source(session, call.arguments, call.query, scratch)
    if output:
        output.check_apart_from(source.relation)
    task = call.task(source, scratch)
    whole = scan_source(task).whole
    assert whole is not None
    report: dict[str, Any] = {"suggestions": [], "curve": []} | dict(whole.found.chosen)
    for each in (layout.SUGGESTIONS, layout.CURVE) if output else ():
        assert output is not None
        with output.filling(each, task.selection) as table:
            Writer(task.selection).records(table, each, report[each.part])
    scratch.drop_all()
    return report
