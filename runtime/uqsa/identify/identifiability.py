"""`uqsa.identifiability`: what these experiments could fix, however good their data were."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uqsa.core.data.experiment import is_measured
from uqsa.core.data.listing import counted, listed
from uqsa.core.data.observed import as_observed, courses
from uqsa.core.errors import UqsaError
from uqsa.core.structure import Structure
from uqsa.identify.combinations import groups_of
from uqsa.identify.numerical_rank import POINTS, TOO_LARGE, numerical_rank
from uqsa.identify.verdicts import NO, UNDECIDED, YES, Identifiability
from uqsa.model.model import Model

UNTESTED = "the numerical test could not be made: "


class Limits(NamedTuple):
    """In products of residues; and in the formulas' operations, times the solver's steps."""

    exact: float
    numerical: float


THOROUGH, QUICK = Limits(4e9, 5e8), Limits(6e8, 5e6)


def identifiability(model: Model, *, threads: int | None = None) -> Identifiability:
    """Which parameters the model's experiments could fix, and which combinations of the rest.

    It needs no data. Each output that an experiment measures or plans is taken to be known
    without error from its first time to its last. Warns of parameters that stay undecided.
    """
    if not isinstance(model, Model):
        raise UqsaError(f"expected a model, not {type(model).__name__}; uqsa.compile makes one")
    if not model.parameters:
        raise UqsaError("there are no free parameters; name some with --free or with_parameters")
    found = examine(model, model.outputs, THOROUGH, threads)
    if found.undecided:
        warnings.warn(f"{found.notes[0]} `identifiable` is False for them.", stacklevel=2)
    return found


def of_measured(model: Model, threads: int | None = None) -> Identifiability:
    """For a report: quickly, and without what is only planned."""
    experiments = tuple(
        e.changed(
            measurements=[
                x if is_measured(x) else x._replace(error=math.nan, value=math.nan)
                for x in e.measurements
            ]
        )
        for e in model.protocols
        if any(map(is_measured, e.measurements))
    )
    measured = Model(replace(model.problem, experiments=experiments), model.kernels)
    return examine(measured, model.outputs, QUICK, threads)


def examine(
    model: Model, outputs: Sequence[str], limits: Limits, threads: int | None = None
) -> Identifiability:
    """It builds no kernel unless the exact test leaves doubts, and the model is within `limits`."""
    found = _examined(model, outputs, limits, threads)
    if not found.undecided or not (widened := _with_courses(model, outputs)):
        return found
    # Only sensitivities rule on a single time. Where they cannot, say what courses would fix.
    assumed = _examined(widened, outputs, limits, threads)
    hanging = [name for name in found.undecided if name in assumed.named(YES)]
    if len(assumed.undecided) >= len(found.undecided) or {*found.named(NO)} - {*assumed.named(NO)}:
        return found
    note = (
        f"For {listed(hanging)}, this takes an output that is read at one time only as known until "
        "then. That time alone may fix less."
    )
    pairs = zip(assumed.parameters, assumed.methods, strict=True)
    methods = ["assumed" if name in hanging else method for name, method in pairs]
    return replace(assumed, methods=methods, notes=[*assumed.notes, *[note] * bool(hanging)])


def _with_courses(model: Model, outputs: Sequence[str]) -> Model | None:
    """With each output that is read at one time also read since the last event before that."""
    experiments, is_changed = {e.name: e for e in model.protocols}, False
    for e in as_observed(model.problem, outputs):
        earlier = []
        for row, times in courses(e):
            if len(finite := [time for time in times if math.isfinite(time)]) == 1:
                since = max([e.t0, *(x.time for x in e.events if x.time <= finite[0])])
                earlier += [row._replace(time=since, row="")] * (since < finite[0])
        if earlier:
            experiments[e.name] = e.changed(measurements=[*e.measurements, *earlier])
            is_changed = True
    problem = replace(model.problem, experiments=tuple(experiments.values()))
    return Model(problem, model.kernels) if is_changed else None


def _examined(
    model: Model, outputs: Sequence[str], limits: Limits, threads: int | None
) -> Identifiability:
    names = model.parameters
    structure = _structure(model, limits.exact)
    certain = structure.certain[0].unseen if structure.certain else structure.possible[:0]
    examined, unseen = (np.asarray(x.any(axis=0)) for x in (structure.possible, certain))
    seen, exact = ~examined, ~examined | unseen
    groups = groups_of(names, structure.certain) if len(certain) else []
    nullity, notes = len(certain), list[str]()
    settled = nullity == len(structure.possible)
    reason = f"the model has {listed(structure.obstacles)}"
    if not settled:
        bounds, steps = (nullity, len(structure.possible)), limits.numerical / structure.operations
        try:
            rank = numerical_rank(model, examined, bounds, steps, threads)
        except UqsaError as error:
            reason += f", and {UNTESTED}{error.message.splitlines()[0]}"
            if error.message == TOO_LARGE and limits != THOROUGH:
                reason += " here (`uqsa check --thorough` goes further)"
        else:
            # Sensitivities at fixed times are blind to when a jump between two of them happens.
            timing = np.isin(np.flatnonzero(examined), structure.timing)
            if is_blind := rank.nullity != nullity and (rank.unseen & timing).any():
                rank = rank._replace(nullity=None, unseen=rank.unseen & False)
            seen[examined] = rank.seen & ~unseen[examined]
            unseen[examined] |= rank.unseen
            settled = rank.nullity is not None and bool((seen | unseen).all())
            if settled and rank.nullity and rank.spectra:
                nullity, at = rank.nullity, np.flatnonzero(unseen[examined])
                samples = [(x.point[at], x.unseen(nullity)[:, at]) for x in rank.spectra]
                groups = groups_of([names[i] for i in np.flatnonzero(unseen)], samples)
            if settled or (~exact & (seen | unseen)).any():
                how = f"from sensitivities at up to {POINTS} random parameter vectors"
                notes.append(f"This is in part numerical, {how}, as {reason}.")
            reason += (
                ", and sensitivities do not show the instant of a jump"
                if is_blind
                else ", and the numerical rank of its sensitivities has no clear gap"
            )
    verdicts = np.select([seen, unseen], [YES, NO], UNDECIDED).tolist()
    methods = np.select([exact, seen | unseen], ["exact", "numerical"], "").tolist()
    found = Identifiability(model.name, names, verdicts, methods, groups, settled)
    if found.undecided:
        notes.insert(0, f"Undecided: {listed(found.undecided)}. The reason is that {reason}.")
    return replace(found, notes=[*notes, *_assumptions(model, outputs, len(names) - nullity)])


def _structure(model: Model, work: float) -> Structure:
    try:
        compiler = model.kernels.builder()
    except UqsaError:  # a compiled folder from before they held their formulas
        operations = len(model.species) * len(model.protocols) + 1
        everything = np.eye(len(model.parameters), dtype=np.int64)
        return Structure(everything, [], ["no stored formulas"], operations)
    return compiler.structure(model.problem, work)


def _assumptions(model: Model, outputs: Sequence[str], rank: int) -> list[str]:
    experiments, lines = as_observed(model.problem, outputs), []
    planned = [e.name for e in experiments if not any(map(is_measured, e.measurements))]
    if 0 < len(planned) < len(experiments):
        lines.append(f"Counted though still without data: {listed(planned)}.")
    values = sum(len(course.times) for e in experiments for course in courses(e))
    is_timed = all(e.measurements for e in model.protocols if e.name in planned)
    if is_timed and values < rank - len(model.noise_parameters):
        few = f"The experiments list only {counted(values, 'value')}, which is too few."
        lines.append(f"This assumes whole time courses. {few}")
    return lines
