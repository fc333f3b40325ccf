"""Fit a PEtab problem, and find out by profile likelihood which parameters its data determine.

    python petab_problem.py [problem.yaml]

Without an argument, it first writes the bundled Spike trace as the PEtab problem `spike_petab`.
Writes petab_fit.png, petab_profiles.png and petab_simulations.tsv.
"""

import sys
from pathlib import Path

import uqsa
from uqsa.files import write_table
from uqsa.plotting import save_figure


def main(problem=None):
    if problem is None:
        problem = Path("spike_petab", "problem.yaml")
        if not problem.exists():
            uqsa.convert("Spike", problem.parent, to="petab")
    model = uqsa.compile(problem)
    print(model, f"Log-likelihood at the nominal values: {model.log_likelihood():.3f}", sep="\n")

    best = uqsa.fit(model, objective="likelihood", seed=1)
    print(best, end="\n\n")
    run = model.simulate(best.theta)
    save_figure(run.plot(), "petab_fit.png")
    # A point's row is its number in the measurement table.
    in_order = run.to_frame().sort_values("row", key=lambda rows: rows.astype(int))
    write_table(in_order, "petab_simulations.tsv")

    profiles = uqsa.profile(model, best)
    print(profiles)
    save_figure(profiles.plot(), "petab_profiles.png")
    return model, best, profiles


if __name__ == "__main__":
    main(*sys.argv[1:2])
