"""Fit AKAR4's experiments one after another, each posterior the next prior by a vine copula.

The last step has seen the earlier data only through the vines. The result is corrected against
all the data for what they missed. Writes sequential_fit.png.
"""

import numpy as np
import pandas as pd

import uqsa
from uqsa.plotting import panels, save_figure


def efficiency(posterior):
    """kf·kcat/(kb + kcat), which is all that these data fix."""
    kf, kb, kcat = 10 ** posterior.thinned(4000).T
    return kf * kcat / (kb + kcat)


def main(small=False):
    order = ["25nM", "100nM"] if small else ["25nM", "100nM", "400nM"]
    joint = uqsa.sample_sequentially(uqsa.compile("AKAR4"), order, seed=1)
    print(joint, end="\n\n")

    stages = {f"+ {name}": step for name, step in zip(order, joint.steps, strict=True)}
    samples = {name: efficiency(step) for name, step in (stages | {"corrected": joint}).items()}
    table = pd.DataFrame(samples).agg(["mean", "std"]).T
    print("Catalytic efficiency, 1/(µM·s)", table, sep="\n")

    figure, [panel] = panels(1, 5.0, 3.4)
    edges = np.histogram_bin_edges(next(iter(samples.values())), 60)
    for name, values in samples.items():
        panel.hist(values, edges, density=True, histtype="step", linewidth=1.5, label=name)
    panel.set(xlabel="catalytic efficiency, 1/(µM·s)", ylabel="density")
    panel.locator_params(axis="x", nbins=5)
    panel.legend()
    save_figure(figure, "sequential_fit.png")
    return table


if __name__ == "__main__":
    main()
