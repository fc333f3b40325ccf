"""Which parameters shape the trajectories, and which only how those are observed."""

from collections.abc import Iterable, Iterator, Mapping

from uqsa.core.data.experiment import Experiment, Setting
from uqsa.core.data.formulas import names_used
from uqsa.core.data.problem import Problem
from uqsa.core.manifest import Manifest


def observation_parameters(problem: Problem, manifest: Manifest) -> tuple[str, ...]:
    """Those that reach no state, neither by a formula nor by what an experiment sets."""
    links = {
        (target, source)
        for settings in _settings(problem.experiments)
        for target, setting in settings.items()
        for source in names_used(setting)
    }
    active = set(manifest.cells) - set(manifest.passive)
    while reached := {source for target, source in links if target in active} - active:
        active |= reached
    return tuple(p.name for p in problem.parameters if p.name not in active)


def noise_parameters(problem: Problem) -> tuple[str, ...]:
    """The deviations and shapes that data have called for. No simulated value depends on them."""
    shapes = {
        filler.away_from_data(output)
        for output, readout in problem.readouts.items()
        for filler in readout.fillers
        if filler.role == "shape"
    }
    return (*problem.noise.values(), *(name for name in problem.fillers if name in shapes))


def varying_names(problem: Problem, manifest: Manifest) -> set[str]:
    """Those that move in a run, or that an experiment sets."""
    return {*problem.species, *manifest.moving}.union(*_settings(problem.experiments))


def _settings(experiments: Iterable[Experiment]) -> Iterator[Mapping[str, Setting]]:
    for experiment in experiments:
        yield from (experiment.values, experiment.preequilibration or {})
        yield from map(dict, {row.doses for row in experiment.measurements})
        for event in experiment.events:
            yield from (event.set, event.multiply, event.add)
        if isinstance(experiment.relative_to, Experiment):
            yield from _settings([experiment.relative_to])
