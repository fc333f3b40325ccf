"""A problem in words and formulas, as `uqsa check` and the report show it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from uqsa.core.data.experiment import Experiment, Setting, is_measured
from uqsa.core.data.problem import Problem, Section

SPECIES, CONSTANTS, REACTIONS, WIRING = "Species", "Inputs and constants", "Reactions", "Wiring"
MOST_NAMED = 8  # in a sentence
_CENSORED = {"<": "below a limit", ">": "above a limit"}


class Link(NamedTuple):
    """A row of the section `WIRING`, which is drawn and not printed.

    A species is a "reactant", "product" or "modifier" of a reaction. The other roles are marks: a
    reaction is "reversible", and a species "clamped" or "observed".
    """

    reaction: str
    role: str
    species: str
    coefficient: str = ""


def list_problem(problem: Problem) -> list[Section]:
    """The network, the experiments and the readers' remarks. Empty sections are left out."""
    free = {parameter.name for parameter in problem.parameters}
    sections: list[Section] = []
    for title, rows in problem.network():
        if title == CONSTANTS:
            rows = [row for row in rows if row[0] not in free]
        elif title == SPECIES:
            rows = [[row[0], "free", *row[2:]] if row[0] in free else row for row in rows]
        sections.append((title, rows))
    sections.append(("Experiments", [[e.name, _protocol(e)] for e in problem.experiments]))
    sections.append(("Remarks", [[remark] for remark in problem.remarks]))
    return [(title, rows) for title, rows in sections if rows]


def _protocol(experiment: Experiment) -> str:
    rows, before = experiment.measurements, experiment.preequilibration
    measured = sum(map(is_measured, rows))
    doses = dict.fromkeys(name for row in rows for name, _ in row.doses)
    times = [row.time for row in rows]
    kinds = Counter(
        _CENSORED.get(row.censored[:1]) if is_measured(row) else "missing" for row in rows
    )
    special = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if kind)
    groups: dict[str, dict[str, None]] = {}
    for name, label in (pair for row in rows for pair in row.groups):
        groups.setdefault(name, {})[label] = None
    control = experiment.relative_to
    parts = [
        counted(measured, "value") + f" ({special})" * bool(special),
        control and f"relative to {getattr(control, 'name', control)}",
        *(f"{name} {', '.join(labels)}" for name, labels in groups.items()),
        times and f"t = {' to '.join(dict.fromkeys(map(setting, (min(times), max(times)))))}",
        f"start {experiment.t0:g}",
        before is not None and f"from the steady state at {_assigned(before) or 'the defaults'}",
        _assigned(experiment.values),
        doses and f"doses of {', '.join(doses)}",
        experiment.events and counted(len(experiment.events), "event"),
    ]
    return "; ".join(str(part) for part in parts if part)


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def setting(value: Setting) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _assigned(values: Mapping[str, Setting]) -> str:
    return ", ".join(f"{name} = {setting(value)}" for name, value in values.items())


def listed(words: Sequence[str]) -> str:
    """As `joined`, but a long list ends in a count."""
    if len(words) > MOST_NAMED + 1:
        words = [*words[:MOST_NAMED], f"{len(words) - MOST_NAMED} more"]
    return joined(words)
