"""tpCN steps keep the posterior where the proposal density is far too low, and move there."""

import numpy as np
import pytest
from scipy import stats

import uqsa
from uqsa.densities.mixture import Mixture
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels.base import StepContext
from uqsa.mcmc.kernels.tpcn import BlockTpcn, Tpcn
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target


def stepped(kind, u, usual_weight, steps):
    """For a posterior with the deviation 3, and a proposal density with the scale 0.5."""
    prior = uqsa.Prior(dict.fromkeys("ab", stats.norm(0, 3)))
    target, rng = Target(Likelihood(lambda x: np.zeros(len(x)), prior)), np.random.default_rng(1)
    narrow = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None] / 2)
    density = ProposalDensity(narrow, usual_weight=usual_weight)
    chains, context = Chains.at(u[None].copy(), target), StepContext(target, [1], density, density)
    moved = [kind(np.zeros(1)).step(chains, context, rng) for _ in range(steps)]
    return chains.u[0], np.mean(moved)


@pytest.mark.parametrize("kind", [Tpcn, BlockTpcn])
def test_exact_draws_stay_exact(kind):
    u, _ = stepped(kind, np.random.default_rng(0).normal(0, 3, (40_000, 2)), 0, 20)
    assert stats.kstest((u**2).sum(axis=1) / 9, stats.chi2(2).cdf).pvalue > 0.01


def test_short_steps_free_chains_at_far_weights():
    far = np.full((2000, 2), 4.0)
    assert stepped(Tpcn, far, 0, 1)[1] > 2 * stepped(Tpcn, far, np.inf, 1)[1]
