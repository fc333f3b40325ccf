"""`Model`: what can be done with a compiled model and its calibration problem."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqsa.core.checks import check_options
from uqsa.core.data.experiment import Experiment
from uqsa.core.data.frames import with_data
from uqsa.core.data.points import Points
from uqsa.core.errors import SimulationError, UqsaError
from uqsa.core.grids.frames import is_frame
from uqsa.core.memory import row_blocks
from uqsa.core.status import Status
from uqsa.core.types import Array, Communicator
from uqsa.engine.batch import RTOL, SolverOptions
from uqsa.engine.lanes import Lanes
from uqsa.model import changes
from uqsa.model.derivatives import Derivatives, differentiate
from uqsa.model.gradient import Adjoint
from uqsa.model.layout import run_layout
from uqsa.model.ode import Ode
from uqsa.model.record import ModelRecord
from uqsa.model.running import BLOCK, Sensitivities, integrated, jumped
from uqsa.model.scales import with_guessed_scales
from uqsa.model.simulation import Simulation
from uqsa.model.theta import as_batch
from uqsa.model.trajectories import Holder, Trajectories
from uqsa.parallel.mpi import collective

if TYPE_CHECKING:
    import pandas as pd

    from uqsa.display.readings import Readings
    from uqsa.display.tracing import Simulator
    from uqsa.priors import Prior


class Model(ModelRecord):
    """Made by `uqsa.compile` and `uqsa.load`. It never changes, so threads can share it.

    θ is in the order of `parameters`, each entry on the scale that `scales` names. A θ of shape
    `(p,)` gives one result, and a failure is an error. One of shape `(n, p)` is a batch, in which a
    failure is a status. A mapping or DataFrame goes by its names. With `comm=`, an MPI
    communicator, its ranks share the rows of a batch.
    """

    def __repr__(self) -> str:
        parts = ("species", "parameters", "outputs", "experiments")
        return f"<Model {self.name}: {', '.join(f'{len(getattr(self, p))} {p}' for p in parts)}>"

    def with_experiments(
        self,
        experiments: Experiment | Iterable[Experiment] | pd.DataFrame,
        data: pd.DataFrame | None = None,
    ) -> Model:
        """The model with these experiments in place of its own.

        `data`, long or wide, gives its rows to the experiments that it names. A DataFrame alone
        does so for the model's own, and leaves out those that it does not name.
        """
        alone = is_frame(experiments)
        given: Any = [experiments] if isinstance(experiments, Experiment) else experiments
        experiments, frame = (self.protocols, given) if alone else (list(given), data)
        if (data is not None and alone) or not (frame is None or is_frame(frame)):
            raise UqsaError("give experiments, a DataFrame, or experiments and then a DataFrame")
        if frame is not None:
            names = self.problem.names(self.manifest.outputs)
            experiments = with_data(experiments, frame, names, only_named=alone)
        problem = self.problem.with_experiments(list(experiments), self.manifest.outputs)
        model = Model(problem, self.kernels, self._priors)
        # Laying the experiments out finds wrong names now, and not at first use.
        lanes = Lanes(model.libraries["simulate"], SolverOptions())
        if not all(experiment.measurements for experiment in model.protocols):
            model.layout_for(lanes, model.points_for([], []))
        model.layout_for(lanes, model.data_rows)
        if fresh := set(problem.fillers) - set(self.problem.fillers):
            problem = with_guessed_scales(problem, fresh, model.simulate)
            return Model(problem, self.kernels, self._priors)
        return model

    def with_prior(self, prior: Prior) -> Model:
        """The model with `prior` for the parameters that it names, and its own for the rest."""
        self.prior.updated(prior)  # refuses unknown names
        return Model(self.problem, self.kernels, (*self._priors, prior))

    def with_parameters(self, names: str | Iterable[str]) -> Model:
        """The model with these as θ: any parameters, inputs, constants and initial values.

        One whose initial value is a formula no longer follows it.
        """
        names, problem = [names] if isinstance(names, str) else list(names), self.problem
        if computed := [name for name in names if math.isnan(problem.values.get(name, 0.0))]:
            start = self.with_experiments([]).simulate(times=[0.0], variables=computed).values
            values = {**problem.values, **dict(zip(computed, start.tolist(), strict=True))}
            problem = replace(problem, values=values)
        return Model(problem.with_parameters(names), self.kernels, self._priors)

    def with_nominal(self, theta: ArrayLike) -> Model:
        """The model with θ as its `nominal`, such as that of a fit. The priors stay."""
        problem = changes.with_nominal(self.problem, theta, self.noise_parameters)
        return Model(problem, self.kernels, self._priors)

    def with_outputs(self, formulas: Mapping[str, str]) -> Model:
        """The model with these outputs besides its own, as in `{"share": "B/(A + B)"}`.

        One that it has already gets the new formula, and keeps its noise and its data.
        """
        kernels = self.kernels.builder().with_outputs(formulas, self._plain_outputs)
        model = Model(changes.with_equations(self.problem, kernels), kernels, self._priors)
        return model.with_experiments(changes.reopened(e, self.outputs) for e in self.protocols)

    @collective
    def simulate(
        self,
        theta: ArrayLike | None = None,
        *,
        times: ArrayLike | Points | None = None,
        variables: str | Sequence[str] | None = None,
        sensitivities: Sensitivities = False,
        method: str = "ode",
        solver: str = "rodas5p",
        rtol: float = RTOL,
        atol: float | None = None,
        max_steps: int | None = None,
        threads: int | None = None,
        comm: Communicator | None = None,
        **stochastic: Any,
    ) -> Simulation:
        """The outputs at the data's rows, or `variables` at `times`, in every experiment.

        A variable is an output, any name of the model, `amount(X)`, `concentration(X)` or a formula
        of those, which is compiled at first use. The time `inf` is the steady state. By default the
        absolute tolerance follows each state's size.
        θ may leave out the `noise_parameters`, as a fit by a likelihood of your own does.
        `sensitivities="rough"` are many times cheaper than exact ones, and have no error control.

        `solver="gsl:msbdf"`, or another of GSL's steppers, is an independent check. A `method` of
        "ssa" or "tau" counts molecules, and takes the options of `uqsa.stochastic.simulate`.
        """
        self = self._knowing(times, variables)
        batch, single = as_batch(self.declared, theta, optional=self.noise_parameters)
        points = self.points_for(times, variables)
        if method != "ode":
            if sensitivities or atol or max_steps or rtol != RTOL or solver != "rodas5p":
                raise UqsaError("sensitivities, solver, tolerances and max_steps need method='ode'")
            run = jumped(self, batch, single, points, method, stochastic | {"threads": threads})
            return replace(run, _curves=partial(self._curves, {}))
        check_options(stochastic, (), "method='ode'", beside=Model.simulate)
        options = SolverOptions(rtol, atol, max_steps, threads)
        run = integrated(self, batch, single, points, sensitivities, solver, options)
        curves = partial(self._curves, {**vars(options), "solver": solver})
        return replace(run, _theta=batch.copy(), _curves=curves)

    def _curves(
        self, options: dict[str, Any], points: Points, theta: Array | None, level: float | None
    ) -> tuple[Readings, Simulator | None]:
        from uqsa.model.curves import Source

        simulate = partial(self.simulate, **options)
        source = Source(self.problem, self.manifest.outputs, simulate, theta)
        return source.readings(points), source.simulator(points, level, noisy=False)

    def jacobian(self, theta: Array, rough: bool, options: SolverOptions) -> Simulation:
        """For `noise_model`: as `simulate`, but sensitivities may be held by their `packing`."""
        if self.normalisation:
            return self.simulate(theta, sensitivities="rough" if rough else True, **vars(options))
        lanes, layout = Lanes(self.libraries["derivatives"], options), self._jacobians[rough]
        single = theta.ndim == 1
        batch = np.ascontiguousarray(theta[None] if single else theta, float)
        return run_layout(lanes, layout, self.manifest.outputs, batch, single, True)

    @collective
    def derivatives(
        self,
        theta: ArrayLike | None = None,
        *,
        rough: bool = False,
        comm: Communicator | None = None,
        **options: Any,
    ) -> Derivatives:
        """The log-likelihood, its gradient and the Fisher information, by forward sensitivities.

        Takes the options of `log_likelihood`. If `rough`, gradient and information are only about
        right, and many times cheaper: enough for a Gauss-Newton step or a metric.
        """
        batch, single = self.as_batch(theta)
        simulate = partial(
            self.jacobian,
            rough=bool(rough),
            options=SolverOptions.passed_to(Model.derivatives, options),
        )
        found = differentiate(simulate, self.noise_model, self.parameters, batch, single)
        if single and found.status:
            self.log_likelihood(theta, **options)  # says where, if the values are at fault
            raise SimulationError("the derivative of a measured output is infinite or undefined")
        return found

    @collective
    def trajectories(
        self, theta: ArrayLike | None = None, *, comm: Communicator | None = None, **options: Any
    ) -> Trajectories:
        """Integrates once, so that `observation_parameters` can then change at little cost.

        Takes the options of `log_likelihood`.
        """
        return Trajectories(
            self._holder,
            *self.as_batch(theta),
            SolverOptions.passed_to(Model.trajectories, options),
        )

    @cached_property
    def _holder(self) -> Holder:
        return Holder(
            self.problem,
            self.libraries["derivatives"],
            self._with_tangents,
            self.noise_model,
            self.normalisation,
            self.observation_parameters,
            self.solver_scores,
        )

    @collective
    def gradient(
        self, theta: ArrayLike | None = None, *, comm: Communicator | None = None, **options: Any
    ) -> tuple[Any, Array]:
        """The log-likelihood and its gradient by θ, for about the cost of three log-likelihoods.

        Takes the options of `log_likelihood`. A vector of a batch that fails has -inf and NaN.
        """
        batch, single = self.as_batch(theta)
        values, gradients = self._adjoint.gradient(
            batch, SolverOptions.passed_to(Model.gradient, options), single
        )
        return (float(values[0]), gradients[0]) if single else (values, gradients)

    @collective
    def pull_back(
        self,
        theta: ArrayLike | None,
        slopes: ArrayLike,
        *,
        times: ArrayLike | None = None,
        variables: str | Sequence[str] | None = None,
        comm: Communicator | None = None,
        **options: Any,
    ) -> Array:
        """The gradient by θ of any function of the simulated values, from its `slopes` by those.

        `slopes` are shaped as `simulate(theta, times=times, variables=variables).values`. The
        result is `slopes @ sensitivities` for each vector. Cost and options are as for `gradient`.
        """
        self = self._knowing(times, variables)
        batch, single = as_batch(self.declared, theta, optional=self.noise_parameters)
        points = self.points_for(times, variables)
        found = self._adjoint.pull_back(
            batch, slopes, points, SolverOptions.passed_to(Model.pull_back, options), single
        )
        given = np.shape(batch if theta is None or hasattr(theta, "keys") else theta)
        if given[-1] == len(self.parameters) - len(self.noise_parameters):
            found = found[:, [name not in self.noise_parameters for name in self.parameters]]
        return found[0] if single else found

    @cached_property
    def _adjoint(self) -> Adjoint:
        return Adjoint(self)

    @collective
    def log_likelihood(
        self,
        theta: ArrayLike | None = None,
        *,
        rtol: float = RTOL,
        atol: float | None = None,
        max_steps: int | None = None,
        threads: int | None = None,
        comm: Communicator | None = None,
    ) -> Any:
        """With its normalising constant. A float, or for a batch an array: -inf where it failed."""
        batch, single = self.as_batch(theta)
        scores, _ = self._score(batch, SolverOptions(rtol, atol, max_steps, threads), single)
        return float(scores[0]) if single else scores

    @collective
    def evaluate(
        self, theta: ArrayLike, *, comm: Communicator | None = None, **options: Any
    ) -> tuple[Array, NDArray[np.int32]]:
        """Each row's log-likelihood and `Status`. Takes the options of `log_likelihood`."""
        return self._score(
            self.as_batch(theta)[0], SolverOptions.passed_to(Model.evaluate, options), strict=False
        )

    def _score(
        self, batch: Array, options: SolverOptions, strict: bool
    ) -> tuple[Array, NDArray[np.int32]]:
        if self.solver_scores:
            lanes = Lanes(self.libraries["simulate"], options)
            return lanes.solve(self.scored_plan, batch, {}, strict)[:2]
        blocks = (batch[rows] for rows in row_blocks(len(batch), len(self.data_rows), BLOCK))
        runs = (self.simulate(x[0] if strict else x, **vars(options)) for x in blocks)
        scores, status = map(np.hstack, zip(*map(self.noise_model.score, runs), strict=True))
        if strict and status[0]:
            raise SimulationError(Status(int(status[0])).cause)
        return scores, status

    def ode(self, theta: ArrayLike | None = None, experiment: str | None = None) -> Ode:
        """Right-hand side, Jacobian and initial state, for `scipy.integrate.solve_ivp`."""
        batch, single = self.as_batch(theta)
        if not single:
            raise UqsaError("ode() takes one parameter vector, not a batch")
        if experiment is None and len(self.experiments) > 1:
            raise UqsaError(f"name one experiment, as in ode(experiment={self.experiments[0]!r})")
        (protocol,) = (self if experiment is None else self.select(experiment)).protocols

        def at_start(names: list[str]) -> Array:
            plain = self.with_experiments([protocol.changed(normalise={}, relative_to=None)])
            return plain.simulate(batch[0], times=[protocol.t0], variables=names, rtol=1e-10).values

        return Ode(self.libraries["gsl"], protocol, at_start)
