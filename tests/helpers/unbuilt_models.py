"""Models that are never compiled, for what follows from their formulas alone."""

import re
from dataclasses import replace

from small_models import describe, formula
from uqsa.core.parameters import Parameter, default_marginal
from uqsa.identify.identifiability import THOROUGH, examine
from uqsa.model.model import Model
from uqsa_compiler.build import Builder
from uqsa_compiler.frontend.description import Output
from uqsa_compiler.frontend.problem import checked


def described(species, free, outputs, constants=None, **more):
    """The `free` names are parameters or species. Outputs are called y0, y1, ..."""
    free = free.split() if isinstance(free, str) else free
    values = {name: 0.5 + 0.2 * k for k, name in enumerate(free) if name not in species}
    named = {f"y{k}": y for k, y in enumerate(outputs)}
    model = describe(species, constants=values | (constants or {}), outputs=named, **more)
    declared = (Parameter(x, model.values[x], "linear", default_marginal(1.0)) for x in free)
    return replace(model, parameters=tuple(declared))


def output(text, name="y0", **options):
    options = {k: formula(x) if k in ("noise", "shape") else x for k, x in options.items()}
    return Output(name, formula(text), **options)


def unbuilt(*arguments, **options):
    description = described(*arguments, **options)
    builder = Builder(description)
    return Model(checked(builder.problem(), description), builder)


def without_numerics(model):
    outputs = [y.name for y in model.kernels.description.outputs]
    return examine(model, outputs, THOROUGH._replace(numerical=-1))


def exactly(model):
    found = without_numerics(model)
    assert found.settled, found
    return found


def same_formulas(texts):
    """As a set in which the order of terms and factors does not count."""
    return {formula(re.sub(r"\s", "", text)) for text in texts}
