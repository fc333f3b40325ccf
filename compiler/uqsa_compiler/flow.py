"""Builds the sampler's kernel. It is the same for every model, and so needs no sympy."""

from pathlib import Path

from uqsa_compiler import toolchain
from uqsa_compiler.kernels.sources import gather_sources

FLOW = "flow"


def flow_kernel(target: str) -> Path:
    files = gather_sources({"model.c": '#include "sweeps.h"\n#include "training.h"\n'})

    def build(folder: Path) -> None:
        toolchain.publish_kernel(folder, files, [], target, None)

    return toolchain.cached_kernel(FLOW, sorted(files.items()), target, build)
