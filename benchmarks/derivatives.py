"""AKAP79's likelihood, gradient and Fisher matrix beside bngsim and AMICI, on one thread.

usage: python benchmarks/derivatives.py [rough | descents] [AKAP79 Bachmann ...]

18 experiments and 27 parameters. The peers run forward sensitivities at rtol 1e-6. Our rtol is the
loosest at which the gradient's error, against bngsim at rtol 1e-10, is no larger than the faster's.

`rough` needs no peer. It holds the rough Jacobian against the exact one, for 16 vectors near the
nominal values of PEtab problems, and times held trajectories. `descents` counts the iterations of
the same Levenberg-Marquardt descents with either Jacobian.
"""

import dataclasses
import logging
import sys
import tempfile
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import uqsa
from likelihood import as_sbml, vectors
from timing import DATA, Table, cpu_time
from uqsa.optimise.descent import descend
from uqsa.target.likelihood import likelihood_of
from uqsa.target.target import Objective
from uqsa.target.tolerance import ChosenSolverOptions
from uqsa_compiler.formats.petab.export import write_petab
from uqsa_compiler.formats.reading import read

CHECKED = 3
REQUIRED = ("AKAP79", "Bachmann", "Isensee")  # to be four times as fast at the default rtol
PROBLEMS = (*REQUIRED, "Beer", "Fujita", "Brannmark", "Elowitz", "Zheng")
COSTLY = ("Bachmann", "Isensee", "Beer")  # whose descents start near the nominal values


def akap79():
    whole = read(DATA / "tables" / "AKAP79")
    return dataclasses.replace(whole, experiments=whole.experiments[:18], transformations=())


def problem(name):
    found = (DATA / "petab-problems").glob(f"{name}_*/*.yaml")
    return uqsa.compile(akap79() if name == "AKAP79" else next(found))


def bngsim_gradients(description, model):
    """A function of θ and rtol. Its time is that of the sensitivities alone."""
    import bngsim

    network = bngsim.Model.from_sbml_string(as_sbml(description))
    simulator = bngsim.Simulator(network, codegen=True, sensitivity_params=list(model.parameters))
    (output,) = description.outputs
    (seen,) = output.formula.free_symbols
    slope, offset = float(output.formula.diff(seen)), float(output.formula.subs(seen, 0))
    column = network.species_names.index(seen.name)
    protocols = []
    for experiment in model.protocols:
        rows = np.array([(m.time, m.value, m.error) for m in experiment.measurements]).T
        protocols.append((experiment, *rows[:, ~np.isnan(rows[1])]))

    def gradient(theta, rtol):
        total = 0
        for experiment, times, data, errors in protocols:
            inputs = {k: v for k, v in experiment.values.items() if k not in model.species}
            network.set_params(dict(zip(model.parameters, 10**theta, strict=True)) | inputs)
            network.reset()
            for name in experiment.values.keys() - inputs:
                network.set_concentration(name, experiment.values[name])
            result = simulator.run(
                sample_times=[0, *(times - experiment.t0)], rtol=rtol, atol=rtol / 1e3
            )
            residuals = (slope * np.asarray(result.species)[1:, column] + offset - data) / errors**2
            total -= slope * residuals @ np.asarray(result.sensitivities)[1:, column]
        return total * 10**theta * np.log(10)

    return lambda thetas, rtol: np.array([gradient(theta, rtol) for theta in thetas])


def amici_figures(description, model, theta, reference):
    from petab_problems import Amici, SensitivityMethod, error

    from_zero = [  # as PEtab 1 wants it; the rates do not depend on time
        e.changed(t0=0, measurements=[m._replace(time=m.time - e.t0) for m in e.measurements])
        for e in description.experiments
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "AKAP79")
        write_petab(dataclasses.replace(description, experiments=from_zero), folder, version=1)
        next(folder.glob("*.yaml")).rename(folder / "AKAP79.yaml")
        peer = Amici(folder, model.parameters)
        values, again = peer.evaluate(theta, peer.solver(SensitivityMethod.forward, 1e-6))
    return cpu_time(again, 3) / len(theta), error(values, reference), "AMICI"


def largest_error(found, expected):
    """Of the vectors, each relative to its own norm."""
    norms = (np.linalg.norm(x.reshape(len(x), -1), axis=1) for x in (found - expected, expected))
    return f"{np.max(np.divide(*norms)):.0e}"


