"""The one door through which fitting and sampling evaluate a model or a user's function.

It counts the evaluations and shares them among ranks, so that no method behind it knows of MPI.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from uqsa.core.errors import UqsaError
from uqsa.core.status import Status
from uqsa.core.types import Array
from uqsa.engine.batch import RTOL, SolverOptions
from uqsa.model.model import Model
from uqsa.model.simulation import Simulation
from uqsa.parallel.deadline import check_time
from uqsa.parallel.sharing import Kept, grouped, keeping, map_counted, shares_rows
from uqsa.priors import Prior
from uqsa.target.differences import central_differences
from uqsa.target.expansion import Expansion
from uqsa.target.linearisation import LinearisedResiduals
from uqsa.target.own_likelihood import own_parameters, prior_without_noise, takes_theta
from uqsa.target.tolerance import ROUGH, ChosenSolverOptions, SolverError, loosened_rtol

T = TypeVar("T")
Rows = NDArray[np.intp]
BatchFunction = Callable[[Array], Any]
ValuesFunction = BatchFunction | Callable[[Array, Array], Any]
_SENSITIVITIES = 1 << 22  # held at once
_WORTH_AN_ADJOINT = 500_000  # effort times parameters; below, its compiling takes longer
_NOT_FINITE = "the log-likelihood is not finite"


class Likelihood:
    """A batch log-likelihood, (n, p) -> (n,), that counts its evaluations and their failures."""

    kind = "custom"
    block = 1024  # rows that may be `linearised` at once
    lacks_data = False
    _rough = False
    threads: int | None = 1
    effort = 0  # operations in one step of the solver for each experiment, where that is known

    def __init__(self, function: BatchFunction, prior: Prior) -> None:
        self._function, self.prior = function, prior
        self.model: Model | None = None
        self.solver: dict[str, Any] = {}  # the user's options that shape its values
        self.rtol = self.first_rtol = RTOL  # the solver's now, and the user's or the default
        self.scales = ("linear",) * len(prior.names)
        self.nominal: Array | None = None
        self.observation_parameters: tuple[str, ...] = ()
        self.evaluations = 0
        self.failures: Counter[str] = Counter()
        low, high = np.quantile(prior.sample(512, seed=0), [0.25, 0.75], axis=0)
        self._prior_scale = high - low

    @shares_rows
    def __call__(self, theta: Array) -> Array:
        self.evaluations += len(theta)
        return self._apply(self._function, theta)

    def derivatives(self, theta: Array) -> Expansion:
        blocks = np.array_split(theta, min(len(theta), 1 + theta.size * theta.shape[1] // 50_000))
        return Expansion.joined([self._differences(self, x) for x in blocks])

    def linearised(self, theta: Array) -> tuple[Expansion, LinearisedResiduals | None]:
        """The derivatives with a rough curvature, and the linearised residuals if there are any."""
        return self.derivatives(theta), None

    def with_values(self, theta: Array) -> tuple[Array, Array]:
        """The log-likelihood and the simulated values, where `linearised` gives residuals."""
        raise NotImplementedError

    @property
    def options(self) -> SolverOptions:
        """The solver's, at present."""
        return SolverOptions(self.rtol)

    @contextmanager
    def at_rtol(self, rtol: float) -> Iterator[None]:
        own, self.rtol = self.rtol, rtol
        try:
            yield
        finally:
            self.rtol = own

    @contextmanager
    def within_steps(self, max_steps: int | None) -> Iterator[None]:
        """Within this, a longer trajectory has no value, but is not counted as a failure."""
        yield

    def needing_steps(self, theta: Array, max_steps: int) -> int:
        """How many rows have such a trajectory."""
        return 0

    @contextmanager
    def rough(self, rtol: float | None = None) -> Iterator[None]:
        """Within this, values and `linearised` gradients only show the way downhill."""
        before, self._rough = self._rough, True
        try:
            with self.at_rtol(rtol or loosened_rtol(self.rtol, ROUGH)):
                yield
        finally:
            self._rough = before

    def error_at(self, theta: Array) -> SolverError:
        """About the present tolerance. A plain function has no solver, and so no error."""
        return SolverError(lambda rtol, on_atol: np.zeros(len(theta)), self.rtol, fixed=True)

    def linearised_in_place(
        self, theta: Array
    ) -> tuple[Expansion, Kept[LinearisedResiduals] | None]:
        """`linearised`, with the bulky residuals left on the rank that computed them."""
        return keeping(self, self.linearised, theta)

    def groups(self, count: int, states: int) -> list[Rows]:
        """Of `count` chains that have `states` to simulate in all, for ranks to own."""
        return grouped(count, states, self.effort)

    def map(self, work: Callable[[int], T], count: int) -> list[T]:
        """`work` of each group's number, on the ranks that own it, with its evaluations counted."""
        return map_counted(self, work, range(count))

    def _differences(self, function: Callable[[Array], Array], x: Array) -> Expansion:
        return central_differences(function, x, self.prior.bounds, self._prior_scale)

    def _apply(self, function: Callable[..., Any], batch: Array, *more: Array) -> Array:
        values = np.array(function(batch, *more), dtype=float)
        check_time()  # afterwards, as the function may have taken the limit for a failure
        if values.shape != (len(batch),):
            raise UqsaError(
                f"the log-likelihood must give one number per row: it gave the shape "
                f"{values.shape} for an array of the shape {batch.shape}"
            )
        if (failed := ~np.isfinite(values)).any():
            self.failures[_NOT_FINITE] += int(failed.sum())
            values[failed] = -np.inf
        return values

    def count(self, by_status: NDArray[np.int64]) -> None:
        """Notes evaluations that were made elsewhere, given how many ended with each `Status`."""
        self.evaluations += int(by_status.sum())
        for code in (np.flatnonzero(by_status[1:]) + 1).tolist():
            self.failures[Status(code).cause] += int(by_status[code])

    def commonest_failure(self) -> str:
        return self.failures.most_common(1)[0][0] if self.failures else _NOT_FINITE


