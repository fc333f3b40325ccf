"""Blind posteriors of PEtab problems, for `collection.py --sample`: a row for each seed."""

import json
import time

import numpy as np
import pandas as pd

import uqsa
from timing import Table, figure

COLUMNS = "problem tool seed converged wall cpu r_hat ess log_evidence error means deviations"
SAME_MEANS, SAME_EVIDENCE, QUICK = 0.2, 0.5, 120  # deviations, nats and seconds


def timed_sample(model, seed, **options):
    cpu, wall = time.process_time(), time.perf_counter()
    post = uqsa.sample(model, seed=seed, **options)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {
        "converged": post.converged,
        "wall": wall,
        "cpu": cpu,
        "r_hat": post.diagnostics.r_hat.max(),
        "ess": post.diagnostics.least_ess,
        "log_evidence": post.log_evidence,
        "error": post.log_evidence_error,
        "means": json.dumps(post.draws.mean(axis=(0, 1)).tolist()),
        "deviations": json.dumps(post.draws.std(axis=(0, 1)).tolist()),
    }


def show(rows, records):
    table = Table(
        *("problem", "parameters", "converged", "longest wall s", "largest R-hat", "least ESS"),
        *("log evidence", "seeds differ in it by", "and in a mean, in deviations"),
    )
    for problem, own in rows.groupby("problem", sort=True):
        means, deviations = (np.array([*own[x].map(json.loads)]) for x in ("means", "deviations"))
        evidence = pd.to_numeric(own["log_evidence"]).dropna()
        apart = (np.ptp(means, axis=0) / deviations.mean(axis=0)).max()
        table.missed += not own["converged"].all()
        table.row(
            *(problem, means.shape[1], f"{own['converged'].sum()} of {len(own)}"),
            table.at_most(own["wall"].max(), QUICK),
            *(f"{own['r_hat'].max():.3f}", figure(own["ess"].min(), 2)),
            f"{evidence.mean():.2f}" if len(evidence) else "",
            table.at_most(np.ptp(evidence), SAME_EVIDENCE) if len(evidence) > 1 else "",
            table.at_most(apart, SAME_MEANS) if len(own) > 1 else "",
        )
    table.exit()
