"""Whether the draws of independent replicas are enough, and tell the same story.

Chains that share a fitted density miss the same region together, which R-hat cannot see. Replicas
that have learnt apart miss different regions, and then differ in the evidence or a mode's weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from uqsa.core.types import Array
from uqsa.mcmc.chains import Trace, draws_of, pooled
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.settings import SETTINGS
from uqsa.posterior.diagnostics import Diagnostics, diagnose, effective_size
from uqsa.posterior.evidence import DRAWS, Density, combined, log_evidence
from uqsa.target.job import map_rows
from uqsa.target.target import Target


@dataclass
class Judgement:
    """Only the first two are found until the diagnostics are good enough."""

    diagnostics: Diagnostics  # over all chains
    shortfall: float  # about how many times as long sampling must be; at most 1 if long enough
    evidences: list[list[float]] = field(default_factory=list)  # with errors; none if one is unsure
    disagreements: list[str] = field(default_factory=list)
    missed: float = 0.0  # the share of the mass that the draws left out

    def __post_init__(self) -> None:
        self.diagnostics = Diagnostics(*self.diagnostics)  # a checkpoint holds it as a list

    @property
    def leaves_out_mass(self) -> bool:
        return self.missed > SETTINGS.real_mass

    @property
    def passed(self) -> bool:
        return self.shortfall <= 1 and not self.problems

    @property
    def evidence(self) -> tuple[float, float] | None:
        return combined(self.evidences)

    @property
    def problems(self) -> list[str]:
        """Besides those of the diagnostics."""
        left_out = (
            f"The chains left out modes or ridges that hold about {self.missed:.0%} of the mass. "
            "Try method 'auto', or more temperatures and chains."
        )
        return self.disagreements + [left_out] * self.leaves_out_mass


def judge(
    traces: Sequence[Trace],
    densities: Sequence[Density],
    laplace: LaplaceMixture,
    ess: float,
    target: Target,
    rng: np.random.Generator,
) -> Judgement:
    """Of each replica's draws, and its density, which must have been fitted to other draws.

    Once the diagnostics pass, it takes about 12,000 evaluations: `Tolerance.restore` comes first.
    """
    diagnostics = diagnose(target.to_theta(draws_of(traces)), map_rows)
    found = Judgement(diagnostics, diagnostics.shortfall(ess))
    if found.shortfall > 1:
        return found
    streams = rng.spawn(len(traces))

    def evidence(i: int) -> tuple[float, float] | None:
        u, log_density = traces[i].u, traces[i].log_factors.sum(axis=-1)
        return log_evidence(u, log_density, densities[i], target, streams[i], DRAWS // len(traces))

    estimates = [list(x) for x in target.likelihood.map(evidence, len(traces)) if x]
    if len(estimates) == len(traces):
        found.evidences, (values, errors) = estimates, np.transpose(estimates)
        if _differ(values, errors):
            found.disagreements.append(
                f"The independent replicas disagree: their log evidences are {values.min():.3f} "
                f"and {values.max():.3f}, each to within {errors.max():.3f}."
            )
    found.disagreements += _unequal_shares(traces, laplace)
    found.missed = laplace.left_out(pooled(traces, DRAWS), target, rng)
    return found


def _differ(values: Array, errors: Array) -> bool:
    allowed = SETTINGS.agreement * float(np.linalg.norm(errors))
    return bool(np.ptp(values) > max(allowed, SETTINGS.negligible))


def _unequal_shares(traces: Sequence[Trace], laplace: LaplaceMixture) -> list[str]:
    if len(laplace.shares) == 1:
        return []
    shares, sizes = [], []
    for trace in traces:
        u = trace.u[:, :: -(-trace.u[..., 0].size // DRAWS)]
        modes = laplace.mode_of(u.reshape(-1, u.shape[-1])).reshape(u.shape[:2])
        inside = (modes == np.arange(len(laplace.shares))[:, None, None]).astype(float)
        shares.append(inside.mean(axis=(1, 2)))
        sizes.append(effective_size(inside))
    for share, size in zip(np.transpose(shares), np.transpose(sizes), strict=True):
        if _differ(share, np.sqrt(share.mean() * (1 - share.mean()) / size)):
            return [
                f"The independent replicas disagree: they give one mode {share.min():.1%} and "
                f"{share.max():.1%} of the mass."
            ]
    return []
