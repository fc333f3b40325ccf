"""Blind posteriors of PEtab problems, for `collection.py --sample`: a row for each seed."""

import json
import time

import numpy as np
import pandas as pd

import uqsa
from timing import Table, figure

COLUMNS = "problem tool seed converged wall cpu r_hat ess log_evidence error means deviations"
SAME_MEANS, SAME_EVIDENCE, QUICK = 0.2, 0.5, 120  # deviations, nats and seconds


def figures(draws, cpu, wall):
    """Of draws (n, p), and of the time since the clocks stood at `cpu` and `wall`."""
    return {
        "cpu": time.process_time() - cpu,
        "wall": time.perf_counter() - wall,
        "means": json.dumps(draws.mean(axis=0).tolist()),
        "deviations": json.dumps(draws.std(axis=0).tolist()),
    }


def timed_sample(model, seed, **options):
    cpu, wall = time.process_time(), time.perf_counter()
    post = uqsa.sample(model, seed=seed, **options)
    return figures(np.concatenate(post.draws), cpu, wall) | {
        "converged": post.converged,
        "r_hat": post.diagnostics.r_hat.max(),
        "ess": post.diagnostics.least_ess,
        "log_evidence": post.log_evidence,
        "error": post.log_evidence_error,
    }


def show(rows, records):
    """Seeds are compared with each other, and a peer's with uqsa's too."""
    table = Table(
        *("problem", "tool", "parameters", "converged", "longest wall s", "largest R-hat"),
        *("least ESS", "log evidence", "runs differ in it by", "and in a mean, in deviations"),
    )
    for (problem, tool), own in rows.groupby(["problem", "tool"], sort=True):
        ours = rows[(rows["problem"] == problem) & (rows["tool"] == "uqsa")]
        both = own if tool == "uqsa" else pd.concat([ours, own])
        means, deviations = (np.array([*both[x].map(json.loads)]) for x in ("means", "deviations"))
        apart = (np.ptp(means, axis=0) / deviations[: len(ours) or None].mean(axis=0)).max()
        evidence = both["log_evidence"].dropna()
        spread = np.ptp(evidence) if own["log_evidence"].count() and len(evidence) > 1 else np.nan
        judged = table.at_most if tool == "uqsa" else lambda value, _: value
        table.missed += tool == "uqsa" and not own["converged"].all()
        cells = (
            *(problem, tool, means.shape[1], f"{own['converged'].sum()} of {len(own)}"),
            judged(own["wall"].max(), QUICK),
            *(f"{own['r_hat'].max():.3f}", figure(own["ess"].min(), 2)),
            f"{own['log_evidence'].mean():.2f}",
            judged(spread, SAME_EVIDENCE) if np.isfinite(spread) else "",
            judged(apart, SAME_MEANS) if len(both) > 1 and np.isfinite(apart) else "",
        )
        table.row(*("" if cell == "nan" else cell for cell in cells))
    table.exit()
