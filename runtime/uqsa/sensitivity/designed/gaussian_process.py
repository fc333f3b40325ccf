"""A Gaussian process in place of a simulator that is too slow to run thousands of times."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from uqsa.core.checks import check_level
from uqsa.core.errors import UqsaError
from uqsa.core.types import Array, Communicator
from uqsa.designs import latin_hypercube
from uqsa.designs.factors import Seed, independent_prior
from uqsa.designs.space_filling import sobol_points
from uqsa.parallel.mpi import collective
from uqsa.parallel.progress import progress
from uqsa.parallel.threads import one_blas_thread
from uqsa.priors import Prior
from uqsa.sensitivity.results.tables import Indices, column_position, labelled
from uqsa.sensitivity.runs.collection import (
    Runs,
    collect_runs,
    factors_for,
    input_numbers,
    read_inputs,
    words_in,
)
from uqsa.sensitivity.runs.evaluation import common_generator, is_runnable
from uqsa.sensitivity.runs.values import Values, refuse_words
from uqsa.sensitivity.variance.sobol import Sobol, sobol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RUNS = 2000
_MOST_PROCESSES = 10
_FOLDS = 8


class Emulated(NamedTuple):
    mean: pd.DataFrame
    deviation: pd.DataFrame


def _fit(x: Array, y: Array, kernel: Any) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor

    with warnings.catch_warnings():
        # An idle factor or a simulator without noise rightly ends on a bound.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return GaussianProcessRegressor(kernel).fit(x, y)


def _best_process(x: Array, y: Array) -> Any:
    """The likelier of a very smooth and a rougher process, each with a length scale per input."""
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

    lengths, bounds = np.full(x.shape[1], 0.3 * np.sqrt(x.shape[1])), (0.02, 1e3)
    fits = [
        _fit(x, y, ConstantKernel(1.0, (1e-2, 1e4)) * shape + WhiteKernel(1e-2, (1e-8, 2.0)))
        for shape in (RBF(lengths, bounds), Matern(lengths, bounds, nu=2.5))
    ]
    return max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)


class _Processes:
    """A process per output, or per principal component of many outputs, on the unit cube."""

    def __init__(self, runs: Runs, rng: np.random.Generator) -> None:
        self.lowest, self.span = runs.x.min(axis=0), np.ptp(runs.x, axis=0)
        self.centre, self.scale = runs.y.mean(axis=0), runs.y.std(axis=0) * ~runs.constant
        x, y = self.unit(runs.x), runs.standardised()
        if np.count_nonzero(~runs.constant) <= _MOST_PROCESSES:
            self.labels: pd.Index = runs.columns[~runs.constant]
            scores, self.loadings = y[:, ~runs.constant], np.eye(y.shape[1])[~runs.constant]
        else:
            u, sizes, v = linalg.svd(y / np.sqrt(len(y)), full_matrices=False)
            count = min(int(np.sum(sizes > 3e-3)), _MOST_PROCESSES)
            self.labels = pd.Index([f"component {k + 1}" for k in range(count)])
            scores, self.loadings = u[:, :count] * np.sqrt(len(y)), sizes[:count, None] * v[:count]
        self.left_over = ((y - scores @ self.loadings) ** 2).mean(axis=0)

        self.fits, held_out, claimed = [], np.empty_like(scores), np.empty_like(scores)
        fold = rng.permutation(len(y)) % _FOLDS
        with progress("emulating", scores.shape[1], "processes") as show:
            for k, score in enumerate(scores.T):
                self.fits.append(_best_process(x, score))
                for own in (fold == number for number in np.unique(fold)):
                    refit = _fit(x[~own], score[~own], self.fits[k].kernel_)
                    held_out[own, k], claimed[own, k] = refit.predict(x[own], return_std=True)
                show(k + 1)
        self.cross_validated = self.centre + self.scale * (held_out @ self.loadings)
        # A process that proved too sure of the held-out runs has its variances scaled up.
        self.variance_inflation = np.maximum(
            (((held_out - scores) / claimed) ** 2).mean(axis=0), 1.0
        )

    def unit(self, x: Array) -> Array:
        return np.asarray((x - self.lowest) / self.span)

    def combine(self, means: Any, variances: Any) -> tuple[Array, Array]:
        """The outputs' means and deviations, from those of the processes (process, point)."""
        variance = (
            np.transpose(variances) * self.variance_inflation
        ) @ self.loadings**2 + self.left_over
        mean = np.transpose(means) @ self.loadings
        return self.centre + self.scale * mean, self.scale * np.sqrt(variance)

    def mean(self, x: Array) -> Array:
        means = np.transpose([fit.predict(self.unit(x)) for fit in self.fits])
        return np.asarray(self.centre + self.scale * (means @ self.loadings))

    def predict(self, x: Array) -> tuple[Array, Array]:
        both = np.array([fit.predict(self.unit(x), return_std=True) for fit in self.fits])
        return self.combine(both[:, 0], both[:, 1] ** 2)

    def average(self, x: Array) -> tuple[Array, Array]:
        """The mean over the points `x`, with its deviation."""
        unit, means, variances = self.unit(x), [], []
        for fit in self.fits:
            signal = fit.kernel_.k1
            cross = signal(unit, fit.X_train_).mean(axis=0)
            known = linalg.solve_triangular(fit.L_, cross, lower=True)
            means.append(cross @ fit.alpha_)
            variances.append(max(signal(unit).mean() - known @ known, 0.0))
        return self.combine(means, variances)


