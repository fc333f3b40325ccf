"""The log-likelihood in JAX and PyTensor, against a closed form."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import uqsa
from uqsa.interop import jax_function, pytensor_op

TIMES, DATA, NOISE = np.array([1.0, 2, 4]), np.array([6.2, 3.5, 1.5]), 0.5
THETA = np.array([[[-0.3, 10.0], [-0.2, 9.0], [0.1, 11.0]], [[0, 8.0], [-1, 5.0], [-0.5, 7.0]]])
HOPELESS = [[400.0, 10.0], [np.nan, 10.0], [0.0, np.inf]]


@pytest.fixture(scope="module")
def model():
    tables = {
        "Parameter": pd.DataFrame({"id": ["k", "A"], "scale": ["log10", "linear"]}),
        "Experiments": pd.DataFrame({"id": ["e"], "t0": 0}),
        "e": pd.DataFrame({"time": TIMES, "A": DATA, "SD": NOISE}),
    }
    return uqsa.from_antimony("A -> B; k*A; A = 10; B = 0; k = 0.5", tables=tables)


def exact(theta):
    k, start = 10 ** theta[..., :1], theta[..., 1:]
    values = start * np.exp(-k * TIMES)
    residuals = (DATA - values) / NOISE
    slopes = [-values * k * TIMES * np.log(10), values / start]
    gradient = np.stack([(residuals * slope / NOISE).sum(-1) for slope in slopes], -1)
    return -0.5 * (residuals**2 + np.log(2 * np.pi * NOISE**2)).sum(-1), gradient


@pytest.fixture
def calls(monkeypatch):
    """What was asked of the model, and for how many vectors."""
    made = []

    def record(name):
        method = getattr(uqsa.Model, name)

        def recorded(self, theta, **options):
            made.append((name, len(theta)))
            return method(self, theta, **options)

        monkeypatch.setattr(uqsa.Model, name, recorded)

    record("log_likelihood")
    record("gradient")
    return made


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def jax(dtype):
    import jax  # here, as it is slow to load

    jax.config.update("jax_enable_x64", dtype == "float64")
    yield jax
    jax.config.update("jax_enable_x64", False)


def assert_exact(found, dtype, theta=THETA):
    for numbers, expected in zip(found, exact(theta.astype(dtype).astype(float)), strict=True):
        assert numbers.dtype == dtype
        assert_allclose(numbers, expected, rtol=1e-6 if dtype == "float32" else 5e-8)


def test_jax_transforms_make_one_batch(model, jax, dtype, calls):
    function = jax_function(model, rtol=1e-11, threads=1)
    assert_exact(jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(function))))(THETA), dtype)
    values = jax.block_until_ready(jax.jit(jax.vmap(function, in_axes=1, out_axes=1))(THETA))
    assert calls == [("gradient", 6), ("log_likelihood", 6)]
    assert_exact([values, jax.grad(lambda x: function(x).sum())(THETA)], dtype)
    assert_exact([function([0, 8]), jax.jacfwd(function)(THETA[1, 0])], dtype, THETA[1, 0])


def test_a_failure_in_jax_spoils_no_other_row(model, jax):
    function = jax_function(model, threads=1)
    theta = np.array([THETA[0, 0], *HOPELESS])
    values, gradient = jax.vmap(jax.value_and_grad(function))(theta)
    assert_allclose(values, [exact(theta[0])[0], *[-np.inf] * 3], rtol=1e-4)
    assert_allclose(function(theta), values, rtol=1e-4)
    assert gradient[0].all() and not gradient[1:].any()


@pytest.fixture
def pytensor():
    """Without its own compilers, which take longer than all these tests."""
    import pytensor

    with pytensor.config.change_flags(cxx="", mode=pytensor.compile.Mode("py", "fast_run")):
        yield pytensor


def test_pytensor_vectorises_to_one_batch(model, dtype, calls, pytensor):
    op = pickle.loads(pickle.dumps(pytensor_op(model, rtol=1e-11, threads=1)))
    theta, batch = pytensor.tensor.vector(dtype=dtype), pytensor.tensor.tensor3(dtype=dtype)
    graph = [op(theta), pytensor.grad(op(theta), theta)]
    graph = pytensor.graph.vectorize_graph(graph, {theta: batch})
    assert_exact(pytensor.function([batch], graph)(THETA.astype(dtype)), dtype)
    pytensor.function([batch], graph[0])(THETA.astype(dtype))
    assert calls == [("gradient", 6), ("log_likelihood", 6)]


def test_pytensor_weighs_rows_and_rejects_failures(model, pytensor):
    batch, weights = pytensor.tensor.dmatrix(), np.array([2.0, 1, 1, 1])
    values = pytensor_op(model, threads=1)(batch)
    function = pytensor.function([batch], [values, pytensor.grad((weights * values).sum(), batch)])
    found, gradient = function([THETA[0, 1], *HOPELESS])
    assert np.isneginf(found[1:]).all() and not gradient[1:].any()
    assert_allclose(gradient[0], 2 * exact(THETA[0, 1])[1], rtol=1e-4)
    with pytest.raises(pytensor.gradient.NullTypeGradError, match="no second derivative"):
        pytensor.grad(pytensor.grad(values.sum(), batch).sum(), batch)


@pytest.mark.slow
def test_pymc_finds_the_posterior_in_several_processes(model):
    pm = pytest.importorskip("pymc")
    with pm.Model():
        theta = pm.Normal("theta", [0, 10], [1, 3])
        pm.Potential("data", pytensor_op(model)(theta))
        trace = pm.sample(1000, tune=500, chains=2, cores=2, random_seed=1, progressbar=False)
    draws = trace.posterior["theta"].values.reshape(-1, 2)
    grid = np.stack(np.meshgrid(np.linspace(-1, 0.3, 300), np.linspace(3, 20, 300)), -1)
    weights = np.exp(exact(grid)[0] - 0.5 * (((grid - [0, 10]) / [1, 3]) ** 2).sum(-1))
    mean = np.average(grid.reshape(-1, 2), 0, weights.ravel())
    assert (abs(draws.mean(0) - mean) < 0.2 * draws.std(0)).all()


@pytest.mark.parametrize(("make", "extra"), [(jax_function, "jax"), (pytensor_op, "pytensor")])
def test_mistakes(model, make, extra, monkeypatch):
    with pytest.raises(uqsa.UqsaError, match=r"shape \(3,\), but the model has 2 parameters"):
        make(model)(np.zeros(3))
    with pytest.raises(
        uqsa.UqsaError, match=r"rtoll= is not an option of \w+; did you mean 'rtol'"
    ):
        make(model, rtoll=1)
    with pytest.raises(uqsa.UqsaError, match="no data"):
        make(model.with_experiments([]))
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf"pip install 'uqsa\[{extra}\]'"):
        make(model)
