"""Calibrate a model, predict with it, rank its parameters, and report.

Writes report.html, posterior.nc, summary.tsv, predictions.tsv and sensitivity.tsv. After Ctrl-C, a
kill or --max-time, the same command goes on from its checkpoint. The exit status is 3 if the
posterior did not converge.

example:
  uqsa run AKAR4 -o out
"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from uqsa.cli.commands import (
    DONE,
    NOT_CONVERGED,
    add_figures_argument,
    add_model_arguments,
    opened_to_fit,
)
from uqsa.cli.commands.sample import add_sampler_arguments, sampler_options
from uqsa.core.disk.files import remove, write_table
from uqsa.core.disk.inputs import same_file
from uqsa.core.errors import UqsaError

if TYPE_CHECKING:
    from uqsa.model.model import Model
    from uqsa.posterior.posterior import Posterior
    from uqsa.sensitivity.variance.binned_sobol import BinnedSobol

_TABLES = ("summary.tsv", "predictions.tsv", "sensitivity.tsv")
_DRAWS = 4000  # behind the indices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-o", "--out", required=True, metavar="DIR", help="folder for the results")
    add_figures_argument(parser)
    add_sampler_arguments(parser)


def outputs(arguments: argparse.Namespace) -> list[Path]:
    from uqsa.display.style import figure_files

    folder = Path(arguments.out)
    if folder.exists() and not folder.is_dir():
        raise UqsaError(f"{folder} is a file; name a folder for the results")
    figures = figure_files(folder / "report.html", arguments.figures).values()
    return [*(folder / name for name in ("posterior.nc", *_TABLES, "report.html")), *figures]


def execute(arguments: argparse.Namespace) -> int:
    with opened_to_fit(arguments, "uqsa.mcmc.sampling", "uqsa.report", "h5netcdf") as model:
        from uqsa.parallel.threads import one_blas_thread

        with one_blas_thread():
            return _run(model, arguments)


def _run(model: Model, arguments: argparse.Namespace) -> int:
    from uqsa.api import locate

    folder = Path(arguments.out)
    if same_file(folder, locate(arguments.model)):
        raise UqsaError(f"{folder} holds the model; name another folder for the results")
    if model.points["data"].isna().all():
        raise UqsaError(f"{model.name} has no measured data to calibrate against; see `uqsa check`")
    import pandas as pd

    from uqsa.mcmc.sampling import sample
    from uqsa.sensitivity.variance.binned_sobol import binned_sobol

    posterior = sample(model, out=folder / "posterior.nc", **sampler_options(arguments))
    for path in outputs(arguments)[1:]:  # an earlier run's must not stand beside this posterior
        remove(path, after=folder / "posterior.nc")
    theta = pd.DataFrame(posterior.thinned(_DRAWS), columns=list(model.parameters))
    indices = binned_sobol(theta, model, drop_failed=True, threads=arguments.threads)
    tables = posterior.summary().reset_index(), posterior.predict().to_frame(), indices.to_frame()
    for name, table in zip(_TABLES, tables, strict=True):
        write_table(table, folder / name)
    print(f"{posterior}\n\n{indices!r}\n")
    _report(arguments, posterior, indices)
    print(f"Wrote report.html, posterior.nc, {', '.join(_TABLES)} in {folder}")
    return DONE if posterior.converged else NOT_CONVERGED


def _report(arguments: argparse.Namespace, posterior: Posterior, indices: BinnedSobol) -> None:
    """Writes the report, and stores what it took from the model."""
    from uqsa.report import write_report
    from uqsa.report.review import review

    assert posterior.model is not None
    folder = Path(arguments.out)
    posterior.review = review(posterior, posterior.model, indices, arguments.threads)
    posterior.review.attrs["command"] = _command(arguments, posterior.seed)
    posterior.save(folder / "posterior.nc")
    write_report(posterior, folder / "report.html", figures=arguments.figures)


def _command(arguments: argparse.Namespace, seed: int) -> str:
    """The call of `uqsa run` without its defaults, and with the seed even if it was drawn."""
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    defaults = vars(parser.parse_args(["", "--out", ""]))
    given = vars(arguments) | {"seed": seed}
    words = ["uqsa", "run", arguments.model]
    for name, default in defaults.items():
        if name != "model" and (value := given[name]) != default:
            values = value if isinstance(value, list) else [value]
            words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return shlex.join(words)
