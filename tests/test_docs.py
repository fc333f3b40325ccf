"""The Python and the commands in the manual run as they are written.

A page's blocks run in their order, in one folder. Left out are a block under a line
`<!-- not run: why -->`, a job script, and the commands in `NOT_RUN`.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from matplotlib import pyplot

from uqsa.cli import commands, compile_main, main
from uqsa.display.citations import CITATIONS

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(<!-- not run: .+? -->\n+)?^```(\w+)\n((?s:.*?))^```", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"uqsa": main, "uqsa-compile": compile_main}
INSTALL = re.compile(r"^pip install .*? && ", re.MULTILINE)
NOT_RUN = ("pip ", "pytest ", "mpiexec ", "mkdocs ", "python benchmarks/")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def blocks(page):
    return [
        (language, text)
        for marked, language, text in BLOCK.findall(page.read_text("utf-8"))
        if language in ("python", "sh") and not marked and not text.startswith("#!")
    ]


def run_commands(block):
    for line in INSTALL.sub("", block.replace("\\\n", " ")).splitlines():
        words = shlex.split(line, comments=True)
        if not words or line.startswith(NOT_RUN):
            continue
        if words[0] in PROGRAMS:  # in this process, which has the imports behind it
            # Without a seed, a run may now and then end unconverged.
            unlucky = [] if "--seed" in words else [commands.NOT_CONVERGED]
            assert PROGRAMS[words[0]](words[1:]) in (commands.DONE, *unlucky), line
        else:
            subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in blocks(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif not request.config.getoption("--no-shell-blocks"):
            if page.name == "export.md":
                request.getfixturevalue("gsl")
            run_commands(block)
    pyplot.close("all")


def test_the_page_of_methods_cites_the_table_of_citations():
    text = (ROOT / "docs" / "methods.md").read_text("utf-8")
    cited = re.findall(r"(?<=[(;]) ?([^();]+ \d{4})(?=[;)])", text)
    assert set(cited) == {work.label for work in CITATIONS.values()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for file, heading in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        if not target.exists() or (heading and heading not in anchors(target)):
            broken.append(f"{file}#{heading}")
    assert broken == []
