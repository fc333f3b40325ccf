"""Show what is read from a model's files, or all of their mistakes.

It lists species, reactions, equations, conservation laws, priors and experiments, and remarks on
unused parameters, columns that are not read and units that conflict. Last, it says which
parameters these experiments could never fix. It needs no C compiler.

examples:
  uqsa check AKAR4
  uqsa check model.xml --tables data.xlsx --thorough
"""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uqsa.cli.commands import DONE, add_source_arguments

if TYPE_CHECKING:
    from uqsa.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "--thorough", action="store_true", help="give identifiability as long as it gets in Python"
    )


def execute(arguments: argparse.Namespace) -> int:
    from uqsa.api import compile, locate
    from uqsa.core.data.listing import WIRING, list_problem, setting
    from uqsa.core.data.readouts import DECADES
    from uqsa.engine.folder import is_compiled
    from uqsa.priors import Prior

    path = locate(arguments.model)
    if is_compiled(path):
        model = compile(path, tables=arguments.tables)
        outputs = model.outputs
    else:
        model, outputs = read_unbuilt(path, arguments.tables, arguments.units)
    problem = model.problem
    sections = [section for section in list_problem(problem) if section[0] != WIRING]
    if problem.parameters:
        priors = Prior.from_parameters(problem.parameters).describe()
        free = [[p.name, p.scale, setting(p.value), priors[p.name]] for p in problem.parameters]
        for row in free:
            if row[0] in problem.guessed_scales and not is_compiled(path):
                row[2:] = "from a simulation", f"normal about that, deviation {DECADES:g} (default)"
            row += ["added for the data"] * (row[0] in problem.added)
        before = [title for title, _ in sections].index("Experiments")
        sections.insert(before, ("Parameters, with scale, value and prior", free))
    print(f"Model {_printable(problem.name)}")
    for title, rows in sections:
        print(f"\n{title} ({len(rows)})", *_aligned(rows), sep="\n")
    if problem.parameters:
        _show_identifiability(model, outputs, arguments.thorough)
    return DONE


def _show_identifiability(model: Model, outputs: Sequence[str], thorough: bool) -> None:
    from uqsa.identify.identifiability import QUICK, THOROUGH
    from uqsa.identify.remembered import examine_once

    found = examine_once(model, outputs, THOROUGH if thorough else QUICK)
    print(f"\nIdentifiability: {found.tally}")
    for remark in found.remarks:
        lines = textwrap.wrap(_printable(remark), 96, break_long_words=False)
        print("  " + "\n    ".join(lines))


def read_unbuilt(path: Path, tables: str | None, units: str) -> tuple[Model, tuple[str, ...]]:
    """A model whose kernels are not built, and its outputs."""
    from uqsa.model.model import Model
    from uqsa_compiler.analysis.system import derive_system
    from uqsa_compiler.build import Builder
    from uqsa_compiler.formats.reading import read
    from uqsa_compiler.frontend.problem import checked

    model = read(path, tables=tables, units=units)
    derive_system(model)
    builder, outputs = Builder(model), tuple(output.name for output in model.outputs)
    return Model(checked(builder.problem(), model), builder), outputs


def _printable(text: str) -> str:
    """A name's control characters must not reach the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _aligned(rows: Collection[Sequence[str]]) -> list[str]:
    widths: dict[int, int] = {}
    for row in rows:
        for i, cell in enumerate(row[:-1]):
            widths[i] = max(widths.get(i, 0), min(len(cell), 40))
    lines = ("  ".join(cell.ljust(widths.get(i, 0)) for i, cell in enumerate(row)) for row in rows)
    return [f"  {_printable(line)}".rstrip() for line in lines]
