"""Shapley effects from a given sample, whose inputs and rows may be correlated.

The variance that a set of inputs explains is that of a polynomial regression on them. With the
terms in the order in which their inputs join, one Cholesky factor gives it for every set along a
permutation, for all outputs at once. As in `binned_sobol`, each segment of the sample is scored
against the fit to the others, so that noise does not pass for signal.
"""

import itertools
import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special, stats

from uqsa.core.checks import check_count, check_level
from uqsa.core.types import Array, Communicator
from uqsa.designs import monte_carlo
from uqsa.designs.factors import MOST_RUNS, Seed
from uqsa.parallel.mpi import collective
from uqsa.parallel.progress import progress
from uqsa.parallel.threads import mapped, one_blas_thread
from uqsa.sensitivity.results.intervals import largest_share, note_on_tails, student_quantile
from uqsa.sensitivity.results.tables import Indices, labelled
from uqsa.sensitivity.runs.collection import Runs, collect_runs
from uqsa.sensitivity.runs.evaluation import common_generator
from uqsa.sensitivity.runs.segments import effective_sizes, note_on_size, segments, uniform_scores
from uqsa.sensitivity.runs.values import Indexes

_SEGMENTS = 10
_MOST_TERMS = 400
_MOST_DEGREE = 12
_DRAWS_PER_TERM = 12
_BLOCK = 48  # terms that are solved for at a time


@dataclass(frozen=True, repr=False)
class Shapley(Indices):
    """`effects` divide each value's variance among the parameters, however these are correlated.

    They sum to 1 - `unexplained`, the share that no smooth function of the parameters captured.
    That share could belong to any of them, so the upper end of each interval includes it.
    """

    effects: pd.DataFrame
    effects_low: pd.DataFrame
    effects_high: pd.DataFrame
    unexplained: pd.Series = field(kw_only=True)

    title = "Shapley effects"
    measures = ("effects",)
    axis_label = "share of variance"


@collective
def shapley(
    x: Any,
    y: Any = None,
    *,
    n: int = 20_000,
    seed: Seed = None,
    permutations: int = 120,
    confidence: float = 0.95,
    drop_failed: bool = False,
    threads: int | None = None,
    comm: Communicator | None = None,
) -> Shapley:
    """Each input's fair share of the variance. Takes its runs as `binned_sobol` does.

    Args:
        permutations: the orders of the inputs to average over; all, if there are no more.
    """
    check_level(confidence, "confidence")
    check_count("permutations", permutations, 8, MOST_RUNS)
    rng = common_generator(seed)
    runs = collect_runs(x, y, partial(monte_carlo, n=n, seed=rng), drop_failed, threads)
    runs.require(max(10 * len(runs.names), 4 * _SEGMENTS), "uqsa.shapley")
    with one_blas_thread():
        return _effects(runs, rng, permutations, confidence, threads)


