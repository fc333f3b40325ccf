"""A module per command, with `add_arguments(parser)` and `execute(arguments) -> exit status`.

Its docstring is the command's help. All are imported at every start, so they import late.
One whose results are not just the files of -o and --plot lists them in `outputs(arguments)`.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqsa.core.errors import UqsaError
from uqsa.core.memory import POINT, check_size

if TYPE_CHECKING:
    from uqsa.core.types import Array
    from uqsa.model.model import Model
    from uqsa.optimise import Fit

DONE = 0
BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="tables (folder, tsv, xlsx, ods), SBML, Antimony (ant), PEtab yaml, a compiled folder "
        "or an example",
    )
    parser.add_argument(
        "--tables",
        metavar="PATH",
        help="outputs, experiments, data and priors for SBML or Antimony",
    )
    parser.add_argument(
        "--units",
        choices=["convert", "as typed"],
        default="convert",
        help="whether to convert the tables' numbers by their unit labels (default: convert)",
    )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument("--experiments", nargs="+", metavar="NAME", help="keep only these")
    parser.add_argument("--free", nargs="+", metavar="NAME", help="the parameters to vary")
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def add_figures_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--figures",
        choices=["pdf", "svg", "png"],
        help="also write each figure beside the report, as in report-fit.pdf",
    )


def named_outputs(arguments: argparse.Namespace) -> list[Path]:
    """The files of -o and --plot."""
    out, plot = (getattr(arguments, name, None) for name in ("out", "plot"))
    if out and plot and Path(out).resolve() == Path(plot).resolve():
        raise UqsaError(f"-o and --plot both name {out}; give each a file of its own")
    return [Path(path) for path in (out, plot) if path]


def open_model(arguments: argparse.Namespace) -> Model:
    """The model that the options of `add_model_arguments` describe."""
    from uqsa.api import compile

    return _chosen(
        compile(arguments.model, tables=arguments.tables, units=arguments.units), arguments
    )


@contextmanager
def opened_to_fit(arguments: argparse.Namespace, *modules: str) -> Iterator[Model]:
    """`open_model`, with the C compiler at work while it is read and `modules` are imported."""
    from uqsa.api import compile, locate, read_model, with_remarks_shown
    from uqsa.engine.folder import is_compiled

    if is_compiled(path := locate(arguments.model)):
        yield open_model(arguments)
        return
    from uqsa_compiler.build import solvers_ahead

    with solvers_ahead():
        description = with_remarks_shown(read_model(path, arguments.tables, arguments.units))
        for name in modules:
            importlib.import_module(name)
        yield _chosen(compile(description), arguments)


def _chosen(model: Model, arguments: argparse.Namespace) -> Model:
    if arguments.experiments:
        model = model.select(arguments.experiments)
    return model.with_parameters(arguments.free) if arguments.free else model


def open_fit(arguments: argparse.Namespace) -> Fit:
    """The file of --fit, with its model, which may have further experiments."""
    from uqsa.api import compile
    from uqsa.optimise import Fit
    from uqsa.results import open_result

    if getattr(arguments, "free", None):
        raise UqsaError("--free does not go with --fit, which has its own free parameters")
    model = compile(arguments.model, tables=arguments.tables, units=arguments.units)
    if not isinstance(best := open_result(arguments.fit, model), Fit):
        kind = type(best).__name__.lower()
        raise UqsaError(f"{arguments.fit} is a {kind}; --fit takes what `uqsa fit` wrote")
    if not best.converged:
        print(f"{arguments.fit} has not converged.", *best.problems, file=sys.stderr)
    return best


def options_given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def time_grid(text: str) -> Array:
    """Reads START:END:COUNT, or times between commas."""
    import numpy as np

    try:
        if ":" not in text:
            return np.array([float(time) for time in text.split(",")])
        start, end, count = text.split(":")
        check_size(f"{int(count):,} times", int(count), POINT)
        return np.linspace(float(start), float(end), int(count))
    except ValueError:
        problem = f"write START:END:COUNT, as in 0:100:51, or a list such as 0,10,inf; not {text!r}"
        raise argparse.ArgumentTypeError(problem) from None


def seed_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"a seed is a whole number from 0, not {text!r}")
    return int(text)
