"""Simulation-based calibration of `uqsa.sample` with defaults (Talts et al. 2018).

    python benchmarks/calibration.py [AKAR4 | Boehm | FILE] [--sets 100] [--rows FILE]

Each set has a truth from the prior, and data simulated there. The truth's rank among the draws must
then be uniform, for every parameter and for the log-likelihood (Modrák et al. 2023). Runs that do
not converge count too, as leaving them out would bias the ranks.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import uqsa
from collection import PROBLEMS
from timing import Table

LEVEL = 0.01  # of all tests together


def with_simulated_data(model, truth, rng):
    values = iter(model.simulate(truth, rtol=1e-11).noisy(rng))
    return model.with_experiments(
        experiment.changed(
            measurements=[row._replace(value=next(values)) for row in experiment.measurements]
        )
        for experiment in model.protocols
    )


def one_set(model, seed, **options):
    truth = model.prior.sample(1, seed=seed)[0]
    model, began = with_simulated_data(model, truth, np.random.default_rng(seed)), time.time()
    posterior = uqsa.sample(model, seed=seed, **options)
    row = {"converged": bool(posterior.converged), "wall": time.time() - began}
    theta = np.vstack([truth, posterior.thinned(1000)])
    values = np.column_stack([theta, model.log_likelihood(theta, rtol=1e-10)])
    below = (values[1:] < values[0]).mean(axis=0).tolist()
    return row | {"ranks": dict(zip([*model.parameters, "log-likelihood"], below, strict=True))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="AKAR4")
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--rows", type=Path, default=Path("calibration.jsonl"))
    parser.add_argument("--max-time", type=float, default=60)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()

    published = PROBLEMS.glob(f"{Path(arguments.model).name}_*/*.yaml")
    model, path = uqsa.compile(next(published, arguments.model)), arguments.rows
    rows = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    for seed in range(len(rows) + 1, arguments.sets + 1):
        rows.append(one_set(model, seed, max_time=arguments.max_time, threads=arguments.threads))
        with path.open("a") as file:
            print(json.dumps(rows[-1]), file=file)
    found, ranks = pd.DataFrame(rows), pd.DataFrame([row["ranks"] for row in rows])
    table = Table("quantity", "p of its ranks", "p of the folded ranks", "in the 90% interval")
    for name, own in ranks.items():
        folded, least = (2 * own - 1).abs(), LEVEL / (2 * ranks.shape[1])
        tests = (stats.kstest(x, "uniform").pvalue for x in (own, folded))
        table.row(name, *(table.at_least(p, least) for p in tests), f"{(folded < 0.9).mean():.0%}")
    converged, wall = found["converged"].sum(), found["wall"].median()
    print(f"\n{converged} of {len(found)} converged; the median run took {wall:.2g} s")
    table.exit()


if __name__ == "__main__":
    main()
