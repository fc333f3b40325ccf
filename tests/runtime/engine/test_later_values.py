"""What a name means after a pre-equilibration that set it."""

import pytest
from numpy.testing import assert_allclose

from small_models import build
from uqsa import Event, Experiment, UqsaError


def simulated(later):
    model = build({"A": 0}, {"u": 4, "w": 1, "v": 1}, ["A -> : u*w*v*0*A"])
    events = [Event(1, set={"A": "w"})]
    run = Experiment("e", [2], t0=0, preequilibration={"w": "0.5*u"}, values=later, events=events)
    return model.with_experiments(run).simulate(variables=["A"]).values


def test_it_keeps_its_value():
    assert_allclose(simulated({"v": 10}), 2)


def test_it_is_refused_if_its_formula_would_now_give_another():
    with pytest.raises(UqsaError, match="'w' is set for the pre-equilibration"):
        simulated({"u": 10})
