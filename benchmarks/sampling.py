"""`uqsa.sample` with defaults on all cores, against posteriors that are known.

python benchmarks/sampling.py AKAR4-wide [NUMBER OF SEEDS]
python benchmarks/sampling.py AKAP79 [NUMBER OF SEEDS]
"""

import sys
import time

import numpy as np

import uqsa
from fitting import akap79, cost
from timing import DATA, Table

MEANS, DEVIATIONS = np.array([-1.601, -1.207, 1.526]), np.array([0.384, 1.908, 1.628])
LOG_EVIDENCE = -2495.869


def akar4_wide(seeds=10):
    model = uqsa.compile(DATA / "tables" / "AKAR4-wide")
    uqsa.sample(model, seed=0)  # builds the kernels
    table = Table("fit", "seed", "means off, sd", "deviations off", "log evidence off", "wall s")
    for name, sampler in (("joint", uqsa.sample), ("in sequence", uqsa.sample_sequentially)):
        for seed in range(1, seeds + 1):
            began = time.perf_counter()
            posterior = sampler(model, seed=seed)
            wall, x = time.perf_counter() - began, posterior.thinned(10**6)
            table.row(
                name,
                seed,
                table.at_most(np.abs((x.mean(axis=0) - MEANS) / DEVIATIONS).max(), 0.15),
                table.at_most(np.abs(x.std(axis=0) / DEVIATIONS - 1).max(), 0.15),
                table.at_most(abs((posterior.log_evidence or np.inf) - LOG_EVIDENCE), 0.3),
                table.at_most(wall, 15) if name == "joint" else wall,
            )
    return table


def akap79_posterior(seeds=3):
    model, first = akap79(), None
    table = Table(
        "seed",
        "converged",
        "ESS",
        "mode's cost - 2161.6",
        "log evidence",
        "means from seed 1's, sd",
        "CPU s",
        "wall s",
    )
    for seed in range(1, seeds + 1):
        cpu, wall = time.process_time(), time.perf_counter()
        posterior = uqsa.sample(model, seed=seed)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        x = posterior.thinned(10**6)
        first = x if first is None else first
        table.row(
            seed,
            table.at_least(int(posterior.converged), 1),
            posterior.diagnostics.least_ess,
            table.at_most(cost(model, posterior.statistics["modes"][0]) - 2161.6, 0.5),
            f"{posterior.log_evidence or np.nan:.2f}",
            table.at_most(
                (np.abs(x.mean(axis=0) - first.mean(axis=0)) / first.std(axis=0)).max(), 0.25
            ),
            cpu,
            table.at_most(wall, 90),
        )
    return table


if __name__ == "__main__":
    benchmarks = {"AKAR4-wide": akar4_wide, "AKAP79": akap79_posterior}
    benchmarks[sys.argv[1] if sys.argv[1:] else "AKAR4-wide"](*map(int, sys.argv[2:])).exit()
