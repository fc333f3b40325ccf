"""Blind fits of PEtab problems with default settings, beside the best known values and records.

    python benchmarks/collection.py [FOLDER ...] [--seeds 10] [--rows FILE] [--max-time 900]
    python benchmarks/collection.py --peer [FOLDER ...] --max-time 60
    python benchmarks/collection.py --sample [FOLDER ...] --seeds 2 --rows posteriors.tsv [--peer]

Without folders it takes every problem of `petab-problems/best-fit.tsv` in the outside data. The
nominal values of estimated parameters are blanked first. A problem is solved by a negative log-
likelihood within 1.92 of the best known. Each run adds a row to FILE, and those that have one are
not repeated, so other options need another FILE. `--peer` runs pyPESTO with fides on AMICI, on one
core, until it has solved the problem or has used the time. `--sample` runs `uqsa.sample` in place
of the fit, and with `--peer` pocoMC and pyPESTO on uqsa's likelihood.
"""

import argparse
import logging
import shutil
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import yaml

import collection_peers
import collection_posteriors
import uqsa
from timing import DATA, Table, figure
from uqsa.optimise.search import Search

PROBLEMS = DATA / "petab-problems"
SOLVED = 1.92
COLUMNS = "problem tool seed gap converged cpu_to_solve cpu wall starts populations agreeing"


@contextmanager
def blinded(folder):
    """The YAML file of a copy in which no estimated parameter has a nominal value."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "p"), copy_function=shutil.copyfile))
        for path in [copy, *copy.rglob("*/")]:
            path.chmod(0o700)
        listing = next(copy.glob("*.y*ml"))
        config = yaml.safe_load(listing.read_text())
        for name in np.ravel(config.get("parameter_files") or config["parameter_file"]):
            table = pd.read_csv(listing.parent / name, sep="\t", dtype=str, keep_default_na=False)
            fixed = table["estimate"].str.strip().str.lower().isin(["0", "0.0", "false"])
            table.loc[~fixed, "nominalValue"] = ""
            table.to_csv(listing.parent / name, sep="\t", index=False)
        yield listing


def timed_fit(model, gap_of, seed, until_solved=False, **options):
    """A row's figures. `gap_of(theta)` is how far that lies above the best known value."""
    advance, began, solved, lowest = Search.advanced, time.process_time(), [], [np.inf]

    def watched(search, target, *rest):
        search = advance(search, target, *rest)
        ends = search.abandoned().ends
        if not solved and ends.best < lowest[0] - 0.01:
            lowest[0], theta = ends.best, target.to_theta(ends.u[[ends.neg_log_p.argmin()]])
            if gap_of(theta)[0] < SOLVED:
                solved.append(time.process_time() - began)
        if solved and until_solved:  # the descent that solved it may be under way still
            return replace(search.abandoned(), active=search.active[:0])
        return search

    wall = time.perf_counter()
    with mock.patch.object(Search, "advanced", watched):
        best = uqsa.fit(model, seed=seed, **options)
    cpu, wall = time.process_time() - began, time.perf_counter() - wall
    gap = gap_of(best.theta[None])[0]
    return {
        "gap": gap,
        "converged": best.converged and not until_solved,
        "cpu_to_solve": [*solved, cpu][0] if gap < SOLVED else np.nan,
        "cpu": cpu,
        "wall": wall,
        "starts": len(best.reached),
        "populations": len(set(best.population)),
        "agreeing": best.agreeing,
    }


def compiled(folder):
    """With its derivatives' kernels, as compiling is not timed."""
    with blinded(folder) as path:
        model = uqsa.compile(path)
    model.gradient(model.nominal[None], rtol=1e-3, max_steps=1)
    model.derivatives(model.nominal[None], rtol=1e-3, max_steps=1)
    return model


def ours(folder, known, seeds, arguments):
    model = compiled(folder)
    options = {"max_time": arguments.max_time, "threads": arguments.threads}
    options["until_solved"] = arguments.until_solved
    for seed in seeds:
        row = timed_fit(model, lambda x: -model.log_likelihood(x) - known, seed, **options)
        yield seed, row


def sampled(sampler, folder, known, seeds, arguments):
    model = compiled(folder)
    model.libraries["flow"]
    for seed in seeds:
        yield seed, sampler(model, seed, max_time=arguments.max_time, threads=arguments.threads)


