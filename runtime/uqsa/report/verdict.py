"""The four questions that a modeller asks first, answered in plain words."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from uqsa.advice.candidates import NARROWED
from uqsa.core.data.listing import counted
from uqsa.identify.verdicts import Identifiability
from uqsa.posterior.lack_of_fit import LEVEL, LackOfFit, in_words
from uqsa.posterior.posterior import Posterior
from uqsa.posterior.prediction import Prediction
from uqsa.report.adequacy import Adequacy
from uqsa.report.measuring import Gains
from uqsa.report.narrowing import Narrowing

_NAMED = 8
_NO_GAIN, _LITTLE_GAIN = 5e-4, 0.1  # nats


class Answer(NamedTuple):
    question: str
    tone: Literal["good", "mixed", "bad", "plain", "open"]
    short: str
    reasons: list[str]


def verdict(
    posterior: Posterior,
    prediction: Prediction | None,
    adequacy: Adequacy | None,
    narrowing: Narrowing,
    gains: Gains | None,
) -> list[Answer]:
    question = "Did the sampling converge?"
    findings = [
        fit_answer(prediction, adequacy, posterior.replicate_tests or ()),
        _fixed(narrowing, posterior),
        _next(gains),
    ]
    if posterior.converged:
        return [Answer(question, "good", "Yes.", posterior.sampling_remarks), *findings]
    warning = Answer(question, "bad", "No. Do not quote these numbers.", posterior.sampling_remarks)
    return [warning, *map(_provisional, findings)]


def _provisional(answer: Answer) -> Answer:
    reasons = answer.reasons
    if answer.tone != "open":
        reasons = [f"The draws so far suggest: {answer.short}", *reasons]
    return Answer(answer.question, "open", "Not known until the sampling converges.", reasons)


def fit_answer(
    prediction: Prediction | None, adequacy: Adequacy | None, tests: Sequence[LackOfFit]
) -> Answer:
    question, reasons = "Does the model fit the data?", []
    if prediction is not None:
        bands = prediction.bands.dropna(subset=["data", "predictive_lower"])
        bands = bands[bands["error"] != float("inf")]
        bands = bands[bands["censored"] == ""] if "censored" in bands else bands
        inside = bands["data"].between(bands["predictive_lower"], bands["predictive_upper"])
        if len(inside):
            reasons.append(
                f"The {prediction.level:.0%} predictive bands hold {inside.sum():,} of "
                f"{counted(len(inside), 'measured value')} ({inside.mean():.1%})."
            )
    faults = []
    if all(test.passed for test in tests):
        reasons += in_words(tests)
        advice = (
            "Either the model lacks something, or the noise is larger than stated. The intervals "
            "below assume a right model and right errors, so they are likely too narrow."
        )
    else:
        faults += in_words(tests)[:_NAMED]
        advice = (
            "Either the model lacks something, or the replicates share an error. The intervals "
            "below assume a right model and independent errors, so do not rely on them."
        )
    if adequacy is None:
        if faults:
            return Answer(question, "bad", "No.", [*faults, *reasons, advice])
        why = "The test of the residuals needs the model, and a fit by its own likelihood."
        return Answer(question, "open", "Not tested.", [*reasons, why])

    missed = adequacy.missed
    size = f"The residuals are {adequacy.rms:.2f} times the size of the measurement noise"
    if adequacy.p_large < LEVEL:
        faults.append(f"{size}, which chance does not explain.")
    if len(missed):
        names = missed["output"] + " in " + missed["experiment"]
        faults.append(f"The model is too far from {listed(names, 3)}.")
    runs = ["The data stay above or below the model for longer than chance allows."]
    runs *= adequacy.p_runs < LEVEL
    if faults:
        return Answer(question, "bad", "No.", [*faults, *runs, *reasons, advice])
    points, tested = adequacy.points, [test.output for test in tests]
    untested = points["output"][points["estimated"] & ~points["output"].isin(tested)].unique()
    if len(untested):
        reasons.append(
            f"The noise of {listed(untested)} was estimated from the residuals, so it grows with "
            "any misfit. More replicates, or a known deviation, would allow a test of their size."
        )
        reasons += ["The residuals show no long runs on one side."] * (not runs)
    else:
        reasons.append(f"{size}." if runs else f"{size}, and show no long runs on one side.")
    if adequacy.p_large > 1 - LEVEL:
        reasons.append("The stated errors are larger than the scatter of the data.")
    if runs:
        advice = (
            "Either the model lacks some detail, or neighbouring values share their error. The "
            "intervals below assume independent errors of this size."
        )
        short = (
            "The residuals have a pattern."
            if len(untested)
            else "Within the errors, but with a pattern."
        )
        return Answer(question, "mixed", short, [*reasons, *runs, advice])
    if len(untested):
        return Answer(question, "plain", "Only partly tested: no pattern was found.", reasons)
    return Answer(question, "good", "Yes, within the noise.", reasons)


def _fixed(narrowing: Narrowing, posterior: Posterior) -> Answer:
    observation = posterior.observation_parameters
    every = narrowing.status[narrowing.left.sort_values().index]
    is_apart = every.index.isin(observation) & (len(observation) < len(every))
    status, apart = every[~is_apart], every[is_apart]
    phrases = {
        "fixed": "Down to a fifth of the prior's range or less",
        "narrowed": "Narrowed, but not as far",
        "not narrowed": "About as uncertain as the prior, or more",
    }
    reasons = [
        f"{phrase}: {listed(status.index[status == word])}."
        for word, phrase in phrases.items()
        if (status == word).any()
    ]
    fixed = int((status == "fixed").sum())
    if posterior.review is not None and (stored := posterior.review.attrs.get("identifiability")):
        reasons += Identifiability.from_json(stored).explained(
            list(status.index[status != "fixed"])
        )
    if len(apart):
        reasons.append(
            "Not counted here are the parameters of the observation, of which the data fix "
            f"{(apart == 'fixed').sum()} of {len(apart)}: {listed(apart.index)}."
        )
    # Short chains span too few directions.
    if posterior.converged and narrowing.combinations > (every == "fixed").sum():
        count = counted(narrowing.combinations, "combination")
        reasons.append(f"The data fix {count} of parameters; see the pairs.")
    if narrowing.displaced:
        reasons.append(f"Far from where the prior put them: {listed(narrowing.displaced)}.")
    short = f"{fixed or 'None'} of {len(status)}."
    return Answer("Which parameters do the data fix?", "plain", short, reasons)


def _next(gains: Gains | None) -> Answer:
    question = "What should be measured next?"
    if gains is None or gains.ranking.empty:
        notes = gains.notes if gains else ["The ranking needs the model."]
        return Answer(question, "open", "Not ranked.", notes)
    ranking = gains.ranking
    best, others = ranking.iloc[0], ranking.iloc[1:]
    nats, error = best["information"], best["error"]
    narrowed = [
        f"{note} uqsa next takes more." for note in gains.notes if note.startswith(NARROWED)
    ]
    if nats <= max(2 * error, _NO_GAIN):
        why = "No single measurement like the fitted ones is shown to teach anything new."
        return Answer(question, "plain", "None stands out.", [why, *narrowed])
    about = f", mostly about {best['about']}" if best.get("about") else ""
    reasons = [
        f"That is the best of {counted(len(ranking), 'measurement')}, and would narrow the "
        f"posterior in one direction by about {_percent(-math.expm1(-nats))}."
    ]
    if nats < _LITTLE_GAIN:
        reasons.append("So one more adds little: it takes many, or another kind of experiment.")
    if close := int((others["information"] >= nats - error).sum()):
        reasons.append(f"{close:,} more lie within its Monte Carlo error; see the map.")
    return Answer(
        question, "plain", f"{ranking.index[0]}: {nats:.2g} nats{about}.", reasons + narrowed
    )


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 < share < 0.98 else f"{share:.1%}"


def listed(names: Iterable[str], most: int = _NAMED) -> str:
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)
