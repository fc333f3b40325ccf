"""Formulas as outputs and variables of a model that is compiled already."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from table_documents import decay, write_folder
from uqsa.cli import compile_main
from uqsa.posterior.formulas import Formulas

TIMES = np.array([0.0, 1.0, 3.0])
SHARE = "B/(A + B)"


@pytest.fixture(scope="module")
def model():
    return uqsa.from_antimony("A -> B; k*A; A = 10; B = 0; k = 0.5")


def test_an_output_is_added_and_can_be_measured(model):
    asked = model.with_experiments(uqsa.Experiment("e", times=TIMES, values={"A": 3}))
    shared = asked.with_nominal([0.2]).with_outputs({"share": SHARE})
    assert shared.outputs == ("A", "B", "share") and model.outputs == ("A", "B")
    assert shared.hash != asked.hash
    assert_allclose(shared.simulate().values[2::3], 1 - np.exp(-0.2 * TIMES), atol=1e-6)
    measured = shared.with_experiments(
        uqsa.Experiment("e", [2], {"share": [0.3]}, {"share": 0.1}, t0=0)
    )
    expected = stats.norm.logpdf(0.3, 1 - np.exp(-0.4), 0.1)
    assert pickle.loads(pickle.dumps(measured)).log_likelihood() == pytest.approx(expected, 1e-5)


def test_variables_are_formulas_wherever_they_are_taken(model):
    options = {"times": TIMES, "variables": [SHARE, "A"]}
    run = model.simulate([[0.5], [1.0]], **options)
    assert list(run.layout.frame["output"][:2]) == [SHARE, "A"]
    assert_allclose(run.values[:, ::2], 1 - np.exp(-np.outer([0.5, 1], TIMES)), atol=1e-6)
    part = model.points_for(**options).take(slice(2, 4))
    assert_allclose(model.simulate(times=part).values, run.values[0, 2:4], rtol=1e-5)
    peak = uqsa.response(model, "peak", times=TIMES, variables=SHARE)(np.array([[1.0]]))
    assert_allclose(peak.y, 1 - np.exp(-3), rtol=1e-5)


def test_names_mean_what_they_do_in_the_table_even_in_a_compiled_folder(tmp_path):
    """K is in nM, and A in µM."""
    tables = decay(Constant="id|value|unit\nK|500|nM", Output="id|formula\ny|A/(K + A)")
    source = write_folder(tables, tmp_path / "m")
    assert compile_main([str(source), "-o", str(tmp_path / "built"), "--only", "simulate"]) == 0
    model = uqsa.load(tmp_path / "built")
    # The same formula again, so that nothing is compiled.
    assert model.with_outputs({"y": "amount(A)/(K + A)"}).hash == model.hash
    doubled = model.with_outputs({"y": "2*y"})
    assert_allclose(doubled.simulate(times=[0]).values, 2 * 2 / 2.5)
    assert doubled.points.equals(model.points)
    assert model.with_outputs({"y": "A + B"}).problem.presentation.output_units == {"y": "µM"}


def test_data_in_nanomolar_never_meet_a_formula_in_micromolar(tmp_path):
    source = write_folder(decay(Output="id|formula|unit\ny|B|nM"), tmp_path / "m")
    with pytest.raises(uqsa.UqsaError, match="'y': it is converted to nM"):
        uqsa.compile(source).with_outputs({"y": "A + B"})
    with pytest.raises(uqsa.UqsaError, match="'y' has a unit of its own"):
        uqsa.compile(source).with_outputs({"share": "y/(A + B)"})
    with pytest.raises(uqsa.UqsaError, match="'y' has a unit of its own"):
        uqsa.compile(source).simulate(times=[1], variables=["y + A"])
    with pytest.raises(uqsa.UqsaError, match="`with_outputs` gives them names"):
        uqsa.compile(source).simulate(times=[1], variables={"sum": "A + B"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.with_outputs({"y": "A/Bb"}), "the output 'y': unknown name 'Bb'; did you"),
        (lambda m: m.with_outputs("A + B"), "names and their formulas"),
        (lambda m: m.with_outputs({"y": 1}), "names and their formulas"),
        (lambda m: m.simulate(times=[1], variables="A +"), "the variable 'A \\+': a number or"),
        (lambda m: m.simulate(times=[1], variables="amount(k)"), "take a species"),
        (lambda m: m.simulate(times=[1], variables="C"), "no variable 'C'"),
        (lambda m: m.with_nominal([[1], [2]]), "not a batch"),
        (lambda m: m.with_nominal([np.nan]), "'k' cannot be nan"),
        (lambda m: m.with_nominal({"kk": 1}), "no free parameter 'kk'"),
    ],
)
def test_mistakes(model, call, message):
    with pytest.raises(uqsa.UqsaError, match=message):
        call(model)


def test_formulas_use_the_names_that_rules_define():
    rules = "K := kb/k; twice := 2*K; half = k/2; flow := K*A; dosed := k*u; late := k*time"
    model = uqsa.from_antimony(
        f"A -> B; k*u*A - kb*B; A = 10; B = 0; k = .5; kb = 2; u = 1; {rules}"
    )
    model = model.with_parameters(["k", "A"])
    model = model.with_experiments(uqsa.Experiment("e", [0], values={"u": 2}))
    assert model.simulate(variables="flow + twice").values == pytest.approx([48])

    def of(text):
        return Formulas(text, model.parameters, ["linear", "linear"], model)

    values, slopes = of("twice + half").with_slopes(np.array([[4.0, 10.0]]))
    assert_allclose([values[0, 0], *slopes[0, 0]], [3, 0.25, 0])
    for name in ("flow", "dosed", "late", "B"):
        with pytest.raises(uqsa.UqsaError, match=f"'{name}', .* predict it instead"):
            of(name)
