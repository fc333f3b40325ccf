"""`uqsa.fit` with defaults on two rugged landscapes: AKAP79 and a rotated Rastrigin function.

    python benchmarks/fitting.py [AKAP79 | Rastrigin] [SEEDS] [--threads N] [--max-time 45]

AKAP79 has its first 18 experiments. Its cost is χ²/2 + Σ((θ - median)/stdv)²/2, whose lowest known
value is 2161.6. To miss Rastrigin's optimum is no fault, but to say converged then is.
"""

import argparse

import numpy as np
from scipy import stats

import uqsa
from collection import SOLVED, timed_fit
from timing import DATA, Table

LOWEST_COST = 2161.6


def akap79():
    model = uqsa.compile(DATA / "tables" / "AKAP79")
    model = model.select(model.experiments[:18])
    model.derivatives(), model.gradient()  # builds the kernels
    return model


def cost(model, theta):
    errors = model.points.dropna()["error"]
    constant = np.log(errors * np.sqrt(2 * np.pi)).sum()
    peak = model.prior.logpdf(model.prior.ppf(np.full(len(model.parameters), 0.5)))
    return peak - model.prior.logpdf(theta) - model.log_likelihood(theta) - constant


def rastrigin(x):
    rotation, centre = stats.ortho_group.rvs(6, random_state=0), np.linspace(-2.3, 2.1, 6)
    z = (x - centre) @ rotation
    return -(3 * z**2 + 10 * (1 - np.cos(2 * np.pi * z))).sum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problem", nargs="?", choices=["AKAP79", "Rastrigin"])
    parser.add_argument("seeds", nargs="?", type=int)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--max-time", type=float, default=45, help="of AKAP79")
    arguments = parser.parse_args()

    table = Table("problem", "seed", "gap", "converged", "CPU s to solve", "CPU s", "wall s")
    for name in [arguments.problem] if arguments.problem else ["AKAP79", "Rastrigin"]:
        if name == "AKAP79":
            model, options, seeds = akap79(), {"until_solved": True}, 5
            options |= {"max_time": arguments.max_time, "threads": arguments.threads}
            problem = model, lambda theta, model=model: cost(model, theta) - LOWEST_COST
        else:
            prior = uqsa.Prior({f"x{i}": stats.uniform(-5, 10) for i in range(6)})
            problem, options, seeds = (rastrigin, lambda x: -rastrigin(x)), {"prior": prior}, 20
        rows = []
        for seed in range(1, 1 + (arguments.seeds or seeds)):
            rows.append(row := timed_fit(*problem, seed, **options))
            shown = ("gap", "converged", "cpu_to_solve", "cpu", "wall")
            table.row(name, seed, *(row[key] for key in shown))
        solved, converged = np.array([[x["gap"] < SOLVED, x["converged"]] for x in rows]).T
        if name == "AKAP79":
            print("Share solved:", table.at_least(solved.mean(), 0.8))
        else:
            print("Share converged in error:", table.at_most((converged & ~solved).mean(), 0.02))
    table.exit()


if __name__ == "__main__":
    main()
