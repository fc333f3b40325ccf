"""A -> B as a lab reads it: blots on gels with a detection limit, and counts of new cases."""

from functools import cache

import numpy as np

import uqsa
from small_models import assignments, build, event, formula
from uqsa import Experiment, Measurement
from uqsa.posterior.record import Origin
from uqsa_compiler.frontend.description import Output, Transformation

TIMES = np.array([0.5, 1, 2, 3, 4, 6])
GELS = {"1": 20.0, "2": 50.0, "3": 200.0}
LIMIT = 600.0


@cache
def every_role():
    """The parameters after k reach the states in one way each, but for the last two."""
    return build(
        {"A": "start", "B": 0},
        {"k": 0.5, "start": 100, "late": 1e6, "kick": 0, "gain": 1, "loose": 1},
        ["A -> B: k*boost*A"],
        constants={"boost": 1},
        outputs={
            "left": "gain*A",
            "blot": Output(
                "blot", formula("A"), transformation="ln", scale_per="gel", detection_limit=LIMIT
            ),
            "plate": Output("plate", formula("A"), scale_per="plate", offset_per="plate"),
            "cases": Output("cases", formula("B"), distribution="poisson", increment=True),
        },
        events=(event("t > late", B="0"),),
        transformations=(Transformation("push", assignments(B="B + kick")),),
    )


def lab(*experiments):
    return every_role().with_parameters(["k"]).with_experiments(experiments)


def decay(t, k=0.5):
    return 100 * np.exp(-k * t)


def blots(rng, course=decay, gels=GELS, repeats=1, name="blots", sigma=0.15, **protocol):
    rows = []
    for gel, scale in gels.items():
        for t in TIMES.repeat(repeats):
            y = scale * course(t) * np.exp(sigma * rng.normal())
            seen = {"value": y} if y >= LIMIT else {"censored": "n.d."}
            rows.append(Measurement("blot", t, groups=(("gel", gel),), **seen))
    return Experiment(name, measurements=rows, t0=0, **protocol)


def counts(rng, k=0.5, repeats=3):
    times = np.arange(1.0, 13)
    means = (decay(times - 1, k) - decay(times, k)).repeat(repeats)
    return Experiment("counts", times.repeat(repeats), {"cases": rng.poisson(means)}, t0=0)


def posterior_of(model, draws):
    return uqsa.Posterior(
        draws=draws.reshape(4, -1, len(model.parameters)),
        prior=model.prior,
        seed=1,
        settings={"likelihood": "model"},
        origin=Origin.of(model),
        model=model,
    )
