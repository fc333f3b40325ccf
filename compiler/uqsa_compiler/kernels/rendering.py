"""Fills the templates, which gives the C files of a kernel."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import jinja2

from uqsa.core.manifest import Manifest
from uqsa_compiler.codegen import printing
from uqsa_compiler.codegen.schedule import Routine
from uqsa_compiler.codegen.tape import FUNCTIONS, write_tapes
from uqsa_compiler.kernels.methods import RosenbrockMethod
from uqsa_compiler.kernels.noise import traced_families
from uqsa_compiler.kernels.plan import KernelPlan
from uqsa_compiler.kernels.sources import gather_sources


class Budget(NamedTuple):
    """The operations to write as straight-line code: in one hot routine, and in all routines."""

    longest: int
    total: int


# Straight-line code is three times as fast as a table, and takes a second for 8,000 operations.
# A model may be simulated only once, but derivatives are for the many runs of a fit.
_FOR_VALUES, _FOR_DERIVATIVES = Budget(3000, 7000), Budget(16_000, 20_000)
_LONGEST_RARE = 40
_UNROLLED_STATES, _INLINED = 6, 40
_STEP_ROUTINES: tuple[str, ...] = (
    "rates",
    "d_rates",
    "solve",
    "conserve",
    "rounding",
    "factor",
    "time_derivative",
)
_STEP_ROUTINES += ("pull_rates", "solve_transposed", "scout_rates")


class Generated(NamedTuple):
    """`files` include model.c; `units` are the other files to compile, the same for all models."""

    files: dict[str, str]
    units: list[str]
    manifest: Manifest


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("uqsa_templates", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "comment": printing.comment,
        "number": printing.number,
        "initialiser": _initialiser,
    }
    return templates


def _initialiser(values: Iterable[object]) -> str:
    items = [printing.number(v) if isinstance(v, float) else str(v) for v in values] or ["0"]
    rows = (", ".join(items[i : i + 12]) for i in range(0, len(items), 12))  # C has no empty arrays
    return textwrap.indent(",\n".join(rows), "  ")


def render_kernel(
    plan: KernelPlan, folder: str, **more: object
) -> tuple[dict[str, str], list[str]]:
    """A kernel's `files` and `units`, from the model.c.j2 and the solver of a template folder."""
    budget = _FOR_DERIVATIVES if folder in ("sensitivities", "adjoint") else _FOR_VALUES
    model = _render_model(plan, f"{folder}/model.c.j2", budget, **more)
    return render_solver(folder, plan.method, {"model.c": model})


def render_solver(
    folder: str, method: RosenbrockMethod | None, own: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The same around a model's `own` files, on which the `units` do not depend."""
    template = environment().get_template
    generated = {
        **own,
        "operations.h": template("simd/operations.h.j2").render(functions=FUNCTIONS),
        **noise_sources(),
    }
    if method:
        generated["tableau.h"] = template("ode/stepper/tableau.h.j2").render(method=method)
    units = [f"{folder}_solver.c", "tape.c", "noise.c"]
    return gather_sources(generated, *units), units


@cache
def noise_sources() -> dict[str, str]:
    families, template = traced_families(), environment().get_template
    return {name: template(f"batch/{name}.j2").render(families) for name in ("noise.h", "noise.c")}


def _render_model(plan: KernelPlan, template: str, budget: Budget, **more: object) -> str:
    straight = worth_compiling(plan.routines, budget)
    tapes = write_tapes([r for r in plan.routines if r.name not in straight], plan.layout)
    n = plan.sizes["N_STATES"]
    legend = [
        (f"w[X + {cell}]  " if cell < n else f"w[SLOT + {cell - n}]  ") + printing.comment(name)
        for name, cell in plan.manifest.cells.items()
    ]
    return (
        environment()
        .get_template(template)
        .render(
            **more,
            plan=plan,
            legend=legend,
            tapes=tapes,
            bodies={r.name: printing.body(r) for r in plan.routines if r.name in straight},
            inlined=[
                r.name for r in plan.routines if r.name in _STEP_ROUTINES and r.size < _INLINED
            ],
            unroll=_UNROLLED_STATES if n <= _UNROLLED_STATES else 1,
        )
    )


def worth_compiling(routines: Sequence[Routine], budget: Budget) -> set[str]:
    """The routines to write as straight-line code; the others become index tables."""
    first = {name: rank for rank, name in enumerate(_STEP_ROUTINES)}
    straight, left = set(), budget.total
    for routine in sorted(routines, key=lambda r: (first.get(r.name, len(first)), not r.hot)):
        cost = routine.size + 20  # even an empty function takes time
        if routine.size <= (budget.longest if routine.hot else _LONGEST_RARE) and cost <= left:
            straight.add(routine.name)
            left -= cost
    return straight
