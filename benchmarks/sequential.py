"""What adding data to a stored posterior saves: evaluations of the earlier data's likelihood.

python benchmarks/sequential.py [NUMBER OF SEEDS]

The peer is a fresh `uqsa.sample` of all the data. An evaluation with derivatives counts as one.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import uqsa
from timing import DATA, Table

FIDELITY = 1000  # evaluations of the earlier data by which a vine is checked
PAIRS = 8


def akar4_wide():
    model = uqsa.compile(DATA / "tables" / "AKAR4-wide")
    for name in model.experiments:
        yield f"AKAR4-wide + {name}", model, name


def boehm():
    """Its one experiment is split by time."""
    model = uqsa.compile(next((DATA / "petab-problems").glob("Boehm*/*.yaml")))
    (whole,) = model.protocols
    times = sorted({row.time for row in whole.measurements})
    for label, late in (("every 8th time", times[4::8]), ("its last 4 times", times[-4:])):
        parts = [
            whole.changed(
                name=name, measurements=[x for x in whole.measurements if (x.time in late) == new]
            )
            for name, new in (("old", False), ("new", True))
        ]
        yield f"Boehm + {label}", model.with_experiments(parts), "new"


def bent_ridges(folder):
    """Each b follows the softplus of its a, closely. The new data measure some of the a."""
    names = [f"{letter}{i}" for letter in "ab" for i in range(PAIRS)]
    outputs = (f"y{i}\tb{i} - log(1 + exp(a{i}))\nz{i}\ta{i}\n" for i in range(PAIRS))
    tables = {
        "Compound": "id\tvalue\nX\t1\n",
        "Parameter": "id\tvalue\n" + "".join(f"{name}\t1\n" for name in names),
        "Reaction": "id\tkinetic law\treactants\tproducts\nloss\t0*X\tX\t\n",
        "Output": "id\tformula\n" + "".join(outputs),
    }
    for name, text in tables.items():
        (folder / f"{name}.tsv").write_text(text)
    model = uqsa.compile(folder).with_prior(uqsa.Prior({x: stats.norm(0, 2) for x in names}))

    def measured(name, letter, count, error):
        data = {f"{letter}{i}": [0.0] for i in range(count)}
        return uqsa.Experiment(name, [0], data, dict.fromkeys(data, error))

    old = measured("old", "y", PAIRS, 0.05)
    for label, count, error in (("one rough value", 1, 2.0), ("three values", 3, 1.0)):
        both = model.with_experiments([old, measured("new", "z", count, error)])
        yield f"{2 * PAIRS} parameters on bent ridges + {label}", both, "new"


def timed(driver, *arguments, **options):
    began = time.process_time()
    return driver(*arguments, **options), time.process_time() - began


def compare(table, label, model, new, seed):
    earlier = uqsa.sample(model.select(x for x in model.experiments if x != new), seed=seed)
    fresh, fresh_time = timed(uqsa.sample, model, seed=seed + 100)
    added, added_time = timed(uqsa.sample_sequentially, model, previous=earlier, seed=seed)
    x, y = added.thinned(10**6), fresh.thinned(10**6)
    used = added.statistics["evaluations"] + FIDELITY * len(added.steps)
    table.row(
        label,
        added.statistics["correction"] + ", NOT CONVERGED" * (not added.converged),
        f"{used:,} / {fresh.statistics['evaluations']:,}",
        f"{added_time:.1f} / {fresh_time:.1f}",
        f"{added.diagnostics.least_ess:,.0f} / {fresh.diagnostics.least_ess:,.0f}",
        table.at_most(np.abs((x.mean(axis=0) - y.mean(axis=0)) / y.std(axis=0)).max(), 0.15),
        table.at_most(abs((added.log_evidence or np.inf) - (fresh.log_evidence or 0)), 0.3),
    )


def main(seeds=1):
    figures = (f"{name}, added / fresh" for name in ("evaluations", "CPU s", "ESS"))
    table = Table("case", "correction", *figures, "means apart, sd", "log evidences apart")
    with tempfile.TemporaryDirectory() as folder:
        for case in (*akar4_wide(), *boehm(), *bent_ridges(Path(folder))):
            for seed in range(1, seeds + 1):
                compare(table, *case, seed)
    table.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
