"""How often the 95% intervals of binned_sobol, shapley and morris hold the exact index.

    python benchmarks/interval_coverage.py binned_sobol --seeds 200

Prints, for each function and sample size, the coverage over all inputs and of the worst one, and
the mean width of the intervals.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

from interval_cases import CASES, coverage

SIZES = {"binned_sobol": [300, 2000, 10_000], "shapley": [500, 2000], "morris": [10, 20, 100]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=SIZES)
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    print("function", "n", "coverage", "worst input", "width", sep="\t")
    for name in CASES[arguments.method]:
        for n in SIZES[arguments.method]:
            held, width = coverage(arguments.method, name, n, arguments.seeds)
            figures = (f"{x:.3f}" for x in (held.mean(), held.min(), width.mean()))
            print(name, n, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
