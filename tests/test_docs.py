"""Every ```python block in the manual runs, and every link in it leads somewhere."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import greenroom
from greenroom.testing import ScriptedServer

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@by_name([page for page in PAGES if SNIPPET.search(page.read_text())])
async def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    text = page.read_text()
    for snippet in SNIPPET.finditer(text):
        source = "\n" * text.count("\n", 0, snippet.start(1)) + snippet[1]  # Keeps line numbers.
        code = compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(running := eval(code, vars(module))):
            await running


@by_name(PAGES)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


async def test_a_prompt_takes_the_path_that_the_architecture_page_gives():
    page = (ROOT / "docs/architecture.md").read_text()
    steps = re.findall(r"^\| \d+ \| \[(.+?)\]\S+ \| (.+?) \|", page, re.MULTILINE)
    due = [(file, name) for file, names in steps for name in re.findall("`(.+?)`", names)]
    assert len(steps) == 12

    def tick_off(frame, event, _):
        file, name = due[0] if due else ("", "")
        is_named = f".{frame.f_code.co_qualname}".endswith(f".{name}")
        if event == "call" and is_named and frame.f_code.co_filename.endswith(file):
            del due[0]

    async with (
        ScriptedServer(["Hello.", "It has shipped."]) as server,
        greenroom.Runtime(base_url=server.base_url, model="m") as rt,
    ):
        clerk = greenroom.Definition(name="clerk")
        await rt.run(clerk, "Hello.")  # It imports the SDK, which is slow under a profiler.
        sys.setprofile(tick_off)
        try:
            await rt.run(clerk, "Where is order 7?")
        finally:
            sys.setprofile(None)
    assert due == []


@pytest.mark.slow
def test_the_reference_builds_with_every_export_and_option(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/build_reference.py", tmp_path], check=True)
    root = (tmp_path / "greenroom.html").read_text()
    assert [name for name in greenroom.__all__ if f'id="{name}"' not in root] == ["facts"]
    pages = "".join(page.read_text() for page in tmp_path.rglob("*.html"))
    assert 'id="RunOptions.tenant"' in pages
    assert 'id="BlockingRun.answer"' in pages
