"""`Identifiability`: a verdict on each parameter, and what it means in words."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from uqsa.core.data.listing import MOST_NAMED, counted, listed
from uqsa.display.result import Result
from uqsa.identify.combinations import Group

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

YES, NO, UNDECIDED = "identifiable", "not identifiable", "undecided"


@dataclass(frozen=True, eq=False, repr=False)
class Identifiability(Result):
    """Local structural identifiability, for almost all values of the parameters.

    Attributes:
        verdicts: by parameter, "identifiable", "not identifiable" or "undecided".
        methods: how each was reached: "exact", "numerical", "assumed" (see `notes`), or "".
        groups: the `parameters` that can make up for each other, with the number (`rank`) and the
            formulas of the `combinations` that can be fixed.
        settled: whether the groups are all that there is to say. Else they are upper bounds.
    """

    name: str
    parameters: Sequence[str]
    verdicts: Sequence[str]
    methods: Sequence[str]
    groups: Sequence[Group]
    settled: bool
    notes: Sequence[str] = ()

    @property
    def identifiable(self) -> pd.Series:
        """By parameter. One that is `undecided` is False."""
        return self.summary()["verdict"].eq(YES).rename("identifiable")

    @property
    def undecided(self) -> list[str]:
        return self.named(UNDECIDED)

    @property
    def combinations(self) -> list[str]:
        """Formulas that can be fixed, of parameters that cannot."""
        return [text for group in self.groups for text in group.combinations if self.settled]

    def named(self, verdict: str) -> list[str]:
        return [
            name for name, x in zip(self.parameters, self.verdicts, strict=True) if x == verdict
        ]

    def summary(self) -> pd.DataFrame:
        import pandas as pd

        among = {
            name: ", ".join(text for text in group.combinations if name in _words(text))
            for group in self.groups
            for name in group.parameters
        }
        within = [among.get(name, "") * self.settled for name in self.parameters]
        columns = {"verdict": self.verdicts, "method": self.methods, "combinations": within}
        return pd.DataFrame(columns, pd.Index(self.parameters, name="parameter", dtype=str))

    @property
    def findings(self) -> list[str]:
        """A sentence on each group."""
        idle = [group.parameters[0] for group in self.groups if not group.rank]
        lines = [f"Nothing that is observed depends on {listed(idle)}."] * bool(idle)
        for names, rank, formulas in (group for group in self.groups if group.rank):
            count, missing = counted(rank, "combination"), rank - len(formulas)
            what = f"{count}, among them {listed(formulas)}," if missing else listed(formulas)
            limit = "only" if self.settled else "at most"
            lines.append(f"Of {listed(names)}, {limit} {what if formulas else count} can be fixed.")
        return lines

    @property
    def remarks(self) -> list[str]:
        return [*self.findings, *self.notes]

    def explained(self, loose: Sequence[str]) -> list[str]:
        """Tells what no data of this kind can fix from what some data have left `loose`."""
        never, lines = self.named(NO), []
        could, doubts = ([x for x in loose if x in self.named(word)] for word in (YES, UNDECIDED))
        if never:
            how = " (a numerical finding)" * ("numerical" in self.methods)
            lines.append(f"No data of this kind can fix {listed(never)}{how}.")
            lines[0] = " ".join([lines[0], *self.findings[:MOST_NAMED]])
        if could:
            lines.append(
                f"These data do not fix {listed(could)}, but better data of this kind could."
            )
        if doubts:
            lines.append(f"Whether any data of this kind could fix {listed(doubts)} is undecided.")
        return lines

    def plot(self) -> Figure:
        """Each parameter's verdict. A line joins those that can make up for each other."""
        from uqsa.display.style import panels, plain

        names, words = list(self.parameters), [YES, UNDECIDED, NO]
        figure, (panel,) = panels(1, 5.0, 1.0 + 0.2 * len(names))
        x = np.array([words.index(verdict) for verdict in self.verdicts], float)
        for k, group in enumerate(self.groups):
            rows = [names.index(name) for name in group.parameters]
            x[rows] += 0.6 * (k + 0.5) / len(self.groups) - 0.3
            panel.plot(x[rows], rows, linewidth=1)
        panel.plot(x, np.arange(len(names)), "o", color="black", ms=4)
        panel.set_xticks(range(3), words)
        panel.set_yticks(range(len(names)), [plain(name) for name in names])
        panel.set(xlim=(-0.5, 2.5), ylim=(len(names) - 0.5, -0.5), ylabel="parameter")
        panel.set_xlabel("verdict")
        return figure

    @property
    def tally(self) -> str:
        total, doubts = counted(len(self.parameters), "parameter"), len(self.undecided)
        how = next((x for x in ("assumed", "numerical") if x in self.methods), "exact")
        found = f"{len(self.named(YES))} of {total} can be fixed"
        return found + (f", and {doubts} undecided" if doubts else f" ({how})")

    def _heading(self) -> str:
        return f"Identifiability of {self.name}: {self.tally}"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Identifiability:
        stored = json.loads(text)
        return cls(**stored | {"groups": [Group(*group) for group in stored["groups"]]})


def _words(formula: str) -> list[str]:
    return formula.translate({ord(sign): " " for sign in "*/^()"}).split()
