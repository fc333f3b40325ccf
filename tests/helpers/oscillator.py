"""x = cos(w t), whose solver error and cost both grow with the number of periods."""

from functools import cache

import numpy as np
from scipy import stats

import uqsa
from small_models import build

TIMES = np.linspace(5, 100, 20)
NOISE = 1e-6
DATA = np.cos(TIMES) + np.random.default_rng(1).normal(0, NOISE, len(TIMES))


@cache
def _bare():
    rates = {"x": "w*y", "y": "-w*x"}
    return build({"x": 1, "y": 0}, {"w": 1}, rates=rates, outputs={"out": "x"})


def observed(prior, **series):
    """Each experiment from its times, data and deviation."""
    experiments = [
        uqsa.Experiment(name, times, {"out": data}, {"out": noise}, t0=0)
        for name, (times, data, noise) in series.items()
    ]
    return _bare().with_experiments(experiments).with_prior(uqsa.Prior({"w": prior}))


def precise(**more):
    return observed(stats.norm(1, 1e-3), first=(TIMES, DATA, NOISE), **more)


def coarse():
    return observed(stats.norm(1, 0.1), first=([1, 2], np.cos([1, 2]), 0.1))


def endless(prior=None, end=100):
    """With enough `max_steps`, nearly every draw from the prior would run for days."""
    data = [end / 2, end], [0.9, 0.9], 0.1
    return observed(prior or stats.loguniform(1e-2, 1e60), first=data, second=data)


def exact_log_likelihood(w, noise=NOISE):
    return stats.norm.logpdf(DATA, np.cos(np.multiply.outer(w, TIMES)), noise).sum(axis=-1)
