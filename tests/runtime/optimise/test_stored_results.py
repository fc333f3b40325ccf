"""Fits and profiles in files."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy import stats

import uqsa
from known_targets import decay_experiment, decay_model, normal
from uqsa import Prior, UqsaError
from uqsa.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return decay_model(tmp_path_factory.mktemp("decay")).with_experiments([decay_experiment("e")])


@pytest.fixture(scope="module")
def best(model):
    return uqsa.fit(model, seed=2**64 - 1, threads=1)


def assert_whole(opened, result):
    assert type(opened) is type(result) and str(opened) == str(result)
    assert opened.origin == result.origin and opened.prior.to_json() == result.prior.to_json()
    for name in {f.name for f in dataclasses.fields(result)} - {
        "model",
        "stored_origin",
        "stored_appraisal",
        "prior",
    }:
        if isinstance(own := getattr(result, name), pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(opened, name), own, check_index_type=False)
        else:
            assert_equal(getattr(opened, name), own)


def test_every_field_comes_back(model, best, tmp_path):
    for result in (best, uqsa.profile(model, best)):
        result.save(path := tmp_path / f"{result.kind}.nc")
        assert_whole(opened := uqsa.open_result(path), result)
        opened.save(path)  # where it came from, and without its model
        assert_whole(uqsa.open_result(path, model), result)
        assert uqsa.open_result(path, model).model.hash == model.hash


def test_a_saved_result_gives_the_same_report_without_its_model(model, best, tmp_path):
    found = uqsa.profile(model, best, parameters=["k", "<b>half</b> = ln(2)/k"], times=[1])
    pages = []
    for result in (best, found):
        result.report(tmp_path / "fresh.html")
        result.save(tmp_path / "saved.nc")
        assert main(["report", str(tmp_path / "saved.nc"), "--figures", "svg"]) == 0
        pages.append((tmp_path / "saved.html").read_text())
        assert pages[-1] == (tmp_path / "fresh.html").read_text()
    assert f">{10 ** best.theta[0]:.4g}<" in pages[0] and "Yes, within the noise." in pages[0]
    assert f">{10 ** found.intervals['upper']['k']:.4g}<" in pages[1] and "3 of 3." in pages[1]
    assert "&lt;b&gt;half" in pages[1] and "<b>" not in pages[1]
    methods = uqsa.open_result(tmp_path / "saved.nc").methods()
    assert methods == found.methods() and f"(seed {best.seed})" in methods
    for words in ("For 1 parameter,", "For 1 formula and 1 prediction,", "95%", "within 1.92 of"):
        assert words in methods and words in pages[1]
    assert "Kreutz C, Raue A, Timmer J (2012)" in methods and "Raue A, Kreutz C" in methods
    plain = uqsa.profile(model, best.theta, parameters=["k"], level=0.99).methods()
    assert "within 3.32 of" in plain and "seed" not in plain and "auxiliary" not in plain
    names = {path.stem.removeprefix("saved-") for path in tmp_path.glob("*.svg")}
    assert names == {"fit", "residuals", "starts", "profiles", "predictions"}


def test_the_report_tells_of_a_misfit_and_of_a_search_that_was_cut_short(model, tmp_path):
    rising = uqsa.Experiment("e", range(8), {"y": np.arange(8.0)}, {"y": 0.1}, t0=0)
    uqsa.fit(model.with_experiments(rising), seed=1).report(page := tmp_path / "fit.html")
    assert "which chance does not explain" in page.read_text()
    uqsa.fit(model, seed=1, max_time=1e-9).report(page)
    assert "Do not quote these numbers" in page.read_text()


def test_odd_names_and_a_fit_that_was_cut_short(tmp_path):
    prior = Prior({name: stats.norm(0, 1) for name in ("found", "index", "a/b", "width")})
    for k, max_time in enumerate([None, 1e-9]):
        best = uqsa.fit(lambda x: normal(x[:, 0], 1, 0.1), prior, seed=1, max_time=max_time)
        best.save(tmp_path / f"{k}.nc")
        assert_whole(uqsa.open_result(tmp_path / f"{k}.nc"), best)


def test_a_damaged_file_or_another_model_is_refused(model, best, tmp_path):
    best.save(path := tmp_path / "fit.nc")
    with pytest.raises(UqsaError, match="this fit was made for other equations, values or data"):
        other = uqsa.Experiment("e", [1], {model.outputs[0]: [1]}, {model.outputs[0]: 1}, t0=0)
        uqsa.open_result(path, model.with_experiments(other))
    with pytest.raises(UqsaError, match="this is a fit, but a posterior is needed"):
        uqsa.sample_sequentially(model, previous=path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "damaged.nc").write_bytes(content)
    with pytest.raises(UqsaError, match="does not match its checksum"):
        uqsa.open_result(tmp_path / "damaged.nc")


def test_summaries_take_formulas_in_linear_values(model, best):
    draws = np.random.default_rng(1).normal([1, -1], [0.03, 0.04], (4, 4000, 2))
    post = uqsa.Posterior(draws=draws, prior=model.prior, seed=1, settings={}, origin=best.origin)
    top, bottom = model.parameters
    row = post.summary({"ratio": f"{top}/{bottom}"}).loc["ratio"]
    exact = stats.lognorm(0.05 * np.log(10), scale=100)
    assert list(row[["2.5%", "median", "97.5%"]]) == pytest.approx(
        exact.ppf([0.025, 0.5, 0.975]), rel=0.01
    )
    assert row["sd"] == pytest.approx(exact.std(), rel=0.03) and row["r_hat"] < 1.01
    row = best.summary(top).loc[top]
    assert row["value"] == pytest.approx(10 ** best.theta[0])
    assert row["sd"] == pytest.approx(row["value"] * np.log(10) * best.deviations[0])
    with pytest.raises(UqsaError, match="'K', which is no free parameter; did you mean 'k'"):
        post.summary("1/K")
    with pytest.raises(UqsaError, match="no finite value in 16,000 of the draws"):
        post.summary("log(-k)")


def test_the_commands_take_a_saved_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = uqsa.compile("AKAR4")
    *fitted, other = model.experiments
    assert main(["fit", "AKAR4", "--experiments", *fitted, "--seed", "1", "-o", "fit.nc"]) == 0
    theta, given = uqsa.open_result("fit.nc").theta, ["AKAR4", "--fit", "fit.nc"]
    at = ["--times", "100", "--variables", "AKAR4p"]
    expected = model.select(other).simulate(theta, times=[100], variables="AKAR4p").values

    assert main(["simulate", *given, "--experiments", other, *at, "-o", "run.tsv"]) == 0
    assert pd.read_csv("run.tsv", sep="\t")["value"].to_numpy() == pytest.approx(expected)
    ratio = ["--formulas", "K = kcat_AKARp/kf_C_AKAR4"]
    assert main(["profile", *given, "--predict", other, *at, *ratio, "-o", "p.nc"]) == 0
    found = uqsa.open_result("p.nc")
    assert list(found.origin.experiments) == fitted and found.intervals.index[0] == "K"
    (row,) = found.predictions.itertuples()
    assert row.experiment == other and row.lower < expected[0] < row.upper < 1.2 * row.lower
    assert main(["convert", "AKAR4", "calibrated", "--fit", "fit.nc"]) == 0
    assert uqsa.compile("calibrated").nominal == pytest.approx(theta)

    capsys.readouterr()
    for arguments, message in [
        (["predict", "AKAR4", "fit.nc"], "a fit goes with --fit"),
        (["simulate", "AKAR4", "--fit", "p.nc"], "p.nc is a profile"),
        (["profile", *given, "--experiments", other], "not those of --fit"),
        (["profile", *given, "-o", "fit.nc"], "would overwrite fit.nc"),
    ]:
        assert main(arguments) == 2 and message in capsys.readouterr().err
