"""The manual's examples run. Those that cannot are marked py, or not at all."""

import re
from pathlib import Path

import pytest

from docs import make_reference
from pgdense.cli import demo
from tests.support.commands import run

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in sorted(DOCS.glob("*.md"))
    for number, (language, code) in enumerate(
        re.findall(r"^```(python|sql|sh)\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(in_server, language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.load_places(in_server.url)
    if language == "python":
        exec(code, {"db": in_server.url})
    elif language == "sql":
        for statement in code.split(";\n")[:-1]:
            in_server.run(statement)
    else:
        for line in code.splitlines():
            assert run(*line.split()[1:], PGDENSE_DB=in_server.url)[0] == 0


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_reference_is_current():
    assert make_reference.PAGE.read_text() == make_reference.render()