@dataclass(frozen=True, repr=False)
class Emulator(Indices):
    """A fitted Gaussian process.

    Attributes:
        importance: the emulator's total Sobol indices; see `sobol` for the intervals.
        length_scales: in units of each factor's range; a long one means a slow, smooth effect.
        error: per value, the cross-validated `rmse`, and `q2`, the share of variance predicted.
        cross_validated: each run's outputs, predicted by a process fitted without it.
    """

    importance: pd.DataFrame
    importance_low: pd.DataFrame
    importance_high: pd.DataFrame
    length_scales: pd.DataFrame = field(kw_only=True)
    error: pd.DataFrame = field(kw_only=True)
    cross_validated: pd.DataFrame = field(kw_only=True)
    prior: Prior = field(kw_only=True)
    sample: Runs = field(kw_only=True)
    _processes: _Processes = field(kw_only=True)

    title = "Gaussian process"
    measures = ("importance",)
    axis_label = "share of variance, with interactions"

    def _points(self, x: Any) -> tuple[Array, pd.Index]:
        names = list(self.sample.names)
        if isinstance(x, dict) or (isinstance(x, pd.Series) and set(names) <= set(x.index)):
            x = {name: np.atleast_1d(x[name]) for name in names if name in x}
        elif np.ndim(x) < 2:
            x = np.reshape(np.asarray(x), (-1, 1) if len(names) == 1 else (1, -1))
        table, _, named = read_inputs(x)
        if not (set(names) <= set(table.columns) if named else table.shape[1] == len(names)):
            raise UqsaError(f"the emulator needs the inputs {', '.join(map(str, names))}")
        return input_numbers(table[names] if named else table), table.index

    def predict(self, x: Any) -> Emulated:
        """The mean and deviation of the outputs at new points: (p,), (n, p), a table or a dict."""
        points, index = self._points(x)
        return Emulated(*labelled(index, self.sample.columns, *self._processes.predict(points)))

    def sobol(self, prior: Any = None, n: int = 4096, **options: Any) -> Sobol:
        """Sobol indices of the emulator; the intervals allow for its cross-validated error."""
        prior = self.prior if prior is None else independent_prior(prior, "uqsa.sobol")
        if set(prior.names) != set(self.prior.names):
            raise UqsaError(f"the prior must cover exactly {', '.join(self.prior.names)}")
        return _sobol(self._processes, self.sample, self.error, prior, n, **options)

    def main_effects(self, points: int = 21) -> Emulated:
        """The output against each factor, averaged over the others: a row per factor and level."""
        x = self.prior.ppf(sobol_points(256, len(self.prior.names), 0))
        keys, rows = [], []
        for j, name in enumerate(self.prior.names):
            for level in np.linspace(self.sample.x[:, j].min(), self.sample.x[:, j].max(), points):
                keys.append((name, level))
                rows.append(self._processes.average(np.where(np.arange(x.shape[1]) == j, level, x)))
        index = pd.MultiIndex.from_tuples(keys, names=["factor", "level"])
        return Emulated(*labelled(index, self.sample.columns, *np.swapaxes(rows, 0, 1)))

    def plot_main_effects(self, value: Any = None) -> Figure:
        """The main-effect curves, with 95% bands for the emulator's uncertainty."""
        from uqsa.sensitivity.results.plots import plot_curves

        at, curves = column_position(self.sample.columns, value), self.main_effects()
        width = special.ndtri(0.975) * curves.deviation.iloc[:, at]
        return plot_curves(curves.mean.iloc[:, at], width)

    def plot_validation(self, value: Any = None) -> Figure:
        """Cross-validated predictions against the simulator's values."""
        from uqsa.sensitivity.results.plots import plot_agreement

        at = column_position(self.sample.columns, value)
        return plot_agreement(self.sample.y[:, at], self.cross_validated.iloc[:, at])


