"""Compile a model into a folder that loads without a C compiler, or export it as plain C.

The folder holds the shared libraries, the C that they came from, a manifest, and an __init__.py, so
that `from DIR import model` works.

examples:
  uqsa-compile AKAP79.xlsx -o akap79
  uqsa-compile AKAP79.xlsx --export-c akap79-c && make -C akap79-c && akap79-c/simulate
"""

from __future__ import annotations

import argparse
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from uqsa.cli.commands import DONE, add_source_arguments, time_grid
from uqsa.core.errors import NotApplicableError, UqsaError

if TYPE_CHECKING:
    from uqsa.engine.library import Kernels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "-o", "--out", type=Path, metavar="DIR", help="default: build/NAME; none with --export-c"
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="KERNEL",
        help="simulate (always built), derivatives, gradient, stochastic, gsl or flow; repeatable",
    )
    parser.add_argument(
        "--portable", action="store_true", help="run on any processor of this architecture, slower"
    )
    parser.add_argument(
        "--export-c", type=Path, metavar="DIR", help="write C99 for GSL, with a Makefile"
    )
    parser.add_argument(
        "--times",
        type=time_grid,
        metavar="T",
        help="for the exported program: START:END:COUNT or a list; default: the data's rows",
    )


def outputs(arguments: argparse.Namespace) -> list[Path]:
    """None to claim: a folder's writers take turns, and each leaves a whole model."""
    return []


def execute(arguments: argparse.Namespace) -> int:
    from uqsa.api import exported_files, locate, read_model
    from uqsa.core.disk.files import check_parents
    from uqsa.core.disk.inputs import planning
    from uqsa.engine.folder import MANIFEST, is_compiled, write_folder
    from uqsa.model.model import Model
    from uqsa_compiler.build import KERNELS, Builder
    from uqsa_compiler.flow import FLOW
    from uqsa_compiler.frontend.storage import to_json

    known = [*KERNELS, FLOW]
    for kind in arguments.only or ():
        if kind not in known:
            raise UqsaError(f"--only: there is no kernel {kind!r}; there are {', '.join(known)}")
    if arguments.times is not None and not arguments.export_c:
        raise UqsaError("--times is for the exported program, so give --export-c too")
    path = locate(arguments.model)
    if is_compiled(path):
        raise UqsaError(f"{path} is already compiled; name the model's source")
    wants_folder = arguments.out or not arguments.export_c
    folder = arguments.out or Path("build", path.resolve().stem)
    if wants_folder:
        check_parents(folder / MANIFEST)
    with planning([folder / MANIFEST] if wants_folder else []):
        description = read_model(path, arguments.tables, arguments.units)
    builder = Builder(description, "portable" if arguments.portable else None)
    kinds = [k for k in known if k == "simulate" or k in (arguments.only or known)]
    for kind in KERNELS.keys() & kinds:  # threads that import at once can see a module half made
        importlib.import_module(KERNELS[kind])
    kernels, skipped = _build(builder, kinds if wants_folder else ["simulate"])
    for kind, reason in skipped.items():
        if arguments.only:
            raise NotApplicableError(reason)
        print(f"no {kind} kernel: {reason}", file=sys.stderr)
    model = Model(builder.problem(), builder).with_experiments(description.experiments)
    if arguments.export_c:
        from uqsa_compiler.kernels.standalone.export import write_export

        write_export(arguments.export_c, exported_files(description, model, arguments.times))
        print(arguments.export_c)
    if wants_folder:
        write_folder(folder, model.problem, to_json(description), kernels, skipped)
        print(folder)
    return DONE


def _build(builder: Kernels, kinds: list[str]) -> tuple[dict[str, Path], dict[str, str]]:
    """The kernels that apply, and the reasons why the others do not."""
    kernels, skipped = {}, {}
    with ThreadPoolExecutor() as pool:  # one is generated while the C compiler works on another
        for kind, built in [(kind, pool.submit(builder.kernel, kind)) for kind in kinds]:
            try:
                kernels[kind] = built.result()
            except NotApplicableError as error:
                if kind == "simulate":
                    raise
                skipped[kind] = str(error)
    return kernels, skipped
