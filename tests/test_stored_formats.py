"""What users stored in format version 1 opens whole. The files in stored/ are never made again."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from uqsa.core.abi import constants
from uqsa_compiler.build import Builder
from uqsa_compiler.formats.reading import read
from uqsa_compiler.frontend.problem import checked

STORED = Path(__file__).parent / "stored" / "v1"
HASHES = dict(line.split() for line in (STORED / "hashes.tsv").read_text().splitlines())
QUICK = ("Isensee_JCB2018", "00054-sbml-l3v2.xml")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A -> B at the rate k·A, with a second dose of A at time 2. The folder has no binary."""
    return uqsa.load(shutil.copytree(STORED / "decay", tmp_path_factory.mktemp("v1") / "decay"))


def test_a_compiled_folder(model):
    times, data = np.array([1.0, 2.0, 3.0]), [0.52, 1.24, 0.6]
    exact = np.exp(-0.7 * times) + (times >= 2) * np.exp(-0.7 * (times - 2))
    assert (model.parameters, model.scales, model.experiments) == (("k",), ("linear",), ("doses",))
    assert_allclose(model.simulate().values, exact, rtol=1e-6)
    assert model.log_likelihood() == pytest.approx(stats.norm.logpdf(data, exact, 0.02).sum())


def test_a_compiled_folder_with_all_kernels(gsl, tmp_path):
    """The bundled AKAR4 as that version compiled it, less its binaries."""
    with tarfile.open(STORED / "AKAR4.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored, fresh = uqsa.load(tmp_path / "AKAR4"), uqsa.compile("AKAR4")
    assert fresh.hash == stored.hash  # by which stored results know their model
    expected = fresh.simulate(rtol=1e-9).values
    assert_allclose(stored.simulate(solver="gsl:msbdf", rtol=1e-9).values, expected, rtol=1e-6)
    paths = stored.simulate(method="ssa", volume=1e-13, repeats=20, seed=1).values
    assert_allclose(paths.mean(axis=0), expected, rtol=3e-3)
    assert_allclose(stored.derivatives().fisher, fresh.derivatives().fisher, rtol=1e-4)
    # Its kernels know neither rough sensitivities nor held trajectories, and do the full work.
    assert (stored.derivatives(rough=True).fisher == stored.derivatives().fisher).all()
    assert (stored.gradient()[1] == stored.derivatives().gradient).all()  # nor the adjoint
    assert_allclose(stored.pull_back(None, expected), fresh.pull_back(None, expected), rtol=1e-4)
    assert stored.trajectories().log_likelihood() == pytest.approx(stored.log_likelihood())
    old, new = (uqsa.sample(model, seed=1) for model in (stored, fresh))
    assert old.converged
    assert old.log_evidence == pytest.approx(new.log_evidence, abs=0.1)


def test_a_compiled_folder_without_a_description_names_the_kernel_that_it_lacks(model):
    with pytest.raises(uqsa.UqsaError, match=r"no derivatives kernel.*without --only"):
        model.derivatives()


def test_the_constants_of_a_stored_header_keep_their_values(model):
    stored = model.libraries["simulate"].abi.ffi.dlopen(None)
    names = [name for name in dir(stored) if name.startswith("UQSA_") and name != "UQSA_ABI"]
    assert len(names) == 20
    assert [getattr(stored, n) for n in names] == [getattr(constants, n) for n in names]


def test_a_posterior(model):
    post = uqsa.open_result(STORED / "posterior.nc", model)
    grid = np.linspace(0.6, 0.8, 2001)[:, None]
    density = np.exp(model.log_likelihood(grid) + model.prior.logpdf(grid))
    assert post.converged
    assert post.draws.mean() == pytest.approx(np.average(grid[:, 0], weights=density), abs=2e-3)
    assert post.log_evidence == pytest.approx(np.log(np.trapezoid(density, grid[:, 0])), abs=0.05)
    assert len(uqsa.open_result(STORED / "posterior.nc").predict().to_frame()) == 3


def test_a_posterior_with_its_figure():
    """That of v1, saved again with its model."""
    [panel] = uqsa.open_result(STORED.parent / "figure1" / "posterior.nc").predict().chart().panels
    [trace], k = panel.traces, uqsa.open_result(STORED / "posterior.nc").draws.mean()
    t = trace.grid
    assert len(t) > 100 and list(trace.data) == [0.52, 1.24, 0.6]
    assert_allclose(trace.curve[0], np.exp(-k * t) + (t >= 2) * np.exp(-k * (t - 2)), rtol=5e-3)


def test_an_older_posterior_gets_its_curves_from_the_model(model):
    alone, joined = (uqsa.open_result(STORED / "posterior.nc", given) for given in (None, model))
    assert list(alone.predict().chart().panels[0].traces[0].grid) == [1, 2, 3]
    assert len(joined.predict().chart().panels[0].traces[0].grid) > 100


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=() if x.endswith(QUICK) else pytest.mark.suite) for x in HASHES]
)
def test_a_published_model_has_the_hash_that_its_results_hold(data, case):
    description = read(data / case)
    assert checked(Builder(description).problem(), description).digest() == HASHES[case]


def test_a_prior():
    prior = uqsa.Prior.load(STORED / "prior.json")
    assert prior.logpdf([0.5, 1.0]) == pytest.approx(
        stats.gamma(2).logpdf(0.5) + stats.norm(1, 3).logpdf(1)
    )


def test_a_fit_and_a_profile(tmp_path):
    """Of the bundled AKAR4's experiment 400nM."""
    model = uqsa.compile("AKAR4")
    best, found = (uqsa.open_result(STORED / name, model) for name in ("fit.nc", "profile.nc"))
    for result in (best, found):
        exact = model.select("400nM").log_likelihood(result.theta)
        assert result.converged and result.log_likelihood == pytest.approx(exact, abs=0.01)
    assert list(best.summary()["note"]) == ["", "poorly determined", "poorly determined"]
    assert best.summary("kf_C_AKAR4")["value"].item() == pytest.approx(10 ** best.theta[0])
    (row,) = found.predictions.itertuples()
    assert row.lower < best.simulate(times=[100]).values.item() < row.upper
    assert list(found.intervals.index[:2]) == ["kcat_AKARp", "K"]
    uqsa.open_result(STORED / "fit.nc").report(tmp_path / "fit.html")
    assert "Yes, within the noise." in (tmp_path / "fit.html").read_text()