def peer(folder, known, seeds, arguments):
    """Multistart with pyPESTO's defaults for fides, from uniform draws within the bounds."""
    import pypesto.optimize
    import pypesto.petab

    logging.disable(logging.ERROR)  # AMICI reports each start that fails

    importer = pypesto.petab.PetabImporter.from_yaml(
        str(next(folder.glob("*.yaml"))), output_folder=str(arguments.models / folder.name)
    )
    problem = importer.create_problem()
    for seed in seeds:
        np.random.seed(seed)  # noqa: NPY002 - pyPESTO draws from the global generator
        began, wall, gap, starts = time.process_time(), time.perf_counter(), np.inf, 0
        while gap >= SOLVED and (left := arguments.max_time - time.process_time() + began) > 0:
            fides = pypesto.optimize.FidesOptimizer(options={"maxtime": left}, verbose=50)
            found = pypesto.optimize.minimize(problem, fides, n_starts=1, progress_bar=False)
            gap, starts = np.fmin(gap, found.optimize_result.fval[0] - known), starts + 1
        cpu, wall = time.process_time() - began, time.perf_counter() - wall
        row = {"gap": gap, "cpu_to_solve": cpu if gap < SOLVED else np.nan, "cpu": cpu}
        yield seed, row | {"converged": False, "wall": wall, "starts": starts}


def show(rows, records):
    table = Table(
        *("problem", "tool", "solved", "converged", "of those, not solved", "median gap"),
        *("CPU s to solve: median", "longest", "record", "wall s of a run: median", "longest"),
    )
    for (problem, tool), own in rows.groupby(["problem", "tool"], sort=True):
        solved, times = own["gap"] < SOLVED, own["cpu_to_solve"].fillna(np.inf)
        record = records.get(problem, np.nan)
        table.missed += tool == "uqsa" and solved.mean() < 0.9
        table.row(
            *(problem, tool, f"{solved.sum()} of {len(own)}", own["converged"].sum()),
            *((own["converged"] & ~solved).sum(), round(own["gap"].median(), 1) + 0.0),
            *(figure(x, 2) if x < np.inf else "" for x in (times.median(), times.max(), record)),
            *(figure(x, 2) for x in (own["wall"].median(), own["wall"].max())),
        )
    own = rows[rows["tool"] == "uqsa"]
    wrong = (own["converged"] & ~(own["gap"] < SOLVED)).sum() / max(len(own), 1)
    print(f"\nConverged without having solved the problem, in %: {table.at_most(100 * wrong, 2)}")
    table.exit()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=Path, default=Path("collection.tsv"))
    parser.add_argument("--known", type=Path, default=PROBLEMS / "best-fit.tsv")
    parser.add_argument("--max-time", type=float, default=900)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--until-solved", action="store_true", help="and so without a verdict")
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--models", type=Path, default=Path("amici_models"), help="of the peer")
    arguments = parser.parse_args()

    known = pd.read_csv(arguments.known, sep="\t", index_col="problem")
    tools = {"pyPESTO": peer} if arguments.peer else {"uqsa": ours}
    columns, shown = COLUMNS.split(), show
    if arguments.sample:
        columns, shown = collection_posteriors.COLUMNS.split(), collection_posteriors.show
        own = {"uqsa": collection_posteriors.timed_sample}
        samplers = collection_peers.SAMPLERS if arguments.peer else own
        tools = {tool: partial(sampled, sampler) for tool, sampler in samplers.items()}
    if not arguments.rows.exists():
        arguments.rows.write_text("\t".join(columns) + "\n")
    done = set(pd.read_csv(arguments.rows, sep="\t").set_index(columns[:3]).index)
    folders = arguments.folders or [PROBLEMS / name for name in known.index]
    for folder, (tool, runs) in product(folders, tools.items()):
        seeds = [x for x in range(1, arguments.seeds + 1) if (folder.name, tool, x) not in done]
        value = known["negative_log_likelihood"].get(folder.name)
        if value is None and not arguments.sample:
            parser.error(f"{arguments.known} has no best value for {folder.name}; see --known")
        for seed, row in runs(folder, value, seeds, arguments) if seeds else ():
            row = pd.DataFrame([row | {"problem": folder.name, "tool": tool, "seed": seed}])
            row = row.reindex(columns=columns).round(3)
            row.to_csv(arguments.rows, sep="\t", mode="a", header=False, index=False)
    shown(pd.read_csv(arguments.rows, sep="\t"), known["record_core_seconds"])


if __name__ == "__main__":
    main()
