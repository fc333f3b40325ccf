"""Each run as formulas of the unknown parameters: its start, its stages, and what is read in them.

Inputs and known values are put in, and so are the zeros of species that are never made.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from uqsa.core.data.experiment import Event, Experiment, Setting, lacks_error
from uqsa.core.data.formulas import resolved
from uqsa.core.data.observed import Course, as_observed, courses
from uqsa.core.data.points import Doses, positions
from uqsa.core.data.problem import Problem
from uqsa.core.errors import UqsaError, suggestion
from uqsa_compiler.analysis.identifiability.equations import Equations
from uqsa_compiler.analysis.identifiability.exact import Formulas
from uqsa_compiler.analysis.identifiability.stages import Reading, Run, Stage
from uqsa_compiler.ir.graph import ONE, ZERO, Cell, Ref


class _Vessel:
    """One experiment as it goes. Two stand side by side where there is a control."""

    def __init__(self, runs: "Runs", experiment: Experiment, doses: Doses, side: int) -> None:
        self._runs, self._model, self._formulas = runs, runs.model, runs.formulas
        self.experiment, self._values = experiment, {**experiment.values, **dict(doses)}
        cells, problem = self._model.scope.cells, runs.problem
        state = partial(self._formulas.graph.cell, "X")
        self._states = {cell: state(2 * k + side) for k, cell in enumerate(cells.values())}
        before = experiment.preequilibration
        self._own: Mapping[str, Setting] = self._values if before is None else before
        self.held = {
            cell: self._formulas.of_tree(name if name in runs.free else problem.values[name])
            for name, cell in cells.items()
        }
        self.held |= {self._cell(name): self.setting(x, name) for name, x in self._own.items()}
        initial = self.copied(self._model.initial, experiment.t0)
        self.held = dict(zip(cells.values(), initial, strict=True))
        self._own = {**self._own, **self._values}

    def _cell(self, name: str) -> Cell:
        cells = self._model.scope.cells
        if name not in cells:
            raise UqsaError(f"cannot set {name!r}{suggestion(name, cells)}", self.experiment.where)
        return cells[name]

    def setting(self, value: Setting, target: str = "") -> Ref:
        free, values = self._runs.free, self._runs.problem.values
        return self._formulas.of_tree(resolved(value, target, self._own, free, values))

    def copied(
        self, roots: Sequence[Ref], time: float | None = None, given: Mapping[Cell, Ref] = {}
    ) -> list[Ref]:
        now = self._formulas.time if time is None else self._formulas.known(float(time))
        meanings = {**self.held, **given, Cell("TIME"): now}
        return self._formulas.copied(self._model.graph, roots, lambda x: meanings.get(x, ZERO))

    def act(self, time: float) -> None:
        if time == self.experiment.t0 and self.experiment.preequilibration is not None:
            self._change("set", self._values, time, at_start=True)
        for event in self.experiment.events:
            if event.time == time:
                self._transform(event)
                for kind in ("set", "multiply", "add"):
                    self._change(kind, getattr(event, kind), time)

    def _transform(self, event: Event) -> None:
        if (name := event.transformation) is None:
            return
        if name not in self._model.transformations:
            raise UqsaError(f"the model has no transformation {name!r}", event.where)
        assigned = self._model.transformations[name]
        dose = {Cell("DOSE"): self._formulas.known(float(event.dose))}
        values = self.copied(list(assigned.values()), event.time, dose)
        self.held |= dict(zip(assigned, values, strict=True))

    def _change(
        self, kind: str, changes: Mapping[str, Setting], time: float, at_start: bool = False
    ) -> None:
        apply = self._formulas.apply
        for name in sorted(changes, key=self._runs.problem.species.__contains__):
            cell, amount = self._cell(name), self.setting(changes[name], name * at_start)
            if kind == "multiply":
                self.held[cell] = apply("product", self.held[cell], amount)
                continue
            if (volume := self._model.volumes[cell]) != ONE:
                amount = apply("product", amount, *self.copied([volume], time))
            self.held[cell] = amount if kind == "set" else apply("sum", self.held[cell], amount)

    def flow(self, stage: Stage, running: bool) -> None:
        """Adds its states to the stage. Those are what moves now, or has moved before."""
        model, starts, varies = self._model, dict(self.held), self._formulas.graph.varies
        moving = {cell for cell, value in starts.items() if varies[abs(value)]}
        if running:
            moving |= {cell for cell, _, _ in model.jumps}
            moving |= {model.scope.cells[name] for name in model.scope.algebraic}
        self.held |= {cell: self._states[cell] for cell in moving}
        if running:
            key = tuple(self.held.values())
            if key not in self._runs.flows:
                self._runs.flows[key] = self._rates(moving)
            rates = self._runs.flows[key]
            moving |= rates.keys()
            self.held |= {cell: self._states[cell] for cell in rates}
            stage.constraints += self.copied(model.constraints) if model.constraints else []
            for cell, value, timing in model.jumps:
                new, *when = self.copied([value, *timing])
                stage.jumps.append((self._states[cell], new, tuple(when)))
        for cell in sorted(moving):
            stage.starts[self._states[cell]] = starts[cell]
            stage.rates[self._states[cell]] = rates.get(cell, ZERO) if running else ZERO

    def _rates(self, moving: set[Cell]) -> dict[Cell, Ref]:
        model, moving = self._model, set(moving)
        suspects = [cell for cell in model.rates if cell not in moving]
        while suspects:
            rates = self.copied([model.rates[cell] for cell in suspects])
            woken = [cell for cell, rate in zip(suspects, rates, strict=True) if rate]
            moving.update(woken)
            self.held |= {cell: self._states[cell] for cell in woken}
            suspects = sorted({x for cell in woken for x in model.readers.get(cell, ())} - moving)
        cells = [cell for cell in model.rates if cell in moving]
        return dict(zip(cells, self.copied([model.rates[cell] for cell in cells]), strict=True))


class Runs:
    """Unknowns beyond θ are what normalising, an increment or a new gel leaves open."""

    def __init__(self, model: Equations, problem: Problem) -> None:
        self.model, self.problem = model, problem
        self.formulas = Formulas(parameter.name for parameter in problem.parameters)
        self.free = set(self.formulas.unknowns)
        self.flows: dict[tuple[Ref, ...], dict[Cell, Ref]] = {}
        self.wanted = [
            (experiment, doses, [own[i] for i in at])
            for experiment in as_observed(problem, model.outputs)
            for own in [courses(experiment)]
            for doses, at in positions(course.row.doses for course in own).items()
        ]

    def build(self) -> list[Run]:
        """The first has no states. It reads what is constant, whatever the states do."""
        runs, constants = [self._run(*wanted) for wanted in self.wanted], dict[Ref, None]()
        for stage in (stage for run in runs for stage in run):
            timed, varies = [], self.formulas.graph.varies
            for reading in stage.readings:
                if reading.faithful and not varies[abs(reading.value)]:
                    constants[reading.value] = None
                else:
                    timed.append(reading)
            stage.readings = timed
        alone = [Reading(x, 0.0, moment=True) for x in constants if self.formulas.number(x) is None]
        return [[Stage(0.0, readings=alone)], *filter(None, map(self._pruned, runs))]

    def _run(self, experiment: Experiment, doses: Doses, read: Sequence[Course]) -> Run:
        sides = [experiment, experiment.relative_to]
        vessels = [
            _Vessel(self, e, doses, k) for k, e in enumerate(sides) if isinstance(e, Experiment)
        ]
        run: Run = []

        def add_stage(begins: float, running: Iterable[bool]) -> Stage:
            run.append(stage := Stage(begins))
            for vessel, runs in zip(vessels, running, strict=True):
                vessel.flow(stage, runs)
            return stage

        if any(before := [v.experiment.preequilibration is not None for v in vessels]):
            add_stage(math.inf, before)
        last = max(course.times[-1] for course in read)
        moments = {event.time for v in vessels for event in v.experiment.events}
        moments |= {v.experiment.t0 for v in vessels}
        times = sorted(time for time in moments if time <= last)
        spans = [(course, *self._span(experiment, course)) for course in read]
        for begins, ends in zip(times, [*times[1:], math.inf], strict=True):
            for vessel in vessels:
                vessel.act(begins)
            inside = [(c, a, b) for c, a, b in spans if a < ends and b >= begins]
            if inside or math.isfinite(ends):
                stage = add_stage(begins, (v.experiment.t0 <= begins for v in vessels))
                for course, first, final in inside:
                    found = self._readings(vessels, course, max(first, begins), final == begins)
                    stage.readings += [x._replace(lone=begins < first == final) for x in found]
        if math.isinf(last):
            stage = add_stage(math.inf, [True] * len(vessels))
            for course in (course for course in read if math.isinf(course.times[-1])):
                stage.readings += self._readings(vessels, course, math.inf, True)
        return run

    def _span(self, experiment: Experiment, course: Course) -> tuple[float, float]:
        """Its first and last finite time. The first increase is since the start."""
        times = [experiment.t0] * self.problem.readout(course.row.output).increment
        times += filter(math.isfinite, course.times)
        return min(times, default=math.inf), max(times, default=-math.inf)

    def _readings(
        self, vessels: Sequence[_Vessel], course: Course, first: float, moment: bool
    ) -> list[Reading]:
        """The mean, and the scale and shape of the noise: enough data would fix each of them."""
        formulas, row, experiment = self.formulas, course.row, vessels[0].experiment
        output, *roots = self.model.outputs[row.output]
        readout, label = self.problem.readout(row.output), (experiment.name, row.output)
        own = len(output.placeholders) - len(readout.fillers)
        settings = [*row.placeholders, *[math.nan] * own][:own]
        settings += readout.settings(row, len(vessels) > 1)

        def filled(vessel: _Vessel, k: int) -> Ref:
            setting = settings[k]
            if k >= own and isinstance(setting, str) and setting not in self.problem.values:
                return formulas.unknown(setting)
            if not isinstance(setting, str) and math.isnan(setting):
                return formulas.unknown(f"{label} {k}")
            return vessel.setting(setting)

        def computed(vessel: _Vessel) -> list[Ref]:
            cells = (Cell("GIVEN", self.model.scope.given(name)) for name in output.placeholders)
            return vessel.copied(roots, given={x: filled(vessel, k) for k, x in enumerate(cells)})

        mean, noise, shape = computed(vessels[0])
        means, faithful = [mean], not (readout.increment and len(vessels) > 1)
        if len(vessels) > 1:
            means = [formulas.apply("divide", mean, computed(vessels[1])[0])]
        if readout.increment and faithful:
            level = formulas.unknown(f"{label} {course.row} level")
            means = [formulas.apply("sum", mean, level)]
            offsets = (k for k, x in enumerate(readout.fillers, own) if x.role == "offset")
            means += [filled(vessels[0], k) for k in offsets]
        if rule := experiment.normalise.get(row.output):
            size = formulas.unknown(f"{label} size")
            floor = formulas.unknown(f"{label} floor") if rule == "range" else ZERO
            means = [
                formulas.apply("sum", formulas.apply("product", size, x), floor) for x in means
            ]
        error = self.problem.noise.get(row.output, row.error) if lacks_error(row) else row.error
        if isinstance(error, str) or not math.isnan(error):
            noise = vessels[0].setting(error)
        found = [Reading(formulas.essence(x), first, moment, faithful) for x in means]
        return found + [Reading(formulas.essence(x), first, moment) for x in (noise, shape)]

    def _pruned(self, run: Run) -> Run:
        """Without the states and stages that nothing read depends on."""
        graph, kept, needed = self.formulas.graph, list[Stage](), list[Ref]()
        for stage in reversed(run):
            if not (stage.readings or kept):
                continue
            roots = [*needed, *(reading.value for reading in stage.readings), *stage.constraints]
            seen: set[Ref] = set()
            while fresh := set(graph.order(roots, seen)) - seen:
                seen |= fresh
                roots = [stage.rates[ref] for ref in fresh if ref in stage.rates]
                roots += [x for ref, new, when in stage.jumps if ref in fresh for x in (new, *when)]
            stage.starts = {ref: x for ref, x in stage.starts.items() if ref in seen}
            stage.rates = {ref: x for ref, x in stage.rates.items() if ref in seen}
            stage.jumps = [jump for jump in stage.jumps if jump[0] in seen]
            needed = list(stage.starts.values())
            kept += [stage] if stage.starts or stage.readings else []
        return kept[::-1]
