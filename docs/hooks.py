"""What MkDocs adds to the pages: files from outside of docs/, and the generated references."""

import inspect
import io
import os
import pkgutil
import re
import tomllib
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

import uqsa
from uqsa.cli import commands, main
from uqsa.display.citations import CITATIONS

DOCS = Path(__file__).parent
ROOT = DOCS.parent
OUTSIDE = ["CHANGELOG.md", "LICENSE", "examples/*.*", "examples/blots/*", "runtime/**/citations.py"]
STYLE = """
.wy-table-responsive table td, .wy-table-responsive table th { white-space: normal; }
.wy-nav-content { max-width: 62em; }
.doc-contents { padding-left: 1.5em; }
"""


class FencedExamples(griffe.Extension):
    """Markdown would take `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if doc := obj.docstring:
            doc.value = re.sub(
                r"(?:^>>> .*\n)+", r"```pycon\n\g<0>```\n", doc.value + "\n", flags=re.M
            )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    outside = {path for pattern in OUTSIDE for path in ROOT.glob(pattern)}
    sources = {path.relative_to(ROOT).as_posix(): path for path in sorted(outside)}
    for name, path in {"index.md": ROOT / "README.md", **sources}.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    style = HtmlFormatter().get_style_defs(".highlight") + STYLE
    files.append(File.generated(config, "site.css", content=style))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    # On the site, docs/ is the top folder.
    if "/" not in page.file.src_uri:
        markdown = re.sub(r"\]\((?:\.\./|docs/)", "](", markdown)
    # Unlike GitHub, MkDocs shows the backslash of a bar within code.
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
    return re.sub(r"^<!-- generated: (\w+) -->", lambda m: PARTS[m[1]](), markdown, flags=re.M)


def _api() -> str:
    public = tomllib.loads((DOCS / "members.toml").read_text("utf-8"))
    kinds = {"Functions": inspect.isfunction, "Classes": inspect.isclass}
    lines = []
    for title, is_of_kind in kinds.items():
        lines.append(f"## {title}")
        for name in (name for name in uqsa.__all__ if is_of_kind(getattr(uqsa, name))):
            named = "|".join(f"{public['every']} {public.get(name, '')}".split())
            members = f"\n    options: {{filters: ['^({named})$']}}" * (name != "Status")
            lines.append(f"::: uqsa.{name}{members}")
    for module in filter(inspect.ismodule, (getattr(uqsa, name) for name in uqsa.__all__)):
        lines += [f"## {module.__name__}", inspect.getdoc(module)]
        lines += [f"::: {module.__name__}.{name}" for name in module.__all__]
    return "\n\n".join(lines)


def _commands() -> str:
    sections = []
    for command in pkgutil.iter_modules(commands.__path__):
        text = io.StringIO()
        with patch.dict(os.environ, COLUMNS="100"), redirect_stdout(text), suppress(SystemExit):
            main([command.name, "--help"])
        sections.append(f"## uqsa {command.name}\n\n```text\n{text.getvalue()}```")
    return "\n\n".join(sections)


def _references() -> str:
    entries = sorted(f"- {work}" for work in CITATIONS.values())
    return re.sub(r"doi:(\S+)", r"[doi:\1](https://doi.org/\1)", "\n".join(entries))


PARTS = {"api": _api, "commands": _commands, "references": _references}
