"""A model whose states are a t and b t, read in every way, and gains to compare with."""

from functools import cache

import numpy as np
from scipy import special, stats

import uqsa
from lab_data import posterior_of
from small_models import build, formula
from uqsa_compiler.frontend.description import Output

LIMIT = 1.0


@cache
def every_output():
    def output(name, text, **more):
        return name, Output(name, formula(text), **more)

    return build(
        {"x": 0, "w": 0, "u": 1},
        {"a": 1, "b": 1, "c": 1, "noise": 1},
        rates={"x": "a*dose_", "w": "b + bend*x", "u": "burst*a*u^2"},
        constants={"dose_": 1, "burst": 0, "bend": 0},
        outputs={"y": "x", "v": "w", "both": "x + w", "shifted": "x + c", "only_c": "c"}
        | {"times_c": "c*x", "skewed": "exp(x)", "square": "x^2", "humps": "tanh(5*x)", "U": "u"}
        | dict(
            [
                output("laplace", "x", distribution="laplace"),
                output("student", "x", distribution="student t", shape=formula("3")),
                output("poisson", "exp(x)", distribution="poisson"),
                output("spread", "exp(x)", distribution="negative binomial", shape=formula("5")),
                output("binomial", "20/(1 + exp(x))", distribution="binomial", shape=formula("20")),
                output("logged", "exp(x)", transformation="ln"),
                output("limited", "x", detection_limit=LIMIT),
                output("relative", "exp(x)", noise=formula("0.3*exp(x)")),
                output("unsure", "x", noise=formula("exp(noise)")),
                output("blot", "exp(x + w*t)", transformation="ln", scale_per="gel"),
                output(
                    "faint",
                    "exp(x + 9*t - 27)",
                    transformation="ln",
                    scale_per="gel",
                    detection_limit=0.01,
                ),
                output("plate", "x", offset_per="plate"),
                output("band", "exp(x)", scale_per="gel"),
                output("held", "given*x", placeholders=("given",)),
            ]
        ),
    ).with_prior(uqsa.Prior(dict.fromkeys(["a", "b", "c", "noise"], stats.norm())))


def normal_posterior(covariance=None, mean=0.0, count=16_000, model=None, seed=0):
    """Its draws have exactly these moments, which leaves the estimator's own error."""
    model = model or every_output()
    size = len(model.parameters)
    full = np.eye(size)
    if covariance is not None:
        full[: len(covariance), : len(covariance)] = covariance
    x = np.random.default_rng(seed).normal(size=(count, size))
    x = np.linalg.qr(x - x.mean(axis=0))[0] * np.sqrt(count)
    return posterior_of(model, mean + x @ np.linalg.cholesky(full).T)


def plan(times=1, name="plan", values=None, **errors):
    return uqsa.Experiment(name, times=times, t0=0, errors=errors, values=values)


def gain_of(posterior, candidate, **options):
    ranking = uqsa.next_experiment(posterior, [candidate], seed=1, threads=1, **options).ranking
    return ranking.loc[candidate.name, "information"]


def by_quadrature(log_density, y, widths=1.0):
    """The gain about a standard normal a, where `log_density(y, a)` is the measurement's."""
    a = np.linspace(-5, 5, 1001)[:, None]
    prior = special.softmax(-(a**2) / 2)
    with np.errstate(all="ignore"):
        logs = np.maximum(log_density(y, a), -700)
    joint = prior * np.exp(logs) * widths
    return (joint * (logs - special.logsumexp(logs, axis=0, b=prior))).sum()