def _sobol(
    processes: _Processes, runs: Runs, error: pd.DataFrame, prior: Prior, n: int, **options: Any
) -> Sobol:
    prior = prior.subset(map(str, runs.names))
    result = sobol(lambda x: Values(processes.mean(x), runs.columns), prior, n, **options)
    # An index is the squared sine of an angle between the function and a subspace, and an error
    # of relative size e turns the function by at most arcsin(e).
    turn = np.arcsin(np.sqrt(np.clip(1 - error["q2"].fillna(1).to_numpy(), 0, 1)))
    widened: dict[str, Any] = {}
    for name in ("first", "total", "second")[: 2 + (result.second is not None)]:
        for end, sign, outer in (("low", -1, np.minimum), ("high", 1, np.maximum)):
            table = getattr(result, f"{name}_{end}")
            angle = np.arcsin(np.sqrt(table.clip(0, 1))) + sign * turn
            widened[f"{name}_{end}"] = outer(table, np.sin(angle.clip(0, np.pi / 2)) ** 2)
    return replace(result, **widened)


@collective
def emulate(
    x: Any,
    y: Any = None,
    n: int = 128,
    *,
    prior: Any = None,
    seed: Seed = None,
    confidence: float = 0.95,
    drop_failed: bool = False,
    threads: int | None = None,
    comm: Communicator | None = None,
) -> Emulator:
    """Fits a Gaussian process to given runs, or to a maximin Latin hypercube of n.

    Args:
        prior: what importance and main effects average over; by default, for given runs, uniform
            over their ranges.
    """
    check_level(confidence, "confidence")
    rng = common_generator(seed)
    if is_runnable(x):
        y = prior = independent_prior(factors_for(x, prior if y is None else y), "uqsa.emulate")
    runs = collect_runs(
        x, y, lambda factors: latin_hypercube(factors, n, rng, True), drop_failed, threads
    )
    runs.require(max(len(runs.names) + 3, _FOLDS), "a Gaussian process")
    if len(runs.y) > _MOST_RUNS:
        raise UqsaError(
            f"a Gaussian process is limited to {_MOST_RUNS:,} runs; with {len(runs.y):,}, "
            "uqsa.binned_sobol and uqsa.shapley need no emulator"
        )
    refuse_words(words_in(runs.inputs))
    runs.require_varied()
    if runs.constant.all():
        raise UqsaError("the outputs are constant, so there is nothing to emulate")
    ranges = {
        str(name): (own.min(), own.max()) for name, own in zip(runs.names, runs.x.T, strict=True)
    }
    notes = () if prior is not None else ("Importance is for inputs uniform over their ranges.",)
    joint = independent_prior(ranges if prior is None else prior, "uqsa.emulate").subset(ranges)

    with one_blas_thread():
        processes = _Processes(runs, rng)
    rmse = np.sqrt(((processes.cross_validated - runs.y) ** 2).mean(axis=0)) * ~runs.constant
    q2 = 1 - (rmse / np.where(runs.constant, np.nan, processes.scale)) ** 2
    error = pd.DataFrame({"rmse": rmse, "q2": q2}, runs.columns)
    worst = np.floor(1e4 * np.nanmin(q2)) / 1e4
    verdict = "; add runs before you rely on it" if worst < 0.9 else ""
    quality = f"In cross-validation it predicts {'at least ' * (len(q2) > 1)}{worst:.2%}"
    indices = _sobol(processes, runs, error, joint, 4096, seed=rng, confidence=confidence)
    lengths = [np.atleast_1d(fit.kernel_.k1.k2.length_scale) for fit in processes.fits]
    return Emulator(
        indices.total,
        indices.total_low,
        indices.total_high,
        length_scales=pd.DataFrame(np.transpose(lengths), runs.names, processes.labels),
        error=error,
        cross_validated=pd.DataFrame(processes.cross_validated, runs.inputs.index, runs.columns),
        prior=joint,
        sample=runs,
        _processes=processes,
        **runs.result_fields(f"{quality} of the variance{verdict}.", *notes),
    )