def _effects(
    runs: Runs, rng: np.random.Generator, permutations: int, confidence: float, threads: int | None
) -> Shapley:
    p = len(runs.names)
    segment, uniform = segments(runs, _SEGMENTS), uniform_scores(runs.x)
    effective = effective_sizes(uniform, segment)
    functions = [_functions(*columns) for columns in zip(runs.x.T, uniform.T, strict=True)]
    count = min(max(int(np.median(effective)) // _DRAWS_PER_TERM, p + 1), _MOST_TERMS + p)
    degrees = _simplest_terms([len(own) - 1 for own in functions], count)
    outputs = runs.standardised()
    game = _VarianceGame(functions, degrees, outputs, segment)

    every_order = math.factorial(p) <= permutations
    if every_order:
        rounds = [[np.array(order)] for order in itertools.permutations(range(p))]
    else:
        rounds = [[(order := rng.permutation(p)), order[::-1]] for _ in range(permutations // 2)]
    effects, squares, left_out = _averages(game, rounds, threads)
    variance = left_out.var(axis=0) * (len(left_out) - 1)
    if not every_order:
        variance += np.maximum(squares - effects**2, 0) / (len(rounds) - 1)
    width = student_quantile(len(left_out), confidence) * np.sqrt(variance)
    unexplained = np.where(runs.constant, 0.0, np.maximum(1 - effects.sum(axis=0), 0))
    notes = note_on_size(effective)
    if rough := np.count_nonzero(unexplained > 0.05):
        notes += (
            f"For {rough:,} of {len(unexplained):,} values, up to {unexplained.max():.0%} of the "
            "variance is not assigned (.unexplained): noise, or too intricate for this sample.",
        )
    unseen = largest_share(outputs)
    notes += note_on_tails(unseen, len(outputs))
    low = np.minimum((effects - width) / (1 + unseen), effects - width)
    high = np.minimum((effects + width) * (1 + unseen) + unexplained, np.maximum(effects, 1))
    tables = labelled(runs.names, runs.columns, effects, low, np.maximum(high, effects))
    return Shapley(
        *tables, unexplained=pd.Series(unexplained, runs.columns), **runs.result_fields(*notes)
    )


def _averages(
    game: "_VarianceGame", rounds: list[list[Indexes]], threads: int | None
) -> tuple[Array, Array, Array]:
    """Over the rounds: the gains, their squares, and the gains with each segment left out."""

    def play(orders: list[Indexes]) -> list[Array]:
        return [np.mean(part, axis=0) for part in zip(*map(game.gains, orders), strict=True)]

    effects = squares = left_out = game.blank
    with progress("Shapley effects", len(rounds), "orders") as show:
        for done, (gains, plain) in enumerate(mapped(play, rounds, threads)):
            effects, squares = effects + gains / len(rounds), squares + gains**2 / len(rounds)
            left_out = left_out + plain / len(rounds)
            show(done + 1)
    return effects, squares, left_out


def _functions(x: Array, uniform: Array) -> Array:
    """Orthonormal functions of one input, (degree, run).

    The first two are powers of the input itself, which keeps linear and quadratic dependence
    exact. The others are polynomials of its rank, which no outlier can dominate.
    """
    top = min(len(np.unique(x)) - 1, _MOST_DEGREE)
    if not top:
        return np.ones((1, len(x)))
    plain = stats.zscore(x / abs(x).max())
    plain = plain if np.mean(plain**4) < 10 else special.ndtri(uniform)
    columns = np.polynomial.legendre.legvander(2 * uniform - 1, top)
    columns[:, 1:3] = np.column_stack([plain, plain**2])[:, :top]
    return np.asarray(np.linalg.qr(columns)[0].T * math.sqrt(len(x)))


def _simplest_terms(most_degree: list[int], count: int) -> Indexes:
    """(term, input): whole shells of equal ∏(degree + 1), so that no input is favoured."""
    p = len(most_degree)
    terms, added, shells = set[tuple[int, ...]](), {(0,) * p}, dict[tuple[int, ...], int]()
    for limit in range(2, 201):
        terms |= added
        for term in added:
            shell = math.prod(degree + 1 for degree in term)
            for i, degree in enumerate(term):
                if degree < most_degree[i]:
                    above = (*term[:i], degree + 1, *term[i + 1 :])
                    shells[above] = shell // (degree + 1) * (degree + 2)
        added = {term for term, shell in shells.items() if shell <= limit} - terms
        if len(terms) + len(added) > count:
            # Where the interactions are too many, higher powers of single inputs may still fit in.
            added = {term for term in added if term.count(0) == p - 1}
        if len(terms) + len(added) > count:
            break
    return np.array(sorted(terms))


class _VarianceGame:
    """The regression's sums of products per segment, from which any set of inputs is valued."""

    def __init__(
        self, functions: list[Array], degrees: Indexes, y: Array, segment: Indexes
    ) -> None:
        self.uses = degrees > 0
        grams, moments, squares = [], [], []
        for k in range(segment.max() + 1):
            own = segment == k
            terms = np.ones((len(degrees), np.count_nonzero(own)))
            for of_input, degree in zip(functions, degrees.T, strict=True):
                terms[degree > 0] *= of_input[:, own][degree[degree > 0]]
            grams.append(terms @ terms.T)
            moments.append(terms @ y[own])
            squares.append((y[own] ** 2).sum(axis=0))
        ridge = 1e-9 * len(y) * np.eye(len(degrees))  # for inputs that determine each other
        self.grams = sum(grams, ridge) - np.array(grams)
        of_own = np.array(moments)
        self.moments = np.concatenate([of_own.sum(axis=0) - of_own, of_own], axis=2)  # others, own
        self.squares = np.array(squares)
        self.blank = np.zeros((len(functions), y.shape[1]))

    def gains(self, order: Indexes) -> tuple[Array, Array]:
        """The share of variance that each input adds when they join in this order.

        Also the same without the correction for bias, with each segment left out in turn.
        """
        turn = (self.uses * (np.argsort(order) + 1)).max(axis=1)
        rank = np.argsort(turn, kind="stable")
        joins = sparse.csr_array(turn[rank] == (np.argsort(order) + 1)[:, None], dtype=float)
        whole = self.squares.sum(axis=0)
        unbiased, total, plain = self.blank.copy(), whole.copy(), []
        for gram, moments, squares in zip(self.grams, self.moments, self.squares, strict=True):
            solved = _whitened(gram.take(rank, 0).take(rank, 1), moments.take(rank, 0))
            fit, held = np.hsplit(solved, 2)
            unbiased += joins @ (fit * held)
            total -= fit[0] * held[0]
            plain.append(joins @ fit**2 / np.maximum(whole - squares - fit[0] ** 2, 1e-9))
        return unbiased / np.maximum(total, 1.0), np.array(plain)


def _whitened(gram: Array, columns: Array) -> Array:
    """L⁻¹·columns in their place, for the Cholesky factor L of `gram`.

    By products of blocks, which are quicker than LAPACK's substitution and let other threads run.
    """
    factor = np.linalg.cholesky(gram)
    for start in range(0, len(gram), _BLOCK):
        own = slice(start, start + _BLOCK)
        inverse = linalg.lapack.dtrtri(factor[own, own], lower=True)[0]
        if start:
            columns[own] -= factor[own, :start] @ columns[:start]
        columns[own] = inverse @ columns[own]
    return columns
