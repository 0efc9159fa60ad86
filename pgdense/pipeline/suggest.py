"""Proposes values of eps, and writes them if asked."""

from typing import Any

from pgdense.pipeline import record
from pgdense.pipeline.call import Call
from pgdense.postgres.reading.source import inspect_source
from pgdense.postgres.results import layout
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.writer import write_records
from pgdense.postgres.session import Scratch
from pgdense.scan.strategy import scan_source


def suggest(call: Call) -> dict[str, Any]:
    session = call.session
    output = call.output(("suggestions", "curve")) if call.arguments["output"] else None
    schema = output.schema if output else session.value("SELECT current_schema()::text") or ""
    scratch = Scratch(session, schema)
    source = inspect_source(session, call.arguments, call.query, scratch)
    if output:
        output.check_apart_from(source.relation)
    task = call.task(source, scratch, writes_keys=False)
    scan = scan_source(task)
    whole = scan.whole
    assert whole is not None
    report: dict[str, Any] = {"suggestions": [], "curve": []} | dict(whole.found.chosen)
    report["hints"] = record.stack_hints(report, record.unit_of(task, scan), task.arguments)
    if output:
        layouts = (layout.SUGGESTIONS, layout.CURVE)

        def write() -> None:
            for each in layouts:
                with output.filling(each) as target:
                    write_records(target, report[each.part])

        disclosure = Disclosure(output.existing, source, call.arguments)
        output.write(write, layouts, source.relation, disclosure)
    scratch.drop_all()
    return report
