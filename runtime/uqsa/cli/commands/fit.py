"""Search for the best fit from many starts.

Prints the mode of the posterior, how often it was found, and which parameters the data leave
poorly determined. The exit status is 3 unless independent populations of starts agree on it.
With -o FILE.nc, a run that was stopped goes on from its checkpoint.

examples:
  uqsa fit AKAR4 -o modes.tsv --plot fit.png
  uqsa fit AKAR4 -o fit.nc
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from uqsa.cli.commands import (
    DONE,
    NOT_CONVERGED,
    add_model_arguments,
    opened_to_fit,
    options_given,
    seed_number,
)
from uqsa.core.disk.files import write_table

if TYPE_CHECKING:
    from uqsa.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_search_arguments(parser)
    parser.add_argument(
        "--objective",
        choices=["posterior", "likelihood"],
        default="posterior",
        help="default: posterior",
    )
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="the whole fit as .nc, or else a TSV file of the modes"
    )
    parser.add_argument("--plot", metavar="FILE", help="the fit over the data: .png, .pdf or .svg")


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--starts", type=int, metavar="N", help="default: until populations agree")
    add_driver_arguments(parser)


def add_driver_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=seed_number, metavar="N", help="default: a fresh one, which is shown"
    )
    parser.add_argument("--effort", type=float, metavar="X", help="scales the search (default: 1)")
    parser.add_argument("--max-time", type=float, metavar="SECONDS", help="default: 900")
    parser.add_argument("--rtol", type=float, help="the solver's tolerance (default: 1e-6)")


def given_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of `add_driver_arguments` and the named ones, if the user gave them."""
    return options_given(arguments, "seed", "effort", "max_time", "rtol", "threads", *names)


def is_netcdf(out: str | None) -> bool:
    return out is not None and out.lower().endswith(".nc")


def execute(arguments: argparse.Namespace) -> int:
    with opened_to_fit(arguments, "uqsa.optimise") as model:
        return _fit(model, arguments)


def _fit(model: Model, arguments: argparse.Namespace) -> int:
    from uqsa.display.style import save_figure
    from uqsa.optimise import fit

    out = arguments.out if is_netcdf(arguments.out) else None
    best = fit(model, out=out, **given_options(arguments, "starts", "objective"))
    print(best)
    if arguments.out and not out:
        write_table(best.modes, arguments.out)
    if arguments.plot:
        save_figure(best.simulate().plot(), arguments.plot)
    return DONE if best.converged else NOT_CONVERGED
