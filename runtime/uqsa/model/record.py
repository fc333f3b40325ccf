"""What a `Model` holds, and the points and plans that follow from that without any θ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.data.chosen_points import chosen_points
from uqsa.core.data.experiment import Experiment
from uqsa.core.data.points import Points, data_points
from uqsa.core.data.problem import Problem
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.manifest import Manifest
from uqsa.core.memory import POINT, check_size, length
from uqsa.core.parameters import Parameter
from uqsa.core.types import Array
from uqsa.engine.backend import Backend
from uqsa.engine.batch import SolverOptions
from uqsa.engine.lanes import Lanes
from uqsa.engine.library import Kernels, Libraries, Library
from uqsa.engine.plan import Plan
from uqsa.model import changes
from uqsa.model.layout import Layout, lay_out
from uqsa.model.likelihood import NoiseModel
from uqsa.model.normalise import Normalisation
from uqsa.model.roles import noise_parameters, observation_parameters
from uqsa.model.theta import as_batch

if TYPE_CHECKING:
    import pandas as pd

    from uqsa.priors import Prior


class ModelRecord:
    """A problem with its kernels."""

    def __init__(self, problem: Problem, kernels: Kernels, priors: Sequence[Prior] = ()) -> None:
        self.problem, self.kernels, self._priors = problem, kernels, tuple(priors)
        self.libraries = Libraries(kernels)
        # Drivers ask for the same again and again.
        self._last_points: tuple[object, Points] | None = None
        self._last_extended: Self | None = None
        self._last_layouts: dict[tuple[Library, bool], Layout] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.kernels, self._priors)

    @property
    def name(self) -> str:
        return self.problem.name

    @property
    def declared(self) -> tuple[Parameter, ...]:
        return self.problem.parameters

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the entries of θ, in its order."""
        return tuple(parameter.name for parameter in self.declared)

    @cached_property
    def observation_parameters(self) -> tuple[str, ...]:
        """Those of `parameters` that reach only outputs or their noise. The others are kinetic."""
        return observation_parameters(self.problem, self.manifest)

    @cached_property
    def noise_parameters(self) -> tuple[str, ...]:
        """Those that were added for data whose deviation or shape nobody gave."""
        return noise_parameters(self.problem)

    @property
    def scales(self) -> tuple[str, ...]:
        """The scale of each entry of θ: linear, log10, ln or log2."""
        return tuple(parameter.scale for parameter in self.declared)

    @property
    def nominal(self) -> Array:
        """The θ that the model's files give."""
        return np.array([parameter.value for parameter in self.declared], dtype=float)

    @property
    def species(self) -> tuple[str, ...]:
        return self.problem.species

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of what can be measured."""
        return tuple(self.manifest.outputs)

    @property
    def protocols(self) -> tuple[Experiment, ...]:
        """The experiments themselves, with their data."""
        return self.problem.experiments

    @cached_property
    def experiments(self) -> tuple[str, ...]:
        return tuple(experiment.name for experiment in self.protocols)

    @property
    def points(self) -> pd.DataFrame:
        """A row for each measurement: experiment, row, time, output, data, error."""
        return self.data_rows.frame.copy()

    @cached_property
    def hash(self) -> str:
        """Changes with the equations, fixed values, free parameters, experiments and data."""
        return self.problem.digest()

    @cached_property
    def prior(self) -> Prior:
        from uqsa.priors import Prior

        prior = Prior.from_parameters(self.declared)
        for other in self._priors:
            if shared := [name for name in other.names if name in self.parameters]:
                prior = prior.updated(
                    other if len(shared) == len(other.names) else other.subset(shared)
                )
        return prior

    @property
    def manifest(self) -> Manifest:
        return self.libraries["simulate"].manifest

    @cached_property
    def data_rows(self) -> Points:
        return data_points(self.problem)

    @cached_property
    def noise_model(self) -> NoiseModel:
        return NoiseModel(self.data_rows, self.manifest.outputs, self.libraries)

    @cached_property
    def normalisation(self) -> Normalisation | None:
        needed = any(experiment.normalise for experiment in self.protocols)
        return Normalisation(self.protocols, self.data_rows) if needed else None

    @cached_property
    def solver_scores(self) -> bool:
        """Whether each trajectory can be compared with its data by itself, as it is solved."""
        increments = any(readout.increment for readout in self.problem.readouts.values())
        return not (increments or any(e.normalise or e.relative_to for e in self.protocols))

    def select(self, experiments: str | Iterable[str]) -> Self:
        """The model with only these experiments, and the same θ."""
        names = [experiments] if isinstance(experiments, str) else list(experiments)
        wanted, known = set(names), set(self.experiments)
        for name in names:
            if name not in known:
                hint = suggestion(str(name), self.experiments)
                raise UqsaError(f"the model has no experiment {name!r}{hint}")
        if not names:
            raise UqsaError("select at least one experiment")
        kept = tuple(experiment for experiment in self.protocols if experiment.name in wanted)
        return type(self)(replace(self.problem, experiments=kept), self.kernels, self._priors)

    @property
    def _plain_outputs(self) -> tuple[str, ...]:
        """Those whose values are those of their formulas."""
        plain = (name for name, output in self.manifest.outputs.items() if not output.placeholders)
        return tuple(plain) if self.solver_scores else ()

    def _knowing(
        self, times: ArrayLike | Points | None, variables: str | Sequence[str] | None
    ) -> Self:
        """This model, or one whose kernels also compute the formulas that are asked for."""
        if isinstance(variables, dict):
            raise UqsaError(
                "variables are named by their own text; `with_outputs` gives them names"
            )
        asked = times.by_output if variables is None and isinstance(times, Points) else variables
        if asked is None or not (formulas := changes.formulas_among(asked, self.manifest)):
            return self
        model = self._last_extended
        if model is None or changes.formulas_among(formulas, model.manifest):
            kernels = self.kernels.builder().with_variables(formulas, self._plain_outputs)
            self._last_extended = model = type(self)(self.problem, kernels)
        return model

    def as_batch(self, theta: ArrayLike | None) -> tuple[Array, bool]:
        """θ as a matrix, and whether it was a single vector."""
        return as_batch(self.declared, theta)

    def points_for(
        self, times: ArrayLike | Points | None, variables: str | Sequence[str] | None
    ) -> Points:
        """What `simulate` gives for these arguments. A part of that can stand for the `times`."""
        if isinstance(times, Points):
            return times
        if times is None and not len(self.data_rows):
            raise UqsaError(
                "the model has no data rows to simulate at, so give the times (--times)"
            )
        if times is None and variables is None:
            return self.data_rows
        at = None if times is None else _as_times(times)
        names = [variables] if isinstance(variables, str) else variables
        key = None if at is None else at.tobytes(), None if names is None else tuple(names)
        last = self._last_points
        if last is None or last[0] != key:
            manifest = self._knowing(None, names).manifest
            self._last_points = last = key, chosen_points(self.problem, manifest, at, names)
        return last[1]

    def layout_for(self, backend: Backend, points: Points) -> Layout:
        key = backend.library, points is self.data_rows
        layout = self._last_layouts.get(key)
        if layout is None or layout.points is not points:
            self._last_layouts[key] = layout = lay_out(backend, self.problem, points)
        return layout

    @cached_property
    def scored_plan(self) -> Plan:
        lanes = Lanes(self.libraries["simulate"], SolverOptions())
        return lanes.plan(self.problem, data_points(self.problem, measured_only=True), scored=True)

    @cached_property
    def _with_tangents(self) -> Layout:
        lanes = Lanes(self.libraries["derivatives"], SolverOptions())
        return self.layout_for(lanes, self.points_for(None, None))

    @cached_property
    def _jacobians(self) -> dict[bool, Layout]:
        """By whether they are rough."""
        exact = self._with_tangents.packed()
        return {False: exact, True: exact.roughened()}


def _as_times(times: ArrayLike) -> Array:
    try:
        check_size(f"{length(times):,} times", length(times), POINT)
        array = np.atleast_1d(np.asarray(times, dtype=float))
    except (TypeError, ValueError) as error:
        raise UqsaError(f"times must be numbers ({error})") from None
    if array.ndim != 1 or np.isnan(array).any():
        raise UqsaError("times must be a list of numbers, without NaN")
    return array