class ModelLikelihood(Likelihood):
    """A model's own likelihood, summed in C, with its exact derivatives."""

    kind = "model"

    def __init__(self, model: Model, solver: ChosenSolverOptions, prior: Prior) -> None:
        super().__init__(model.log_likelihood, prior)
        self.model = self._model = model
        self.nominal, self.observation_parameters = model.nominal, model.observation_parameters
        self.scales, self._options = model.scales, solver.keywords
        self.rtol = self.first_rtol = solver.rtol
        self.solver, self.threads = solver.recorded, solver.threads
        self.lacks_data = self.kind == "model" and not model.noise_model.measured.size
        points = sum(len(experiment.measurements) for experiment in model.protocols)
        self.effort = model.manifest.step_operations * len(model.protocols)
        self.block = max(1, _SENSITIVITIES // (points * len(model.parameters) + 1))

    def __call__(self, theta: Array) -> Array:
        values, status = self._model.evaluate(theta, **self._keywords)
        self._count(status)
        return np.fmax(values, -np.inf)

    def derivatives(self, theta: Array) -> Expansion:
        found = self._model.derivatives(theta, **self._keywords)
        self._count(found.status)
        return Expansion(found.log_likelihood, found.gradient, found.fisher).cleaned()

    def linearised(self, theta: Array) -> tuple[Expansion, LinearisedResiduals | None]:
        noise = self._model.noise_model
        if not noise.measured.size:
            return self.derivatives(theta), None
        rough = self._rough or self.effort * theta.shape[1] > _WORTH_AN_ADJOINT
        simulation = self._model.jacobian(theta, rough, SolverOptions(**self._keywords))
        self._count(simulation.status)
        found = noise.linearisation(simulation)
        value, gradient, fisher, *_ = found
        # A kernel of an earlier version has given exact sensitivities, and has no adjoint.
        if rough and not self._rough and self._model.libraries["derivatives"].manifest.rough:
            solved = np.isfinite(value)
            gradient[solved] = self._model.gradient(theta[solved], **self._keywords)[1]
        expansion = Expansion(value, gradient, fisher).cleaned()
        return expansion, LinearisedResiduals(noise, simulation, found)

    def with_values(self, theta: Array) -> tuple[Array, Array]:
        simulation = self._simulate(theta)
        score = self._model.noise_model.log_likelihood(simulation)
        fine = np.isfinite(score) & (simulation.status == 0)
        return np.where(fine, score, -np.inf), simulation.values

    def error_at(self, theta: Array) -> SolverError:
        def solve(rtol: float, on_atol: float) -> Array:
            # A check that fails takes no part of the parameter space from the result.
            options, failures = self._options, self.failures
            self._options = options | {"atol": options["atol"] and options["atol"] * on_atol}
            self.failures = Counter()
            try:
                with self.at_rtol(rtol):
                    return self(theta)
            finally:
                self._options, self.failures = options, failures

        return SolverError(solve, self.rtol, fixed="rtol" in self.solver)

    @contextmanager
    def within_steps(self, max_steps: int | None) -> Iterator[None]:
        options, cause = self._options, Status.TOO_MANY_STEPS.cause
        if max_steps is None or "max_steps" in self.solver:
            yield
            return
        self._options, before = options | {"max_steps": max_steps}, self.failures[cause]
        try:
            yield
        finally:
            self._options, self.failures[cause] = options, before
            self.failures = +self.failures

    def needing_steps(self, theta: Array, max_steps: int) -> int:
        if "max_steps" in self.solver:
            return 0
        failures, self.failures = self.failures, Counter()
        try:
            with self.within_steps(max_steps):
                self(theta)
                return self.failures[Status.TOO_MANY_STEPS.cause]
        finally:
            self.failures = failures

    @property
    def _keywords(self) -> dict[str, Any]:
        return self._options | {"rtol": self.rtol, "threads": self.threads}

    @property
    def options(self) -> SolverOptions:
        return SolverOptions(**self._keywords)

    def _simulate(self, theta: Array, sensitivities: bool = False) -> Simulation:
        simulation = self._model.simulate(theta, sensitivities=sensitivities, **self._keywords)
        self._count(simulation.status)
        return simulation

    def _count(self, status: Any) -> None:
        if status.any():
            self.count(np.bincount(status))
        else:
            self.evaluations += len(status)


class ValuesLikelihood(ModelLikelihood):
    """A user's function of a model's simulated values, (n, points) -> (n,), and perhaps of θ.

    Its θ has the model's parameters without those of the model's noise, and then its own.
    """

    kind = "custom"

    def __init__(
        self,
        model: Model,
        solver: ChosenSolverOptions,
        given: Prior | None,
        function: ValuesFunction,
    ) -> None:
        self._takes_theta, self._of_values = takes_theta(function), function
        own = own_parameters(model, given) if self._takes_theta else []
        prior = prior_without_noise(model, given, own)
        if given is not None and not own:
            model = model.with_prior(given)
        super().__init__(model, solver, prior)
        shared = prior.names[: len(prior.names) - len(own)]
        self._columns = np.array([model.parameters.index(name) for name in shared], np.intp)
        self.scales = (*(model.scales[i] for i in self._columns), *["linear"] * len(own))
        middle = np.median(prior.sample(512, seed=0), axis=0)
        self.nominal = np.append(model.nominal[self._columns], middle[len(shared) :])
        self.observation_parameters = (
            *(x for x in shared if x in model.observation_parameters),
            *own,
        )

    @shares_rows
    def __call__(self, theta: Array) -> Array:
        result = np.full(len(theta), -np.inf)
        size = self.block * theta.shape[1]
        for first in range(0, len(theta), size):
            simulation = self._simulate(theta[first : first + size])
            if (fine := np.flatnonzero(simulation.status == 0)).size:
                result[first + fine] = self._score(simulation.values[fine], theta[first + fine])
        return result

    @shares_rows
    def derivatives(self, theta: Array) -> Expansion:
        return Expansion.joined([self._gauss_newton(x[None]) for x in theta])

    def linearised(self, theta: Array) -> tuple[Expansion, LinearisedResiduals | None]:
        return self.derivatives(theta), None

    def _simulate(self, theta: Array, sensitivities: bool = False) -> Simulation:
        whole = np.tile(self._model.nominal, (len(theta), 1))
        whole[:, self._columns] = theta[:, : len(self._columns)]
        return super()._simulate(whole, sensitivities)

    def _score(self, values: Array, theta: Array) -> Array:
        return self._apply(self._of_values, values, *[theta.copy()] * self._takes_theta)

    def _gauss_newton(self, x: Array) -> Expansion:
        """Differences of the function along the model's tangent, which has no integration noise."""
        simulation = self._simulate(x, sensitivities=True)
        assert simulation.sensitivities is not None
        tangent = np.zeros((x.shape[1], simulation.values.shape[1]))
        tangent[: len(self._columns)] = simulation.sensitivities[0].T[self._columns]

        def along_tangent(theta: Array) -> Array:
            if simulation.status[0]:
                return np.full(len(theta), -np.inf)
            return self._score(simulation.values + (theta - x) @ tangent, theta)

        return self._differences(along_tangent, x)


def likelihood_of(
    subject: Model | BatchFunction,
    prior: Prior | None,
    function: ValuesFunction | None,
    solver: ChosenSolverOptions,
) -> Likelihood:
    """What the first arguments of a driver mean."""
    likelihood: Likelihood
    if isinstance(subject, Model) and function is None:
        model = subject if prior is None else subject.with_prior(prior)
        likelihood = ModelLikelihood(model, solver, model.prior)
    elif isinstance(subject, Model) and function is not None:
        if not isinstance(prior, Prior | None):
            raise UqsaError(f"expected a uqsa.Prior, not {type(prior).__name__}")
        likelihood = ValuesLikelihood(subject, solver, prior, function)
    elif not callable(subject):
        raise UqsaError(
            f"expected a model or a log-likelihood function, not {type(subject).__name__}; "
            "uqsa.compile makes a model from a file"
        )
    elif not isinstance(prior, Prior) or function is not None:
        raise UqsaError("a log-likelihood function needs a uqsa.Prior, and takes no likelihood=")
    else:
        likelihood = Likelihood(subject, prior)
    if not likelihood.prior.names:
        raise UqsaError("there are no free parameters; name some with --free or with_parameters")
    return likelihood
