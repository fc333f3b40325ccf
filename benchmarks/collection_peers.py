"""Other samplers on uqsa's own likelihood and prior, for `collection.py --sample --peer`.

Both have their default settings, and pay for neither imports nor compilation.
"""

import time
from types import SimpleNamespace

import numpy as np

import uqsa
from collection_posteriors import figures
from uqsa.posterior.diagnostics import ESS, diagnose

TEMPERATURES = 4  # of pyPESTO, which has no default
PIECES = 4  # of its one cold chain, which R-hat compares


def pocomc(model, seed, max_time, threads):
    """Preconditioned Monte Carlo, in batches. It has no verdict, so to end is to have converged."""
    import pocomc

    rng, prior = np.random.default_rng(seed), model.prior

    def log_likelihood(theta):
        if time.perf_counter() > wall + max_time:
            raise TimeoutError
        return np.fmax(model.log_likelihood(theta, threads=threads), -np.inf)

    def draw(size):
        return prior.sample(size, seed=int(rng.integers(2**31)))

    theirs = SimpleNamespace(logpdf=prior.logpdf, rvs=draw, bounds=prior.bounds)
    theirs.dim = len(prior.names)
    cpu, wall = time.process_time(), time.perf_counter()
    sampler = pocomc.Sampler(theirs, log_likelihood, vectorize=True, random_state=seed)
    try:
        sampler.run(progress=False)
    except TimeoutError:
        return figures(np.full((1, theirs.dim), np.nan), cpu, wall) | {"converged": False}
    evidence, error = sampler.evidence()
    row = figures(sampler.posterior(resample=True)[0], cpu, wall)
    return row | {"converged": True, "log_evidence": evidence, "error": error}


def pypesto(model, seed, max_time, threads):
    """Adaptive parallel tempering from uqsa's best fit, until it meets uqsa's R-hat and ESS."""
    import pypesto.sample

    prior, quiet = model.prior, {"show_progress": False}
    data = pypesto.Objective(fun=lambda x: -np.fmax(model.log_likelihood(x), -np.inf))
    priors = pypesto.objective.NegLogPriors([pypesto.Objective(fun=lambda x: -prior.logpdf(x))])
    objective = pypesto.objective.AggregatedObjective([data, priors])
    problem = pypesto.Problem(objective, *prior.bounds.T, x_priors_defs=priors)
    start = uqsa.fit(model, seed=seed, threads=threads).theta
    np.random.seed(seed)  # noqa: NPY002 - pyPESTO draws from the global generator
    cpu, wall = time.process_time(), time.perf_counter()
    sampler = pypesto.sample.AdaptiveParallelTemperingSampler(
        pypesto.sample.AdaptiveMetropolisSampler(quiet),
        n_chains=TEMPERATURES,
        options=quiet | {"warm_start_parallel_chains": 1.0},
    )
    sampler.initialize(problem, start)
    shortfall = np.inf
    while shortfall > 1 and time.perf_counter() < wall + max_time:
        sampler.sample(1000)
        chain = sampler.get_samples().trace_x[0]
        draws = chain[-PIECES * (len(chain) // (PIECES + 1)) :]  # one more piece is warm-up
        found = diagnose(draws.reshape(PIECES, -1, len(start)), lambda work, rows: work(rows))
        shortfall = found.shortfall(ESS)
    row = {"converged": shortfall <= 1, "r_hat": found.r_hat.max(), "ess": found.least_ess}
    return figures(draws, cpu, wall) | row


SAMPLERS = {"pocoMC": pocomc, "pyPESTO": pypesto}
