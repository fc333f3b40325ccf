"""Teaches a replica's flow of hinges the posterior's bends, from its draws and fresh proposals."""

import numpy as np

from uqsa.core.types import Array
from uqsa.densities.hinges import HingeFlow
from uqsa.densities.proposal import ProposalDensity, prior_floor
from uqsa.mcmc.settings import SETTINGS
from uqsa.posterior.evidence import bridged
from uqsa.target.target import Target


def suits_hinges(target: Target) -> bool:
    """Whether they serve this posterior better than the flow course does.

    They learn a bend from far fewer evaluations, but are slower to compute and know no walls.
    """
    walled = np.isfinite(target.prior.bounds).all(axis=1).mean() > 1 / 2
    return bool(target.likelihood.effort >= SETTINGS.dear and not walled)


def bent(
    flow: HingeFlow | None, u: Array, log_factors: Array, target: Target, rng: np.random.Generator
) -> ProposalDensity:
    """Goes on from `flow`, or makes a new one, for draws (n, p) with their log-factors (n, 2)."""
    count, floor = SETTINGS.hinge_draws * target.size, prior_floor(log_factors)
    density = ProposalDensity.of_flow(flow or HingeFlow.about(u, target.prior_scale, rng))
    lessons = []
    for _ in range(SETTINGS.hinge_rounds):
        assert density.flow
        rows = rng.integers(len(u), size=count)
        fresh, log_q = density.sample(count, rng)
        log_q = np.append(density.logpdf(u[rows]), log_q)
        log_target = np.append(log_factors[rows].sum(1), np.add(*target.log_factors(fresh, floor)))
        own, other = np.split(log_target - log_q, 2)
        if (constant := bridged(own, other)) is None:
            break
        log_target -= constant
        log_source = np.logaddexp(log_target, log_q) - np.log(2)
        lessons.append((np.vstack([u[rows], fresh]), log_target, log_source))
        points, log_target, log_source = map(np.concatenate, zip(*lessons, strict=True))
        flow = density.flow.trained(points, log_target, log_source, SETTINGS.hinge_steps, rng)
        density = ProposalDensity.of_flow(flow)
    return density
