"""Routines before they are scheduled, and what one kernel adds to another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine
from uqsa_compiler.ir.graph import Cell, Ref


@dataclass(frozen=True)
class Task:
    """A routine before it is scheduled."""

    purpose: str
    results: dict[Cell, Ref]
    hot: bool = False
    known: Mapping[Ref, Cell] | None = None  # if it finds its operands elsewhere than in HOISTED


@dataclass(frozen=True)
class Extension:
    """What another kernel adds to the simulation kernel. `derived` makes tasks from the others."""

    tasks: dict[str, Task] = field(default_factory=dict)
    blocks: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    tables: Callable[[Layout, Mapping[str, Routine]], dict[str, list[int]]] = lambda *_: {}
    derived: Callable[[Mapping[str, Task]], dict[str, Task]] = lambda _: {}

    def __or__(self, other: "Extension") -> "Extension":
        return Extension(
            self.tasks | other.tasks,
            self.blocks | other.blocks,
            self.sizes | other.sizes,
            lambda *built: self.tables(*built) | other.tables(*built),
            lambda tasks: self.derived(tasks) | other.derived(tasks),
        )


def block(name: str, refs: Iterable[Ref], first: int = 0) -> dict[Cell, Ref]:
    return {Cell(name, place): ref for place, ref in enumerate(refs, first)}


def probed(layout: Layout, cells: Iterable[Cell]) -> list[int]:
    """The cells that a probe copies from a lane; it fills in the others by itself."""
    return sorted({layout(cell) for cell in cells if cell.block not in ("TIME", "GIVEN")})
