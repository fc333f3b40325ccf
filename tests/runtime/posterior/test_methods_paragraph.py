"""The paragraph on methods tells what ran, and cites just that."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import uqsa
from lab_data import blots, counts, decay, lab

STORED = Path(__file__).parents[2] / "stored"


def cited(posterior):
    """The first authors in the text, which must be those of the references."""
    text, references = posterior.methods().split("\n\n")
    authors = set(re.findall(r"([A-Z]\w+)(?: et al\.| and [A-Z][\w ]+?)? \d{4}[;)]", text))
    assert authors == {line.split()[0] for line in references.split("\n")}
    return text, authors


def course(name, t):
    return uqsa.Experiment(name, t, {"left": decay(np.array(t))}, {"left": 5}, t0=0)


def test_mcmc_with_its_own_settings(tmp_path):
    rng = np.random.default_rng(1)
    model = lab(blots(rng, gels={"1": 200.0}), counts(rng))
    options = {"method": "metropolis", "temperatures": 3, "chains": 6, "rtol": 1e-5}
    posterior = uqsa.sample(model, seed=7, threads=1, out=tmp_path / "p.nc", **options)
    text, authors = cited(posterior)
    assert authors == {"Steinebach", "Transtrum", "Boender", "Haario", "Syed", "Vehtari", "Meng"}
    for part in ("3 parameters", "42 measurements in 2 experiments", "seed 7", "6 Markov chains"):
        assert part in text
    for part in (
        "Poisson for",
        "log-normal for blot",
        "2 of the parameters",
        "tolerance of 1e-05",
        "over 3 levels",
    ):
        assert part in text
    assert uqsa.open_result(tmp_path / "p.nc").methods() == posterior.methods()


def test_a_posterior_of_the_first_release():
    text, authors = cited(uqsa.open_result(STORED / "v1" / "posterior.nc"))
    assert "tolerance of 0.0001" in text and "4 Markov chains" in text
    assert "After 190 iterations of warm-up, each chain ran for 400." in text
    assert {"Cotter", "Tierney"} < authors and not {"Syed", "Papamakarios"} & authors


@pytest.mark.parametrize(("method", "more"), [("smc", set()), ("mcmc", {"Marjoram", "Vehtari"})])
def test_abc(method, more):
    def distance(theta, rng):
        return abs(theta[:, 0] + 0.1 * rng.normal(size=len(theta)))

    prior = uqsa.Prior({"a": stats.norm()})
    posterior = uqsa.abc(distance, prior, method=method, particles=300, threshold=0.1, seed=1)
    text, authors = cited(posterior)
    assert authors == {"Toni", *more}
    assert "a custom distance" in text and "300 particles reached a threshold of 0.1 " in text


def test_sequential_fits():
    model = lab(course("a", [1.0, 2.0]), course("b", [3.0]))
    rough = uqsa.sample_sequentially(model, correct=False, seed=1, threads=1)
    text, authors = cited(rough)
    assert "so the result is approximate" in text and "Aas" in authors
    exact = uqsa.sample_sequentially(model, previous=rough.steps[0], seed=1, threads=1)
    text, authors = cited(exact)
    assert ("Markov chains" in text) == (exact.statistics["correction"] != "reweighted")
    assert "added to an earlier posterior" in text and "Aas" not in authors


def test_a_run_that_never_started_claims_no_method():
    text = uqsa.sample(lab(course("a", [1.0])), max_time=1e-9, seed=1).methods()
    assert text.startswith("NOT CONVERGED") and "was sampled" not in text


def test_censored_values_are_counted():
    values = {"left": [60, 35, "<25", "<25"]}
    model = lab(uqsa.Experiment("e", [1, 2, 3, 4], values, {"left": 5}, t0=0))
    assert "2 values beyond a limit counted as censored" in uqsa.fit(model, seed=1).methods()
