"""Where the posterior's mass may lie: about the modes, and along the ridges that leave them.

Chains that start at a mode can agree with each other and never enter a thin ridge. So the ridges
are found by optimisation: with the prior shifted at random, the mode slides along them (randomised
maximum likelihood, Oliver et al. 1996). A mixture of Laplace approximations about the modes
and these samples gives starts, proposals and a final check.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array
from uqsa.densities.mixture import Mixture, log_sum
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains, Trace
from uqsa.mcmc.kernels.base import StepContext
from uqsa.mcmc.kernels.random_walk import RandomWalk
from uqsa.mcmc.settings import SETTINGS
from uqsa.optimise.descent import Descent, descend
from uqsa.optimise.economy import Economy
from uqsa.optimise.modes import Modes
from uqsa.posterior.diagnostics import PARETO_K, pareto_k
from uqsa.posterior.evidence import bridged
from uqsa.target.target import Target

_EXPLORED = 2  # peaks, at most
_ON_THE_WAY = np.array([0.13, 0.29, 0.47, 0.69, 0.88])  # uneven, as modes may be evenly spaced
_LEAST_WEIGHTS = 100  # effective ones


@dataclass
class LaplaceMixture:
    """The first components are the modes that may have mass, the heaviest first.

    The others lie at randomised maximum likelihood samples.
    """

    mixture: Mixture
    mode_index: NDArray[np.intp]  # per component, its mode
    shares: Array  # per mode, of the mass by Laplace's approximation
    log_density: Array  # at each component's centre

    @classmethod
    def about(cls, modes: Modes, target: Target, rng: np.random.Generator) -> "LaplaceMixture":
        cholesky = cholesky_of(modes.curvature, target)
        mass = np.linalg.slogdet(cholesky)[1] - modes.neg_log_p
        # A peak that is higher than the heaviest but light may be the tip of a cusp or a funnel.
        peaks, heights = modes.u, modes.neg_log_p
        light = mass < mass.max() + np.log(SETTINGS.minor_share)
        modes = replace(modes, u=modes.u.copy(), neg_log_p=modes.neg_log_p.copy())
        for i in np.flatnonzero(light & (modes.neg_log_p < modes.neg_log_p[mass.argmax()]))[
            :_EXPLORED
        ]:
            body, weight = _explored(modes.u[i], cholesky[i], target, rng)
            if weight > mass[i] + 1:
                modes.u[i], cholesky[i], mass[i] = body.means[0], body.cholesky[0], weight
                modes.neg_log_p[i] = np.linalg.slogdet(cholesky[i])[1] - weight
        order = np.argsort(-mass, kind="stable")
        # The approximation's error grows with the dimension.
        order = order[mass[order] > mass.max() - 8 - target.size / 4]
        economy, beside = Economy.first(target, peaks[order]), order[:0]
        real = mass[order] > log_sum(mass[order]) + np.log(SETTINGS.minor_share)
        if real.sum() >= SETTINGS.crowd:
            with economy.applied(target):
                beside = _on_plateaus(order, peaks, heights, target)
            order = order[~np.isin(order, beside)]
        shares = np.exp(mass[order] - log_sum(mass[order]))
        parents = order[_allotted(shares, int(np.clip(512 // target.size, 48, 128)))]
        with economy.applied(target):
            samples = slid(modes.u[parents], cholesky[parents], target, rng)
        solved = np.isfinite(samples.neg_log_p)
        others = np.vstack([np.where(solved[:, None], samples.u, peaks[parents]), peaks[beside]])
        prior, data = target.derivatives(others)
        log_density = prior.value + data.value
        kept = log_density > -modes.neg_log_p[np.append(parents, beside)] - 10 - 2 * target.size
        kept[: len(parents)] &= solved
        means = np.vstack([modes.u[order], others[kept]])
        cholesky = np.vstack(
            [cholesky[order], cholesky_of((prior.curvature + data.curvature)[kept], target)]
        )
        # A sample may have slid into another mode. Bends spoil any distance but the marginal one.
        widths = np.linalg.norm(cholesky[: len(order)], axis=2)
        mode_index = (
            (((means[:, None] - means[: len(order)]) / widths) ** 2).sum(axis=2).argmin(axis=1)
        )
        mixture = Mixture(np.full(len(means), 1 / len(means)), means, cholesky)
        return cls(
            mixture, mode_index, shares, np.append(-modes.neg_log_p[order], log_density[kept])
        )

    def dealt(self, count: int) -> list["LaplaceMixture"]:
        """So many that each have all the modes, and their own share of each mode's samples."""
        modes, whole, parts = len(self.shares), self.mixture, []
        samples = modes + np.argsort(self.mode_index[modes:], kind="stable")
        for i in range(count):
            own = np.append(np.arange(modes), samples[i::count])
            mixture = Mixture(
                np.full(len(own), 1 / len(own)), whole.means[own], whole.cholesky[own]
            )
            parts.append(
                LaplaceMixture(mixture, self.mode_index[own], self.shares, self.log_density[own])
            )
        return parts

    @property
    def precision(self) -> Array:
        """At the heaviest mode."""
        inverse = np.linalg.inv(self.mixture.cholesky[0])
        return np.asarray(inverse.T @ inverse)

    @property
    def single(self) -> bool:
        """Whether one mode has all the real mass."""
        return bool((self.shares > SETTINGS.minor_share).sum() == 1)

    @property
    def crowded(self) -> bool:
        """Whether so many modes have real mass that the search will have missed others."""
        return bool((self.shares > SETTINGS.minor_share).sum() >= SETTINGS.crowd)

    def starts(self, target: Target, count: int, rng: np.random.Generator) -> Array:
        """Points near components that lie far apart, as R-hat needs them."""
        chosen = np.empty(count, np.intp)
        gaps, apart = (
            np.full(len(self.mode_index), 1e300),
            self.mixture.distances(self.mixture.means),
        )
        for i, mode in enumerate(_allotted(self.shares, count)):
            chosen[i] = np.where(self.mode_index == mode, gaps, -1).argmax()
            gaps = np.minimum(gaps, apart[:, chosen[i]])
            gaps[chosen[i]] = -rng.random()  # once all have been taken, any may be
        points, offset = self.mixture.means[chosen], self.mixture.noise(chosen, rng)
        waiting = np.arange(count)
        for shrink in 0.6 ** np.arange(20):  # a straight line soon leaves a bent ridge
            trial = points[waiting] + shrink * offset[waiting]
            fine = target.log_density(trial) > self.log_density[chosen[waiting]] - 3 - target.size
            points[waiting[fine]] = trial[fine]
            if not (waiting := waiting[~fine]).size:
                break
        return points

    def _nearest(self, u: Array) -> NDArray[np.intp]:
        blocks = np.array_split(u, len(u) // 1000 + 1)
        return np.concatenate(
            [self.mixture.log_terms(self.mixture.distances(x)).argmax(1) for x in blocks]
        )

    def mode_of(self, u: Array) -> NDArray[np.intp]:
        return self.mode_index[self._nearest(u)]

    def occupancy(self, u: Array) -> Array:
        """The share of the draws (n, p) that belongs to each mode."""
        return np.bincount(self.mode_of(u), minlength=len(self.shares)) / len(u)

    def left_out(self, u: Array, target: Target, rng: np.random.Generator) -> float:
        """The share of the mass that lies where the draws (n, p) hardly go.

        Importance sampling measures the mass about each component. Where Pareto k rejects its
        weights, as it does in many dimensions, Laplace's share of each mode has to serve.
        """
        x = self.mixture.sample(4000, rng)
        log_weights = target.log_density(x) - self.mixture.logpdf(x)
        weights, estimates = np.exp(log_weights - log_weights.max()), []
        usable = weights.sum() ** 2 > _LEAST_WEIGHTS * (weights**2).sum()
        # Weights with a heavy tail can still show that mass is missing, but not that none is.
        if usable:
            shares = np.bincount(self._nearest(x), weights, len(self.mode_index)) / weights.sum()
            estimates.append(
                (shares, np.bincount(self._nearest(u), minlength=len(shares)) / len(u))
            )
        if not usable or pareto_k(log_weights) > PARETO_K:
            estimates.append((self.shares, self.occupancy(u)))
        return max(float(due[(got < due / 20) & (due > 0.0025)].sum()) for due, got in estimates)


def slid(u: Array, cholesky: Array, target: Target, rng: np.random.Generator) -> Descent:
    """Where the modes u (n, p) go if the prior is shifted, for each in another random way."""
    draws = target.draw(len(u), rng)
    shifts = draws - np.median(draws, axis=0)
    # Sliding round a bend is slow. Going straight on and then back to the ridge is not.
    straight = u + np.vecdot(cholesky @ cholesky.mT, (shifts / target.prior_scale**2)[:, None])
    return descend(target, straight, tolerance=0.3, iterations=25, shifts=shifts)


def _on_plateaus(
    order: NDArray[np.intp], u: Array, neg_log_p: Array, target: Target
) -> NDArray[np.intp]:
    """The optima that no barrier parts from an earlier one in `order`.

    The floor may bend, so points on the way slide down, with the most unlike parameter held.
    """
    found, left = order[:0], order
    while left.size > 1:
        first, left = left[0], left[1:]
        gaps = u[left] - u[first]
        way = (u[first] + _ON_THE_WAY[:, None, None] * gaps).reshape(-1, target.size)
        apart = np.abs(way - u[first]) / target.prior_scale
        held = np.arange(target.size) == apart.argmax(axis=1, keepdims=True)
        down = descend(target, way, tolerance=0.3, iterations=10, held=held)
        saddles = down.neg_log_p.reshape(-1, len(left)).max(axis=0)
        joined = saddles < np.maximum(neg_log_p[left], neg_log_p[first]) + SETTINGS.barrier
        found, left = np.append(found, left[joined]), left[~joined]
    return found


def cholesky_of(curvatures: Array, target: Target) -> Array:
    """Factors of the inverses: no wider than the prior, and no thinner than doubles resolve."""
    sizes, axes = np.linalg.eigh(curvatures * np.outer(target.prior_scale, target.prior_scale))
    covariances = (axes / np.clip(sizes, 0.5, 1e13)[:, None]) @ axes.mT
    return np.asarray(target.prior_scale[:, None] * np.linalg.cholesky(covariances))


def _explored(
    peak: Array, cholesky: Array, target: Target, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Where random walks from a peak spread to, and the log-mass there, in Laplace's units."""
    chains = Chains.at(np.tile(peak, (1, 32, 1)), target)
    laplace = ProposalDensity(Mixture(np.ones(1), peak[None], cholesky[None]))
    context = StepContext(target, np.ones(1), laplace, laplace)
    walk = RandomWalk.init(chains.u, (cholesky @ cholesky.T)[None])
    for _ in range(10):
        walk.begin_window(chains)
        trace = Trace.empty(40, 32, target.size)
        for _ in range(20 + 5 * target.size):
            walk.log_step += (walk.step(chains, context, rng).mean() - 0.25) / 2
            walk.observe(chains)
            trace.add(chains)
        walk.end_window(chains, pooled=True)
        if target.out_of_time():
            break
    u, log_density = np.concatenate(list(trace.u)), trace.log_factors.sum(axis=-1).ravel()
    body = Mixture.about(u)
    x = body.sample(len(u), rng)
    weight = bridged(log_density - body.logpdf(u), target.log_density(x) - body.logpdf(x))
    return body, -np.inf if weight is None else weight - target.size / 2 * np.log(2 * np.pi)


def _allotted(shares: Array, count: int) -> NDArray[np.intp]:
    """A mode for each of `count` places: half of them in proportion to the mass, half in turn."""
    levels = (np.arange(count - count // 2) + 0.5) / (count - count // 2)
    by_mass = shares.cumsum().searchsorted(levels * shares.sum())
    return np.append(by_mass, np.arange(count // 2) % len(shares))
