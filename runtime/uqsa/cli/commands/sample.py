"""Sample the posterior of a model's parameters.

Searches for the modes, samples until the chains have converged, prints a summary and writes
netCDF that ArviZ opens. After Ctrl-C, a kill or --max-time, the same command goes on from its
checkpoint. The exit status is 3 if the run did not converge.

examples:
  uqsa sample AKAR4 -o posterior.nc --seed 1
  uqsa sample AKAR4 --experiments 400nM 100nM -o old.nc
  uqsa sample AKAR4 --add-to old.nc -o new.nc
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from uqsa.cli.commands import DONE, NOT_CONVERGED, add_model_arguments, opened_to_fit
from uqsa.cli.commands.fit import add_driver_arguments, given_options
from uqsa.core.errors import UqsaError

if TYPE_CHECKING:
    from uqsa.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "-o", "--out", default="posterior.nc", metavar="FILE", help="default: posterior.nc"
    )
    add_sampler_arguments(parser)
    steps = parser.add_argument_group("data sets one after another, each posterior the next prior")
    steps.add_argument(
        "--in-sequence",
        nargs="*",
        metavar="GROUP",
        help="experiments, with commas within a group; default: each alone",
    )
    steps.add_argument("--add-to", metavar="FILE", help="a posterior of the other experiments")
    steps.add_argument(
        "--uncorrected", action="store_true", help="skip the final correction against all the data"
    )


def add_sampler_arguments(parser: argparse.ArgumentParser) -> None:
    add_driver_arguments(parser)
    parser.add_argument("--method", choices=["auto", "metropolis", "smmala"], help="default: auto")
    parser.add_argument("--temperatures", type=int, metavar="N", help="temper over this many")
    parser.add_argument("--chains", type=int, metavar="N", help="default: 16")
    parser.add_argument("--ess", type=float, metavar="N", help="effective draws (default: 400)")


def sampler_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given_options(arguments, "method", "temperatures", "chains", "ess")


def execute(arguments: argparse.Namespace) -> int:
    with opened_to_fit(arguments, "uqsa.mcmc.sampling") as model:
        return _sample(model, arguments)


def _sample(model: Model, arguments: argparse.Namespace) -> int:
    from uqsa.mcmc.sampling import sample
    from uqsa.sequential.sampling import sample_sequentially

    options = sampler_options(arguments) | {"out": arguments.out}
    if arguments.in_sequence is None and arguments.add_to is None:
        if arguments.uncorrected:
            raise UqsaError("--uncorrected goes with --in-sequence or --add-to")
        posterior = sample(model, **options)
    else:
        groups = [group.split(",") for group in arguments.in_sequence or ()]
        options |= {"previous": arguments.add_to, "correct": not arguments.uncorrected}
        posterior = sample_sequentially(model, groups or None, **options)
    print(f"{posterior}\nWrote {arguments.out}")
    return DONE if posterior.converged else NOT_CONVERGED
