"""A paragraph for a paper on how a posterior was made, and the sentences that a fit shares.

It reads only what is stored, so it tells what ran then and not what would run now. Each part gives
its sentences, or nothing where it does not apply; a record may lack any key.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from uqsa.core.data.listing import counted, joined
from uqsa.display.citations import Paragraph, cite
from uqsa.engine.batch import RTOL
from uqsa.posterior.record import FROM_THE_PRIOR, THROUGH_VINES, Origin, PosteriorRecord
from uqsa.priors import Prior
from uqsa.priors.vine import Vine

_TPCN = f"t-preconditioned Crank–Nicolson steps {cite('pcn', 'tpcn')}"
_ALONG_AXES = "random-walk steps along single axes"
# By the keys of `statistics["acceptance"]`.
_MOVES = {
    "metropolis": f"adaptive random-walk Metropolis steps {cite('metropolis')}",
    "smmala": f"simplified manifold MALA steps {cite('smmala')}",
    "glide": _TPCN,
    "nudge": _TPCN,
    "leap": f"independence steps {cite('independence')}",
    "jump": "jumps between Laplace approximations of the modes",
    "flow independence": f"independence steps {cite('independence')}",
    "flow pcn": f"preconditioned Crank–Nicolson steps {cite('pcn')}",
    "flow block": "fresh draws of random blocks of latent coordinates",
    "flow latent axis": _ALONG_AXES,
    "flow axis": _ALONG_AXES,
}
_SIMULATORS = {
    "ssa": f"exactly as a Markov jump process {cite('ssa')}",
    "tau": f"by tau-leaping {cite('tau')}",
}
# By `statistics["correction"]`.
_UPDATES = {
    "reweighted": "the earlier draws were weighted by the likelihood of the new data and resampled",
    "guided": "chains on all the data were started from the earlier draws",
    "warmed up": "chains on all the data were started from the known modes",
    "searched": "all the data were then searched and sampled anew",
}


class Record(Protocol):
    @property
    def parameters(self) -> tuple[str, ...]: ...

    @property
    def origin(self) -> Origin | None: ...

    @property
    def versions(self) -> Mapping[str, str]: ...

    @property
    def seed(self) -> int | None: ...


def subject(post: Record, what: str = "The posterior distribution", verb: str = "sampled") -> str:
    software = " ".join(filter(None, ["uqsa", post.versions.get("uqsa")]))
    text = f"{what} of {counted(len(post.parameters), 'parameter')}"
    if origin := post.origin:
        values = sum(len(marks) for _, marks in origin.data or ())
        data = f"{counted(values, 'measurement')} in " * bool(values)
        experiments = len(origin.data or origin.experiments)
        name = f" {origin.name}" * (origin.name != "model")
        text += f" of the model{name}, given {data}{counted(experiments, 'experiment')},"
    seed = f" (seed {post.seed})" * (post.seed is not None)
    return f"{text} was {verb} with {software}{seed}."


def errors(likelihood: str | None, origin: Origin | None) -> str:
    if likelihood == "model" and origin and origin.noise:
        text = f"Measurement errors were taken as independent and {', or '.join(origin.noise)}."
        if origin.censored:
            text += f" {counted(origin.censored, 'value')} beyond a limit counted as censored."
        if count := len(origin.observation):
            text += (
                f" {count} of the parameters belonged to the observations and not to the kinetics,"
                " as scales, offsets and noise parameters do."
            )
        return text
    return "The likelihood was a custom function." * (likelihood == "custom")


def priors(prior: Prior) -> str:
    if any(isinstance(factor, Vine) for factor in prior.factors):
        return f"The prior was a vine copula {cite('vine')} fitted to an earlier sample."
    count = sum(text.endswith("(default)") for text in prior.describe().values())
    return f"Default priors were used for {counted(count, 'parameter')}." * bool(count)


def _simulator(post: PosteriorRecord) -> str:
    if simulation := post.settings.get("simulation"):
        volume = f", in a volume of {simulation['volume']:g} l" if "volume" in simulation else ""
        leap = f", with ε = {simulation['leap']:g}" if "leap" in simulation else ""
        return f"The reactions were simulated {_SIMULATORS[simulation['method']]}{leap}{volume}."
    if post.origin is None:
        return ""
    given = post.settings.get("solver", post.settings)
    # The first release stored only by how much the tolerance was loosened.
    rtol = given.get("rtol", RTOL) * post.statistics.get("tolerance_factor", 1)
    return solver(post.statistics.get("rtol", rtol), given.get("atol"))


def solver(rtol: float, atol: float | None = None) -> str:
    absolute = f" and an absolute one of {atol:g}" if atol else ""
    return (
        f"The differential equations were solved by the Rosenbrock method Rodas5P {cite('rodas')}, "
        f"with a relative tolerance of {rtol:g}{absolute}."
    )


def _sequence(post: PosteriorRecord) -> str:
    if route := _UPDATES.get(post.statistics.get("correction", "")):
        earlier = "an earlier posterior" + " from MCMC" * ("sweeps" not in post.statistics)
        return f"Data were added to {earlier}: {route}."
    return (
        f"The data were fitted in steps, each with a vine copula {cite('vine')} of the last "
        "posterior as its prior, so the result is approximate; the last step was as follows."
    ) * (THROUGH_VINES in post.notes)


def _search(post: PosteriorRecord) -> str:
    return search(*(post.statistics.get(x, 0) for x in ("starts", "populations", "agreeing")))


def search(starts: int, populations: int, agreeing: int, *, is_fixed: bool = False) -> str:
    """The number of starts `is_fixed` if the user gave it."""
    sought = f"Modes were sought by {counted(starts, 'local optimisation')}"
    if not (starts and populations):
        return f"{sought}." * bool(starts)
    rule = f"; their number grew with the distinct optima at which they ended {cite('stopping')}"
    return (
        f"{sought} with Levenberg-Marquardt steps {cite('geodesic')}, in {populations} independent "
        f"populations, of which {agreeing} found the best mode{rule * (not is_fixed)}."
    )


def _mcmc(post: PosteriorRecord) -> str:
    found = post.statistics
    if "sweeps" not in found:
        return ""
    moves = list(dict.fromkeys(_MOVES.get(key, f"{key} steps") for key in found["acceptance"]))
    replicas = len(found.get("replicas", ()))
    apart = f", in {replicas} replicas that were started and adapted independently," * bool(
        replicas
    )
    text = f"{len(post.draws)} Markov chains{apart} moved by {joined(moves or ['MCMC steps'])}."
    flow_course = "generations" in found  # "flow" is also true of a flow of hinges
    if flow_course:
        text += (
            " Their proposals used an autoregressive flow with mixtures as its conditionals "
            f"{cite('rnade')}, trained during warm-up on a robust form of the log-variance loss "
            f"{cite('log_variance')}."
        )
    if found["acceptance"].keys() & {"glide", "nudge", "leap"}:
        flow = f" and a masked autoregressive flow {cite('flow')}" * bool(found.get("flow"))
        text += f" Their proposals used a mixture of t distributions{flow}, fitted during warm-up."
    if found.get("turns") and flow_course:
        text += (
            " The moves ran in a fixed cycle, weighted by their squared jump distance in warm-up "
            f"{cite('jumps')} from the points where the flow was lowest beside the posterior."
        )
    elif found.get("turns"):
        text += (
            " The moves ran in a fixed cycle, each in proportion to its squared jump distance per "
            f"cost in warm-up {cite('jumps')}."
        )
    if ladder := found.get("inverse_temperatures"):
        text += f" The likelihood was tempered over {len(ladder)} levels {cite('tempering')}."
    thinning = f", thinned by a factor of {found['thinning']}" * (found["thinning"] > 1)
    return (
        f"{text} After {found['warm_up']:,} iterations of warm-up, each chain ran for "
        f"{found['sweeps']:,}{thinning}."
    )


def _abc(post: PosteriorRecord) -> str:
    settings, found = post.settings, post.statistics
    if "threshold" not in found:
        return ""
    distance = "a custom distance"
    if settings.get("in_errors"):
        distance = "the Euclidean distance from the data, in units of their errors"
    text = (
        f"Approximate Bayesian computation (ABC) used {distance}. Sequential Monte Carlo "
        f"{cite('abc_smc')} with {settings['particles']:,} particles reached a threshold of "
        f"{found['threshold']:.4g} in {counted(len(found['thresholds']), 'population')}"
    )
    if "mcmc" in found["acceptance"]:
        text += f", at which {len(post.draws)} chains of ABC-MCMC {cite('abc_mcmc')} went on"
    return f"{text}; this took {found['evaluations']:,} simulations in all."


def _diagnostics(post: PosteriorRecord) -> str:
    draws = f"{post.draws.shape[0] * post.draws.shape[1]:,} draws"
    if [*post.statistics.get("acceptance", ())] == ["smc"]:
        size = post.statistics["effective_particles"]
        return f"The {draws} were resampled from a population of effective size {size:,.0f}."
    found = post.diagnostics
    r_hat = np.ceil(1000 * found.r_hat.max()) / 1000
    return (
        f"Over the {draws}, rank-normalised R-hat was at most {r_hat:.3f}, and the "
        f"bulk and tail effective sample sizes at least {np.floor(found.least_ess):,.0f} "
        f"{cite('r_hat')}."
    )


def _evidence(post: PosteriorRecord) -> str:
    if post.log_evidence is None:
        return ""
    way = f"by bridge sampling {cite('bridge')}"
    if post.statistics.get("correction") == "reweighted":
        way = "from the earlier one and the mean of the weights"
    elif post.statistics.get("replica_evidences"):
        way += " in each replica; the estimates agreed, and the error includes their difference"
    value = f"{post.log_evidence:.3f} ± {post.log_evidence_error:.3f}"
    return f"The log evidence, {value}, was estimated {way}."


def failures(failed: Mapping[str, int], tried: int) -> str:
    text = f"{sum(failed.values()):,} of {tried:,} evaluations failed and were rejected."
    return text * bool(failed)


def assembled(problems: Sequence[str], sentences: Sequence[str]) -> Paragraph:
    """A run that did not converge says so first."""
    warning = ["NOT CONVERGED, and not to be published.", *problems] if problems else []
    return Paragraph(" ".join(filter(None, [*warning, *sentences])))


def paragraph(post: PosteriorRecord) -> Paragraph:
    if FROM_THE_PRIOR in post.problems:
        return assembled(post.problems, [])
    found = post.statistics
    sentences = [
        subject(post),
        errors(post.settings.get("likelihood"), post.origin),
        priors(post.prior),
        *(part(post) for part in (_simulator, _sequence, _search, _mcmc, _abc)),
        _diagnostics(post),
        _evidence(post),
        failures(found.get("failures", {}), found.get("evaluations", 0)),
    ]
    return assembled(post.problems, sentences)
