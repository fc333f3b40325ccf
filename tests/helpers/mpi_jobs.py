"""Starts real MPI jobs on this machine. Run as a script, it is what their ranks do."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from unittest import mock

import numpy as np

UQSA = [sys.executable, "-c", "import sys, uqsa.cli; sys.exit(uqsa.cli.main())"]
SCRIPT = [sys.executable, __file__]
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
KILLED_AFTER = 10_000  # evaluations on one rank: well past the search for modes


def launch(ranks, *words, **options):
    """A job that hangs fails the test, and the launcher ends its ranks."""
    environment = os.environ | {"MPIEXEC_TIMEOUT": "280"} | options.pop("env", {})
    return subprocess.run(
        [MPIEXEC, "-n", str(ranks), *map(str, words)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        env=environment,
        **options,
    )


def ishigami(x):
    sine = np.sin(x[:, 0])
    return sine + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * sine


def banana(x):
    return -0.5 * ((x[:, 0] - 1) ** 2 + 4 * (x[:, 1] - 0.2 * x[:, 0] ** 2) ** 2)


def hinged(x):
    """Three thin ridges that bend, which call for a flow."""
    return -0.5 * (((x[:, 3:] - np.logaddexp(0, 2 * x[:, :3])) / 0.03) ** 2).sum(axis=1)


def normal_prior(names="ab"):
    from scipy import stats

    import uqsa

    return uqsa.Prior({name: stats.norm(0, 3) for name in names})


def batches(comm):
    import uqsa

    model = uqsa.compile("AKAR4")
    theta = model.prior.sample(11, seed=1)
    theta[5] = np.nan
    slopes, run = model.derivatives(theta, comm=comm), model.simulate(theta, comm=comm)
    paths = model.simulate(method="ssa", volume=1e-16, repeats=7, seed=1, comm=comm)
    return {
        "values": run.values,
        "status": run.status,
        "steps": run.steps,
        "one": model.log_likelihood(comm=comm),
        "three": model.log_likelihood(theta[:3], comm=comm),
        "gradient": slopes.gradient,
        "adjoint": model.gradient(theta, comm=comm)[1],
        "pulled back": model.pull_back(theta, run.values, comm=comm),
        "fisher": slopes.fisher,
        "paths": paths.values,
    }


def fits(comm):
    import uqsa
    from oscillator import precise

    model = uqsa.compile("AKAR4")
    best = uqsa.fit(model, starts=7, seed=1, comm=comm)
    asked = {"parameters": "kcat_AKARp", "experiments": model.experiments[0], "times": [100]}
    curves = uqsa.profile(model, best, **asked, comm=comm).curves
    own = uqsa.fit(
        model, likelihood=lambda y: -((y - 150) ** 2).mean(axis=1), starts=3, seed=1, comm=comm
    )
    tightened = uqsa.fit(precise(), starts=4, seed=1, comm=comm)
    return {
        "tightened": [*tightened.theta, tightened.rtol, tightened.solver_error],
        "reached": best.reached,
        "modes": best.modes.to_numpy(float),
        "evaluations": best.evaluations,
        "profile": curves["log_likelihood"],
        "own": own.theta,
    }


def draws(comm):
    import uqsa

    def noisy(theta, rng):
        return np.abs(theta + rng.normal(size=theta.shape) - 1).sum(axis=1)

    model, prior = uqsa.compile("AKAR4"), normal_prior()
    found = {
        "tempered": uqsa.sample(banana, prior, temperatures=3, seed=1, comm=comm),
        "groups": uqsa.sample(banana, prior, chains=192, method="metropolis", seed=1, comm=comm),
        "abc": uqsa.abc(noisy, prior, threshold=1, seed=1, comm=comm),
        "abc of paths": uqsa.abc(
            model, volume=1e-16, particles=100, max_simulations=1000, seed=1, comm=comm
        ),
    }
    with mock.patch("uqsa.parallel.sharing._DEAR", 0):  # the groups of chains of a large model
        found["dear"] = uqsa.sample(hinged, normal_prior("abcdef"), seed=1, comm=comm)
    assert found["dear"].statistics["flow"] and found["dear"].converged
    assert [posterior.ranks for posterior in found.values()] == [comm.size] * len(found)
    counts = [posterior.statistics["evaluations"] for posterior in found.values()]
    return {name: posterior.draws for name, posterior in found.items()} | {"counts": counts}


def indices(comm):
    import uqsa

    def holed(x):
        return np.where(x[:, 0] > 3.1, np.nan, ishigami(x))

    model, ranges = uqsa.compile("AKAR4"), dict.fromkeys("abc", (-np.pi, np.pi))
    found = {
        "model": uqsa.sobol(model, n=200, seed=1, comm=comm),
        "pairs": uqsa.sobol(ishigami, ranges, n=1000, second_order=True, seed=1, comm=comm),
        "holed": uqsa.sobol(holed, ranges, n=512, drop_failed=True, seed=1, comm=comm),
        "small": uqsa.sobol(ishigami, ranges, n=56, seed=1, comm=comm),
        "noise": uqsa.sobol(
            uqsa.response(model, "final", method="ssa", volume=1e-16), n=80, seed=1, comm=comm
        ),
        "prcc": uqsa.prcc(uqsa.response(model, "area"), n=300, seed=1, comm=comm),
    }
    tables = {name: result.to_frame().select_dtypes("number") for name, result in found.items()}
    return tables | {"runs": found["holed"].runs}


def results(comm, folder):
    """Each rank stores what it got."""
    found = batches(comm) | fits(comm) | draws(comm) | indices(comm)
    np.savez(Path(folder, f"{comm.size}-{comm.rank}.npz"), **found)


def sharing(comm):
    import pytest

    import uqsa
    from uqsa.core.cpu import usable_cores
    from uqsa.parallel import mpi

    seen, ranges = [], dict.fromkeys("abc", (-np.pi, np.pi))

    def counted(x):
        seen.append(len(x))
        return ishigami(x)

    unseeded = uqsa.sobol(counted, ranges, n=1024, comm=comm)
    shares = comm.allgather(sum(seen))
    assert sum(shares) == 1024 * 5 and min(shares) > 0.9 * max(shares)
    assert len(set(comm.allgather(unseeded.total.to_numpy().tobytes()))) == 1
    seen.clear()
    best = uqsa.fit(lambda x: seen.append(len(x)) or banana(x), normal_prior(), comm=comm)
    assert comm.allreduce(sum(seen)) == best.evaluations
    assert comm.allgather(best.seed) == [best.seed] * comm.size

    with mpi.among(comm):
        assert mpi.cores() <= max(usable_cores() // comm.size, 1)
        assert mpi.each(lambda item: (item, mpi.size()), "ab") == [("a", 2), ("b", 1)]
        for late in range(comm.size):  # its group may have stopped early, which all must know
            assert mpi.past(time.monotonic() + (-100 if comm.rank == late else 100))
        assert not mpi.past(time.monotonic() + 100)

    def in_a_crew(item):
        return mpi.allgather(lambda: 1 / (comm.rank - 2), item)

    with pytest.raises(ZeroDivisionError) as caught, mpi.among(comm):
        mpi.each(in_a_crew, "ab")
    places = [note.partition("\n")[0] for note in getattr(caught.value, "__notes__", ())]
    assert places == ["(on rank 2 of 3)"] * (comm.rank != 2)

    def failing(x):
        if comm.rank == 1:
            raise ZeroDivisionError("only here")
        return banana(x)

    with pytest.raises(ZeroDivisionError, match="only here"):
        uqsa.sample(failing, normal_prior(), comm=comm)
    with pytest.raises(uqsa.UqsaError, match="temperatures must rise"):  # outside any shared work
        uqsa.sample(banana, normal_prior(), temperatures=[1, 3 - comm.rank], comm=comm)
    model = uqsa.compile("AKAR4")
    with pytest.raises(uqsa.UqsaError, match="out of step"):
        model.simulate(model.prior.sample(6, seed=comm.rank), comm=comm)
    with pytest.raises(uqsa.UqsaError, match="out of step"):
        uqsa.sobol(ishigami, ranges, n=256 * (1 + comm.rank), comm=comm)
    assert np.isfinite(model.log_likelihood(comm=comm))  # the communicator is still of use
    print("done")


def stalling(comm):
    """All stop in step, though one rank's time is up long before the others'."""
    import uqsa
    from oscillator import endless

    model, options = endless(), {"max_steps": 10**15, "rtol": 1e-12, "seed": 1, "comm": comm}
    for dear in (0, 10**9):  # in groups of their own, and row by row
        with mock.patch("uqsa.parallel.sharing._DEAR", dear):
            for driver in (uqsa.fit, uqsa.sample):
                began, real = time.monotonic(), time.monotonic
                pace = 2 if comm.rank else 1
                with mock.patch("time.monotonic", lambda b=began, r=real, k=pace: k * (r() - b)):
                    assert "time limit" in driver(model, max_time=0.5, **options).problems[0]
    assert comm.allgather(comm.rank) == list(range(comm.size))
    print("done")


def stuck(comm):
    from uqsa.parallel import exchange, mpi

    exchange._PATIENCE = 0.5
    with mpi.among(comm):
        mpi.allgather(lambda: time.sleep(200) if comm.rank == 0 else 1 / 0, "work")


def failing_script(comm):
    from uqsa.parallel import mpi

    assert comm.rank == 0, "before the call"
    with mpi.among(comm):
        pass


def killable(comm, out, victim):
    """The `victim` dies while the chains run."""
    import uqsa
    from uqsa.target import checkpoint

    checkpoint._SECONDS_APART, saved, calls = 0.0, Path(f"{out}.checkpoint"), []

    def likelihood(x):
        calls.append(len(x))
        if comm.rank == int(victim) and saved.exists() and sum(calls) > KILLED_AFTER:
            os.kill(os.getpid(), 9)
        return banana(x)

    uqsa.sample(likelihood, normal_prior(), ess=2000, seed=3, out=out, comm=comm)
    if (made := comm.reduce(sum(calls))) is not None:
        print(made)


if __name__ == "__main__":
    from mpi4py import MPI

    globals()[sys.argv[1]](MPI.COMM_WORLD, *sys.argv[2:])
