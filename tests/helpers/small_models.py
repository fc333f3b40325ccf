"""Descriptions in a line or two, for tests of the compiler and the solver."""

import numpy as np
from sympy import Integer, Symbol

import uqsa
from uqsa.core.parameters import Parameter, default_marginal
from uqsa_compiler.frontend import description as d
from uqsa_compiler.frontend.formulas import IMPLICIT_NAMES, formula_names, parse_formula
from uqsa_compiler.frontend.operators import DOSE


def formula(text):
    names = {name: Symbol(name) for name in formula_names(text)}
    return parse_formula(text, {**names, "t": IMPLICIT_NAMES["t"], "dose": DOSE})


def assignments(**texts):
    return tuple((name, formula(text)) for name, text in texts.items())


def event(trigger, delay=None, name="event", options=None, **texts):
    delay = None if delay is None else formula(delay)
    return d.TriggeredEvent(name, formula(trigger), assignments(**texts), delay, **(options or {}))


def _reaction(name, text):
    """From "A + A -> B: k*A^2"."""
    equation, law = text.split(":")
    left, right = (
        tuple((term.strip(), Integer(1)) for term in side.split("+") if term.strip())
        for side in equation.split("->")
    )
    return d.Reaction(name, left, right, formula(law))


def describe(
    species, parameters=None, reactions=(), rates=None, constants=None, outputs=None, **more
):
    """Initial values are numbers or formulas. The outputs default to the species."""
    parameters = parameters or {}
    quantities = {**parameters, **(constants or {})}
    outputs = outputs or {name: name for name in species}
    return d.Description(
        "test",
        species=tuple(
            d.Species(name, formula(value) if isinstance(value, str) else float(value))
            for name, value in species.items()
        ),
        quantities=tuple(d.Quantity(name, float(value)) for name, value in quantities.items()),
        reactions=tuple(_reaction(f"r{k}", text) for k, text in enumerate(reactions)),
        rate_rules=tuple(d.RateRule(name, rate) for name, rate in assignments(**(rates or {}))),
        outputs=tuple(
            output if isinstance(output, d.Output) else d.Output(name, formula(output))
            for name, output in outputs.items()
        ),
        parameters=tuple(
            Parameter(name, float(value), "linear", default_marginal(value))
            for name, value in parameters.items()
        ),
        **more,
    )


def build(*arguments, **options):
    return uqsa.compile(describe(*arguments, **options))


def course(model, times, theta=None, **options):
    """Values as (time, variable), for a model with one experiment."""
    values = model.simulate(theta, times=times, **options).values
    return values.reshape(*values.shape[:-1], np.size(times), -1)


def decay():
    return build({"A": 1, "B": 0}, {"k": 0.7}, ["A -> B: k*A"])


def assert_slopes_match(model, times, theta=None, atol=1e-5, **options):
    """Sensitivities against central differences, each for a parameter's change by its own size."""
    theta = model.nominal if theta is None else np.array(theta, float)
    sizes = np.where(theta != 0, np.abs(theta), 1)
    shifted = theta + 1e-5 * np.vstack([np.diag(sizes), -np.diag(sizes)])
    after, before = np.split(model.simulate(shifted, times=times, rtol=1e-11, **options).values, 2)
    found = model.simulate(theta, times=times, sensitivities=True, **options).sensitivities
    np.testing.assert_allclose(
        found * sizes, (after - before).T / 2e-5, rtol=2e-4, atol=atol, equal_nan=False
    )


def assert_rough_slopes_match(model, times, within, **options):
    """They take a plain simulation's steps. Each parameter is judged by its largest sensitivity."""
    rough, plain, exact = (
        model.simulate(times=times, sensitivities=kind, **options)
        for kind in ("rough", False, True)
    )
    sizes = np.abs(exact.sensitivities).max(axis=0)
    np.testing.assert_allclose(
        rough.sensitivities / sizes, exact.sensitivities / sizes, atol=within, equal_nan=False
    )
    np.testing.assert_allclose(rough.values, plain.values, rtol=plain.rtol)
    assert rough.steps == plain.steps
