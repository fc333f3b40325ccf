"""Log-likelihoods whose posteriors are known, and a small model with a closed form."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import uqsa
from uqsa import Prior
from uqsa.mcmc.kernels.base import StepContext


class Known(NamedTuple):
    log_likelihood: object
    prior: Prior
    mean: list
    sd: list
    log_evidence: float
    planted: object  # the log-likelihood with an error that a fair check must notice


def normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def _correlated():
    def likelihood(x, width=0.1):
        return normal(x[:, 0] - x[:, 1], 1, width) + normal(x[:, 0] + x[:, 1], 0, 20 * width)

    rows, widths = np.array([[1, -1], [1, 1]]), np.array([0.1, 2])
    covariance = np.linalg.inv(rows.T @ np.diag(widths**-2) @ rows + np.eye(2) / 9)
    return Known(
        likelihood,
        Prior({"a": stats.norm(0, 3), "b": stats.norm(0, 3)}),
        covariance @ rows.T @ ([1, 0] / widths**2),
        np.sqrt(np.diag(covariance)),
        normal(np.array([1, 0]), 0, np.sqrt(18 + widths**2)).sum(),
        lambda x: likelihood(x, 0.14),
    )


def _banana():
    def likelihood(x, bend=0.5):
        return normal(x[:, 1], bend * x[:, 0] ** 2, 0.5)

    prior = Prior({"a": stats.norm(0, 1), "b": stats.uniform(-10, 40)})
    return Known(
        likelihood, prior, [0, 0.5], [1, 0.75**0.5], -np.log(40), lambda x: likelihood(x, 0.2)
    )


def _truncated():
    exact = stats.truncnorm(0, np.inf, 0, 0.5**0.5)
    return Known(
        lambda x: normal(x[:, 0], 0, 1),
        Prior({"a": stats.norm(0, 1)}, bounds={"a": (0, None)}),
        [exact.mean()],
        [exact.std()],
        normal(0, 0, 2**0.5),
        lambda x: normal(x[:, 0], 0, 1) - 0.5 * np.log(x[:, 0]),  # half a Jacobian is lost
    )


def two_modes(x, weight=0.75, gap=2.0):
    heavy = np.log(weight) + normal(x, gap, 0.8).sum(axis=1)
    return np.logaddexp(heavy, np.log(1 - weight) + normal(x, -gap, 0.4).sum(axis=1))


def _two_modes():
    """One MCMC kernel alone can cross between these, with patience."""
    return Known(
        lambda x: two_modes(x, gap=1.25),
        Prior({"a": stats.uniform(-8, 16)}),
        [0.625],
        [np.sqrt(0.75 * 0.64 + 0.25 * 0.16 + 1.25**2 - 0.625**2)],
        -np.log(16),
        lambda x: two_modes(x, 0.5, 1.25),
    )


def _conjugate():
    """Three Poisson counts that sum to 12, with a gamma prior on their rate."""
    return Known(
        lambda x: 12 * np.log(x[:, 0]) - 3 * x[:, 0],
        Prior({"rate": stats.gamma(2)}),
        [14 / 4],
        [14**0.5 / 4],
        special.gammaln(14) - 14 * np.log(4),
        lambda x: 12 * np.log(x[:, 0]) - 3 * x[:, 0] + 0.2,  # only the evidence is wrong
    )


TARGETS = {
    "correlated normal": _correlated(),
    "banana": _banana(),
    "truncated normal": _truncated(),
    "two unequal modes": _two_modes(),
    "conjugate": _conjugate(),
}
SET_UPS = [("auto", None), ("metropolis", None), ("smmala", None), ("metropolis", 4), ("smmala", 4)]


def errors(posterior, known):
    """What is wrong with a sample, at limits of about four standard errors."""
    x = posterior.draws.reshape(-1, len(known.mean))
    checks = {
        "not converged": posterior.converged,
        "mean": (np.abs(x.mean(axis=0) - known.mean) < 0.12 * np.array(known.sd)).all(),
        "deviation": (np.abs(x.std(axis=0) / known.sd - 1) < 0.12).all(),
        "evidence": abs((posterior.log_evidence or np.inf) - known.log_evidence) < 0.08,
    }
    return [name for name, passed in checks.items() if not passed]


def context_of(target, betas=(1.0,), density=None):
    """For the steps of an MCMC kernel, with one density in both of its places."""
    return StepContext(target, np.asarray(betas), density, density)


DECAY_TIMES = np.array([0.5, 1.0, 2.0, 3.0])


def decay_model(folder):
    """A' = -k A and y = gain A, with both parameters in log10 and no experiments."""
    tables = {
        "Compound": "id\tvalue\nA\t1\n",
        "Parameter": "id\tvalue\tstdv\tscale\nk\t0\t0.4\tlog10\ngain\t0\t0.4\tlog10\n",
        "Reaction": "id\tkinetic law\treactants\tproducts\nloss\tk*A\tA\t\n",
        "Output": "id\tformula\ny\tgain*A\n",
    }
    return _compiled(folder, tables)


def decay_experiment(name, start=1.0, theta=(-0.2, 0.1), error=0.05, rng=None):
    k, gain = 10.0 ** np.asarray(theta)
    y = gain * start * np.exp(-k * DECAY_TIMES)
    y = y if rng is None else rng.normal(y, error)
    return uqsa.Experiment(name, DECAY_TIMES, {"y": y}, {"y": error}, values={"A": start}, t0=0)


def formula_model(folder, parameters, outputs, width):
    """Outputs that are formulas of parameters with normal priors about 0; nothing moves."""
    tables = {
        "Compound": "id\tvalue\nX\t1\n",
        "Parameter": "id\tvalue\n" + "".join(f"{name}\t1\n" for name in parameters),
        "Reaction": "id\tkinetic law\treactants\tproducts\nloss\t0*X\tX\t\n",
        "Output": "id\tformula\n" + "".join(f"{y}\t{formula}\n" for y, formula in outputs.items()),
    }
    prior = Prior({name: stats.norm(0, width) for name in parameters})
    return _compiled(folder, tables).with_prior(prior)


def measured(name, rows):
    """An experiment from a value and its deviation per output."""
    data, errors = ({output: row[i] for output, row in rows.items()} for i in (0, 1))
    return uqsa.Experiment(name, [0], data, errors)


def _compiled(folder, tables):
    for name, text in tables.items():
        (folder / f"{name}.tsv").write_text(text)
    return uqsa.compile(folder)
