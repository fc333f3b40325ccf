"""Formulas in the parameters, such as k_off/k_on. Names mean linear values on every scale."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from uqsa.core.data.formulas import Tree, evaluated, folded, parsed
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.parameters import scale_base
from uqsa.core.types import Array
from uqsa.model.roles import varying_names

if TYPE_CHECKING:
    from uqsa.model.model import Model

Given = str | Sequence[str] | Mapping[str, str]
"""One formula, several, or several by their names."""


def labelled(formulas: Given) -> dict[str, str]:
    """Each text by its label: its name, what stands before a `=` in it, or else itself."""
    given = [formulas] if isinstance(formulas, str) else formulas
    texts = given.values() if isinstance(given, Mapping) else given
    if not (isinstance(given, Mapping | Sequence) and all(isinstance(x, str) for x in texts)):
        raise UqsaError(f"formulas are text, as in ['k_off/k_on'], not {formulas!r}")
    if isinstance(given, Mapping):
        return {str(name): text for name, text in given.items()}
    found: dict[str, str] = {}
    for text in given:
        name, _, formula = text.partition("=")
        label, formula = (name.strip(), formula) if formula else (text, text)
        if found.setdefault(label, formula) != formula:
            raise UqsaError(f"two formulas are named {label!r}")
    return found


class Formulas:
    """Functions of θ. With a `model`, they may also use its constants and rules."""

    def __init__(
        self, formulas: Given, names: Sequence[str], scales: Sequence[str], model: Model | None
    ) -> None:
        texts, fixed = labelled(formulas), _constants(model) if model else {}
        if not texts:
            raise UqsaError("give at least one formula")

        def meaning(name: str) -> Tree:
            if model and name not in (*names, *fixed) and name in model.manifest.variables:
                return folded(_by_rules(name, model, {*names, *fixed}), meaning)
            if name not in names and name not in fixed:
                kind = "parameter or constant" if model else "free parameter"
                hint = suggestion(name, [*names, *fixed])
                raise UqsaError(f"a formula uses {name!r}, which is no {kind}{hint}")
            return name if name in names else float(fixed[name])

        self.labels, self._names = list(texts), list(names)
        self._trees = [folded(parsed(text), meaning) for text in texts.values()]
        self._log_bases = np.array([math.log(scale_base(scale) or 1) for scale in scales])

    @np.errstate(all="ignore")
    def values(self, theta: Array) -> Array:
        """(n, formulas) for θ of (n, p)."""
        linear = dict(zip(self._names, self._linear(theta).T, strict=True))
        columns = [np.broadcast_to(evaluated(tree, linear)[0], len(theta)) for tree in self._trees]
        return np.column_stack(columns)

    @np.errstate(all="ignore")
    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """The `values`, and their derivatives by θ, (n, formulas, p)."""
        linear, shape = self._linear(theta), (len(theta), len(self._trees))
        by_name = dict(zip(self._names, linear.T, strict=True))
        values, slopes = np.empty(shape), np.zeros((*shape, len(self._names)))
        for k, tree in enumerate(self._trees):
            values[:, k], own = evaluated(tree, by_name)
            for name, slope in own.items():
                i = self._names.index(name)
                base = self._log_bases[i]
                slopes[:, k, i] = slope * linear[:, i] * base if base else slope
        return values, slopes

    def _linear(self, theta: Array) -> Array:
        return np.where(self._log_bases, np.exp(theta * self._log_bases), theta)


def _constants(model: Model) -> dict[str, float]:
    changing = {*model.species, *model.manifest.moving, *model.parameters}
    values = model.problem.values.items()
    return {name: x for name, x in values if name not in changing and math.isfinite(x)}


def _by_rules(name: str, model: Model, known: Container[str]) -> Tree:
    """In terms of the `known` names, if it is the same in every experiment and at all times."""
    varying = varying_names(model.problem, model.manifest)
    rules = {} if name in varying else model.kernels.builder().rules()

    def meaning(used: str) -> Tree:
        if used in varying or not (used in known or used in rules):
            raise UqsaError(
                f"a formula uses {name!r}, which is no parameter or constant, nor a plain formula "
                "of those; it may differ between times or experiments, so predict it instead"
            )
        return used if used in known else folded(parsed(rules[used]), meaning)

    return meaning(name)
