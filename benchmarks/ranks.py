"""Two single-threaded MPI ranks against one on AKAP79, and a projection to many.

python benchmarks/ranks.py [--scale 0.1] [sobol] [sample] [sweeps-512]

`sample` is a whole default run, with its search; `--scale` does not shorten it. `sweeps-512` is a
stretch of warm-up and sampling with 512 chains.

The projection takes CPU times and message sizes from each meeting of the two ranks. On N ranks:

    repeated + sum over meetings of (shared · largest share of its parts
                                     + 2 · LATENCY · log2 N + bytes / BANDWIDTH + UNPACK · senders)

With more ranks than groups of chains or starts, several share each group. The same formula then
holds within it: each call of the solver is a meeting, and the rest is repeated.

It ignores uneven rows, idle SIMD lanes and start-up, so a real job does worse.
"""

import argparse
import hashlib
import json
import math
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
import time

import numpy as np

import uqsa
from timing import DATA, Table
from uqsa.engine import batch
from uqsa.parallel import mpi

LATENCY, BANDWIDTH, UNPACK = 2e-6, 5e9, 1e-5  # assumed: seconds, bytes per second, seconds
CORES = (2, 16, 128, 1200)


def sobol(model, scale):
    uqsa.sobol(model, n=8, seed=1, threads=1)  # imports and compiles
    return lambda: uqsa.sobol(model, n=int(4096 * scale), seed=1, threads=1).total.to_numpy()


def sample(model, scale):
    _ = uqsa.sample, model.derivatives()  # likewise
    return lambda: uqsa.sample(model, seed=1, threads=1, max_time=None).draws


def sweeps(model, scale, chains=512, blocks=(3, 3)):
    from uqsa.mcmc import controller
    from uqsa.mcmc.adaptation import begin_window
    from uqsa.mcmc.laplace import LaplaceMixture
    from uqsa.mcmc.options import SamplerOptions
    from uqsa.mcmc.origins import Origins
    from uqsa.optimise.descent import descend
    from uqsa.optimise.ends import Ends
    from uqsa.optimise.modes import distinct_modes
    from uqsa.target.job import driving
    from uqsa.target.likelihood import likelihood_of
    from uqsa.target.target import Target
    from uqsa.target.tolerance import ChosenSolverOptions

    with driving():
        target = Target(likelihood_of(model, None, None, ChosenSolverOptions(threads=1)))
        ends = Ends(*descend(target, target.first_points(), tolerance=0.1))
        modes = distinct_modes(target, ends)
        laplace = LaplaceMixture.about(modes, target, np.random.default_rng(1))
        options = SamplerOptions("auto", chains, 1, 400.0)
        origins = Origins(ends, np.arange(ends.count), True, modes.u, modes.neg_log_p, laplace)
        state = controller.start(options, 1, origins, target, temper=False)

    def work():
        with driving():  # one temperature is fixed, so the state is never replaced
            for _ in range(max(round(blocks[0] * scale), 2)):
                state.advance(target)
            begin_window(state, target, "sampling")
            state.due = math.inf
            for _ in range(math.ceil(blocks[1] * scale)):
                state.advance(target)
        return np.concatenate([trace.u for trace in state.window])

    return work


JOBS = {"sobol": sobol, "sample": sample, "sweeps-512": sweeps}


def metered(job):
    """The job's result, its CPU time outside meetings, and a record of each meeting.

    That is its topic, CPU time and bytes, and the rows and CPU time of each call of the solver.
    """
    gathered, reduced, solve = mpi.allgather, mpi.reduced, batch.solve
    meetings, calls, inside = [], [], [0.0]

    def counted(library, plan, theta, *rest):
        began = time.process_time()
        solved = solve(library, plan, theta, *rest)
        calls.append([len(theta), time.process_time() - began])
        return solved

    def meet(work, topic, *rest):
        if mpi.size() == 1:
            return gathered(work, topic, *rest)

        def timed():
            calls.clear()
            began = time.process_time()
            value = work()
            seconds = time.process_time() - began
            meetings.append([topic, seconds, len(pickle.dumps(value)), calls.copy()])
            return value

        began = time.process_time()
        values = gathered(timed, topic, *rest)
        inside[0] += time.process_time() - began
        return values

    def reduce(work, merge, topic):
        sent = []
        total = reduced(lambda: sent.append(work()) or sent[0], merge, topic)
        if mpi.size() > 1:
            meetings[-1][2] = len(pickle.dumps(sent[0]))
        return total

    mpi.allgather, mpi.reduced, batch.solve, began = meet, reduce, counted, time.process_time()
    return job(), time.process_time() - began - inside[0], meetings


def run_on_ranks(name, scale):
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    with mpi.among(comm):
        model = uqsa.compile(DATA / "tables" / "AKAP79")
        job = JOBS[name](model.select(model.experiments[:18]), scale)
        comm.barrier()
        began = time.perf_counter()
        result, repeated, meetings = metered(job)
        wall = time.perf_counter() - began
    digest = hashlib.sha256(np.ascontiguousarray(result)).hexdigest()
    found = comm.gather({"wall": wall, "bits": digest, "repeated": repeated, "meetings": meetings})
    if found:
        print(json.dumps(found))


def launch(count, name, scale):
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    words = [mpiexec, "-n", str(count), sys.executable, __file__, name, f"--scale={scale}"]
    done = subprocess.run([*words, "--as-rank"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def projected(repeated, meetings, count):
    seconds, levels = repeated, math.log2(count)
    for topic, shared, size, calls in meetings:
        parts = int(found[0]) if (found := re.match(r"\d+", topic)) else 1
        if topic.endswith("items") and count > parts:
            within = [(f"{rows} rows", spent, 8 * rows, []) for rows, spent in calls]
            rest = shared - sum(spent for _, spent in calls)
            shared = projected(rest, within, count // parts)
        # Sums go up and down a tree, a rank's message at each level; all else goes to all.
        traffic = size / 2 * levels if topic.endswith("terms") else size
        seconds += shared * math.ceil(parts / count) / parts
        seconds += 2 * LATENCY * levels + traffic / BANDWIDTH + UNPACK * count
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--scale", type=float, default=1.0, help="of the work, for a quick look")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        return run_on_ranks(arguments.jobs[0], arguments.scale)
    table = Table(
        *("job", "1 rank, s", "2 ranks, s", "speed-up", "by CPU time", "repeated work"),
        *("meetings", "kB each", *(f"projected efficiency on {count:,}" for count in CORES)),
    )
    for name in arguments.jobs:
        (one,), two = (launch(count, name, arguments.scale) for count in (1, 2))
        assert {one["bits"]} == {rank["bits"] for rank in two}, "the results differ"
        pairs = list(zip(*(rank["meetings"] for rank in two), strict=True))
        meetings = [(a[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]) for a, b in pairs]
        repeated = two[0]["repeated"]
        whole = repeated + sum(meeting[1] for meeting in meetings)
        slower = repeated + sum(max(a[1], b[1]) for a, b in pairs)
        table.row(
            *(name, one["wall"], two[0]["wall"], table.at_least(one["wall"] / two[0]["wall"], 1.8)),
            *(one["repeated"] / slower, f"{repeated / whole:.1%}", len(meetings)),
            sum(meeting[2] for meeting in meetings) / len(meetings) / 1000,
            *(f"{whole / n / projected(repeated, meetings, n):.1%}" for n in CORES),
        )
    table.exit()


if __name__ == "__main__":
    main()
