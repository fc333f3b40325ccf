"""Cutting a sample whose rows may be autocorrelated into nearly independent segments."""

import numpy as np
import scipy  # which imports its parts at their first use

from uqsa.core.types import Array
from uqsa.sensitivity.runs.collection import Runs
from uqsa.sensitivity.runs.values import Indexes

_FEW_EFFECTIVE = 100
_UNTIED = 0.9  # of distinct runs have a value of their own in a continuous input, even if rounded


def segments(runs: Runs, count: int) -> Indexes:
    """Each run's segment, of about `count`: whole chains if there are enough, else stretches."""
    n = len(runs.y)
    _, chain, lengths = np.unique(runs.chain, return_inverse=True, return_counts=True)
    if 2 * len(lengths) >= count:
        segment = chain * min(len(lengths), count) // len(lengths)
    elif _is_sorted(runs):
        # A table sorted by a column has no order in time, and its stretches are no samples.
        segment = np.random.default_rng(0).permutation(n) % count
    else:
        parts = -(-count // len(lengths))
        position = np.arange(n) - (np.cumsum(lengths) - lengths)[chain]
        segment = chain * parts + position * parts // lengths[chain]
    # Copies of a run, as resampling leaves them, must not count as independent of each other.
    first, copy_of = originals(runs)
    if len(first) >= 4 * count:
        together = np.random.default_rng(0).permutation(n)
        _, pick = np.unique(copy_of[together], return_index=True)
        segment = segment[together[pick]][copy_of]
    return np.unique(segment, return_inverse=True)[1]


def originals(runs: Runs) -> tuple[Indexes, Indexes]:
    """The runs that are no copy of an earlier one, and for each run which of those it equals.

    If all inputs are discrete, equal runs arise by chance and are no copies.
    """
    rows = np.column_stack([runs.x, runs.y.sum(axis=1)])
    _, first, copy_of = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if any(len(np.unique(column)) >= _UNTIED * len(first) for column in runs.x.T):
        return first, copy_of
    return np.arange(len(rows)), np.arange(len(rows))


def _is_sorted(runs: Runs) -> bool:
    return _has_sorted_column(runs.x) or _has_sorted_column(runs.y[:, ~runs.constant])


def _has_sorted_column(table: Array) -> bool:
    rising = (table[1:] >= table[:-1]).all(axis=0)
    falling = (table[1:] <= table[:-1]).all(axis=0)
    return bool((rising != falling).any())


def uniform_scores(x: Array) -> Array:
    """Ranks scaled to (0, 1); ties share one."""
    return np.asarray((scipy.stats.rankdata(x, axis=0) - 0.5) / len(x))


def effective_sizes(uniform: Array, segment: Indexes) -> Array:
    """Per input, how many independent draws the sample is worth, by the method of batch means."""
    z = scipy.special.ndtri(uniform)
    z -= z.mean(axis=0)
    sizes = np.bincount(segment)
    sums = np.stack([np.bincount(segment, column) for column in z.T], axis=1)
    between = (sums**2 / sizes[:, None]).sum(axis=0) / (len(sizes) - 1)
    inflation = between / np.maximum(z.var(axis=0), np.finfo(float).tiny)
    return np.asarray(len(z) / np.maximum(inflation, 1.0))


def independent_runs(runs: Runs, uniform: Array) -> tuple[Array, tuple[str, ...]]:
    """Per input, the number of runs; or their effective number, if neighbours are clearly alike."""
    n, centred = len(uniform), uniform - 0.5
    lagged, spread = (centred[1:] * centred[:-1]).sum(axis=0), (centred**2).sum(axis=0)
    alike = (lagged > max(4 / n**0.5, 0.1) * spread).any() and not _is_sorted(runs)
    effective = effective_sizes(uniform, segments(runs, 20)) if n >= 100 else np.array([n])
    if effective.min() >= n / (1 if alike else 4):
        return np.full(uniform.shape[1], float(n)), ()
    return effective, (
        f"Neighbouring runs are alike, as in a Markov chain, so intervals and p-values count them "
        f"as {effective.min():.0f} or more independent ones.",
    )


def note_on_size(effective: Array) -> tuple[str, ...]:
    if effective.min() >= _FEW_EFFECTIVE:
        return ()
    return (
        f"The sample is worth at most {effective.min():.0f} independent draws, so the indices "
        "and their intervals are rough; use a longer one.",
    )