def rough(names):
    times = "likelihood, ms", "held likelihood", "exact", "rough", "exact over rough"
    table = Table("problem", "rtol", *times, "error of the Jacobian", "of the gradient")
    for name in names:
        model = problem(name)
        theta, noise = vectors(model, 16), model.noise_model
        exact = model.simulate(theta, sensitivities=True, threads=1)
        expected = noise.linearisation(exact)
        weights = expected.roots[..., None]  # which put each row in units of its noise
        for rtol in (1e-6, 1e-3):
            options = {"rtol": rtol, "threads": 1}
            calls = [
                partial(model.log_likelihood, theta, **options),
                model.trajectories(theta, **options).log_likelihood,
                *(partial(model.derivatives, theta, rough=x, **options) for x in (False, True)),
            ]
            ms = [1e3 * cpu_time(call, 3) / len(theta) for call in calls]
            ratio = ms[2] / ms[3]
            ratio = table.at_least(ratio, 4) if name in REQUIRED and rtol == 1e-6 else ratio
            run = model.simulate(theta, sensitivities="rough", **options)
            errors = (
                largest_error(weights * run.sensitivities, weights * exact.sensitivities),
                largest_error(noise.derivatives(run)[1], expected.gradient),
            )
            table.row(name, f"{rtol:.0e}", *ms, ratio, *errors)
    table.exit()


def descended(model, theta, rtol, rough_jacobian, rough_gradient):
    """The iterations of descents from these starts in all, and the median of their ends."""
    likelihood = likelihood_of(model, None, None, ChosenSolverOptions.of(rtol=rtol, threads=1))
    target, jacobian, rows = Objective(likelihood, use_prior=True), uqsa.Model.jacobian, []

    def counted(self, theta, rough, options):
        rows.append(len(theta) * rough)  # the adjoint may fall back on exact ones
        return jacobian(self, theta, rough and rough_jacobian, options)

    with (
        mock.patch.object(uqsa.Model, "jacobian", counted),
        mock.patch("uqsa.target.likelihood._WORTH_AN_ADJOINT", 0),
        # Otherwise the gradient is the adjoint's.
        likelihood.rough(rtol) if rough_gradient or not rough_jacobian else nullcontext(),
    ):
        ends = descend(target, target.coordinates.from_theta(theta), tolerance=0.01)
    return sum(rows), f"{np.median(ends.neg_log_p):.1f}"


def descents(names):
    kinds = "rough Jacobian over that", "rough gradient too", "median ends of the three"
    table = Table("problem", "starts", "rtol", "iterations, all exact", *kinds)
    for name in names:
        model = problem(name)
        n = 8 if len(model.parameters) > 45 else 32
        theta, rtol = model.prior.starts(n, np.random.default_rng(1)), 1e-4
        if name in COSTLY:
            theta, rtol = vectors(model, 4), 1e-6
        flags = (False, False), (True, False), (True, True)
        found = (descended(model, theta, rtol, *x) for x in flags)
        (exact, mixed, both), ends = zip(*found, strict=True)
        ratios = table.at_most(mixed / exact, 1.2), both / exact
        table.row(name, len(theta), f"{rtol:.0e}", exact, *ratios, ", ".join(ends))
    table.exit()


def beside_peers():
    from petab_problems import error

    description = akap79()
    model = uqsa.compile(description)
    theta = vectors(model, 16)
    few, peer = theta[:CHECKED], bngsim_gradients(description, model)
    reference = peer(few, 1e-10)
    figures = [
        (
            cpu_time(partial(peer, few, 1e-6), 3) / CHECKED,
            error(peer(few, 1e-6), reference),
            "bngsim",
        ),
        amici_figures(description, model, few, reference),
    ]
    table = Table("solver", "vectors", "rtol", "ms per vector", "error", "ratio to the faster peer")
    for seconds, wrong, name in figures:
        table.row(name, 1, 1e-6, 1e3 * seconds, wrong, "")
    theirs, allowed, _ = min(figures)
    tolerances = 10 ** np.arange(-7, -2.9, 0.5)
    errors = {
        rtol: error(model.derivatives(few, rtol=rtol).gradient, reference) for rtol in tolerances
    }
    matched = max(rtol for rtol in errors if errors[rtol] <= allowed)
    for n, target in ((16, 25), (1, 15)):
        for rtol in dict.fromkeys((tolerances[2], matched)):
            seconds = cpu_time(partial(model.derivatives, theta[:n], rtol=rtol, threads=1), 10) / n
            ratio = (
                table.at_least(theirs / seconds, target) if rtol == matched else theirs / seconds
            )
            table.row("uqsa", n, float(rtol), 1e3 * seconds, errors[rtol], ratio)
    table.exit()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    if sys.argv[1:]:
        {"rough": rough, "descents": descents}[sys.argv[1]](sys.argv[2:] or PROBLEMS)
    else:
        beside_peers()
