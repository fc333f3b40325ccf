"""What a whole process pays: compiling with a cold cache, loading, memory, and Ctrl-C.

usage: python benchmarks/startup.py
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import DATA, Table, wall_time

PROGRAMS = Path(sys.executable).parent
AKAP79 = DATA / "tables" / "AKAP79"

MILLION = """
import resource, sys, numpy as np, uqsa
model = uqsa.load(sys.argv[1])
model = model.select(model.experiments[:3])
theta = np.tile(model.nominal, (1_000_000, 1))
assert np.isfinite(model.log_likelihood(theta, rtol=1e-3)).all()
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - theta.nbytes) / 1e6)
"""
INTERRUPTED = """
import signal, sys, numpy as np, uqsa
signal.signal(signal.SIGINT, signal.default_int_handler)
model = uqsa.load(sys.argv[1])
theta = np.tile(model.nominal, (100_000, 1))
print(flush=True)
try:
    model.log_likelihood(theta, rtol=1e-12)
except KeyboardInterrupt:
    print(flush=True)
"""
SPIKES = """
import sys, time, uqsa
model = uqsa.compile("Spike")
(first,) = model.protocols[0].events[:1]
n = int(sys.argv[1])
start = time.perf_counter()
events = [uqsa.Event(50.0 * k, first.transformation, first.dose) for k in range(n)]
model.with_experiments([uqsa.Experiment("train", [50.0 * n], events=events)]).simulate()
print(time.perf_counter() - start)
"""


def cold(*command):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"UQSA_CACHE": f"{folder}/cache"}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def python(script, argument):
    return subprocess.check_output([sys.executable, "-c", script, str(argument)], text=True)


def seconds_to_stop(folder):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, folder], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        return wall_time(child.stdout.readline, 1)


def main():
    table = Table("whole process", "measured")
    compiler, workbook = PROGRAMS / "uqsa-compile", DATA / "workbooks" / "AKAR4.xlsx"
    for label, command, limit in (
        ("`uqsa-compile --only simulate` of AKAP79", (compiler, AKAP79, "--only", "simulate"), 3),
        ("`uqsa-compile` of AKAP79, every kernel", (compiler, AKAP79), 8),
        ("`uqsa run AKAR4.xlsx`", (PROGRAMS / "uqsa", "run", workbook, "-o", "out"), 20),
        ("`uqsa run AKAR4`", (PROGRAMS / "uqsa", "run", "AKAR4", "-o", "out"), 5),
    ):
        seconds = wall_time(lambda command=command: cold(*command), 3)
        table.row(f"{label}, cold cache, s", table.at_most(seconds, limit))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [compiler, AKAP79, "--only", "simulate", "-o", folder], check=True, capture_output=True
        )
        once = "import sys, uqsa; uqsa.load(sys.argv[1]).log_likelihood()"
        table.row(
            "import, load and one likelihood, s",
            table.at_most(wall_time(lambda: python(once, folder)), 0.5),
        )
        table.row(
            "a million likelihoods, MB beyond the input",
            table.at_most(float(python(MILLION, folder)), 300),
        )
        table.row("from Ctrl-C to KeyboardInterrupt, s", table.at_most(seconds_to_stop(folder), 1))
    short, long = (float(python(SPIKES, n)) for n in (10_000, 100_000))
    table.row("a train of 10,000 spikes, s", short)
    table.row("ten times as many, as a multiple of that", table.at_most(long / short, 15))
    table.exit()


if __name__ == "__main__":
    main()
