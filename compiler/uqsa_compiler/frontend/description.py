"""The one description of a model: all that readers produce, and all that later stages see.

Quantities, species, definitions and reactions share one namespace, in which a reaction's name means
its law. Outputs have their own, and formulas cannot refer to them. Definitions are in any order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sympy import Expr

from uqsa.core.data.experiment import Experiment
from uqsa.core.data.presentation import Presentation
from uqsa.core.errors import Place
from uqsa.core.parameters import Parameter


@dataclass(frozen=True)
class Item:
    name: str
    where: Place | None = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Quantity(Item):
    """A number that only experiments, events, or a rate or algebraic rule change.

    `value` is linear. A formula is an initial assignment, which θ and experiments override.
    """

    value: float | Expr
    role: Literal["parameter", "input", "constant", "compartment"] = "parameter"
    unit: str = ""


@dataclass(frozen=True)
class Species(Item):
    """`value` is what the name means at the start: a concentration, or an amount if `is_amount`.

    Reactions do not change a `boundary` species, nor one that a definition or rule sets.
    `compartment` names a quantity or a definition. When it changes, the amount is kept.
    """

    value: float | Expr
    compartment: str | None = None
    is_amount: bool = False
    boundary: bool = False
    conversion_factor: Expr | None = None
    unit: str = ""


@dataclass(frozen=True)
class Definition(Item):
    """`name` equals `formula` at all times. It replaces a species or quantity of that name."""

    formula: Expr
    unit: str = ""


@dataclass(frozen=True)
class RateRule(Item):
    """The species or quantity `name` changes at the rate `formula`."""

    formula: Expr


@dataclass(frozen=True)
class AlgebraicRule(Item):
    """`formula` is zero at all times, which determines the species or quantity `name`."""

    formula: Expr


@dataclass(frozen=True)
class Reaction(Item):
    """Each side lists (name, coefficient). A name that is no species is clamped.

    `law` is the net rate: an amount per time if `extensive` (SBML), else the rate of change of the
    species as their names mean them (tables). `propensity` marks a law that counts events as it is
    written, where a macroscopic one has to be converted first.
    """

    reactants: tuple[tuple[str, Expr], ...]
    products: tuple[tuple[str, Expr], ...]
    law: Expr
    extensive: bool = False
    propensity: bool = False


@dataclass(frozen=True)
class Output(Item):
    """What can be measured: T(measurement) = T(formula) + noise, with T the `transformation`.

    `noise` is the scale of the `distribution` for measurements without an error of their own.
    `placeholders` are names in its formulas that each measurement fills in. For counts, `formula`
    is the mean. With `increment`, its increase since the previous time is what is measured.
    `scale_per` and `offset_per` name groupings of the measurements, such as "gel".
    """

    formula: Expr
    noise: Expr | None = None
    distribution: str = "normal"  # a key of uqsa.core.noise.FAMILIES
    transformation: Literal["linear", "ln", "log10"] = "linear"
    placeholders: tuple[str, ...] = ()
    unit: str = ""
    shape: Expr | None = None
    detection_limit: float | None = None
    increment: bool = False
    scale_per: str = ""
    offset_per: str = ""


@dataclass(frozen=True)
class Transformation(Item):
    """Simultaneous assignments to species and quantities, which may use `DOSE`."""

    assignments: tuple[tuple[str, Expr], ...]


@dataclass(frozen=True)
class TriggeredEvent(Item):
    """Simultaneous assignments when `trigger` turns true, with the meaning that SBML gives them."""

    trigger: Expr
    assignments: tuple[tuple[str, Expr], ...]
    delay: Expr | None = None
    priority: Expr | None = None
    initially_true: bool = True
    persistent: bool = True
    values_from_trigger_time: bool = True


@dataclass(frozen=True)
class Origin:
    """What the files say besides the equations.

    `sbml` is the whole document that the model was read from. `annotations` has the free text of
    tables by name and heading, and `output_annotations` that of outputs. `factors` bring quantities
    to the model's units; formulas have them already. Those of the `converted_outputs` also have
    the factor that gives the output's own unit. `whole_moles` names the reactions of an SBML model
    that would count molecules if it did not declare moles.
    """

    sbml: bytes = b""
    annotations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    output_annotations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    factors: Mapping[str, float] = field(default_factory=dict)
    converted_outputs: Sequence[str] = ()
    whole_moles: Sequence[str] = ()


@dataclass(frozen=True)
class Description:
    """A model with its calibration problem.

    `parameters` is θ; each names a quantity, or a species for its initial value. `molarity` is the
    mol/l in one unit of concentration and `litres` the reaction volume, where the files tell;
    so is `seconds` the unit of time.
    `remarks` are what the user should know about how the files were read. `sources` are the
    resolved paths of all those files, and `presentation` is what they ask of figures.
    """

    name: str
    species: tuple[Species, ...] = ()
    quantities: tuple[Quantity, ...] = ()
    definitions: tuple[Definition, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    rate_rules: tuple[RateRule, ...] = ()
    algebraic_rules: tuple[AlgebraicRule, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    events: tuple[TriggeredEvent, ...] = ()
    outputs: tuple[Output, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    experiments: tuple[Experiment, ...] = ()
    molarity: float | None = None
    litres: float | None = None
    seconds: float | None = field(default=None, compare=False, repr=False)
    remarks: tuple[str, ...] = ()
    sources: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    origin: Origin = field(default_factory=Origin, compare=False, repr=False)
    presentation: Presentation = field(default_factory=Presentation, compare=False, repr=False)

    @property
    def changes(self) -> tuple[Transformation | TriggeredEvent, ...]:
        return (*self.transformations, *self.events)

    @property
    def formulas(self) -> dict[str, Expr]:
        """What the names of definitions and reactions stand for."""
        defined = {definition.name: definition.formula for definition in self.definitions}
        return defined | {reaction.name: reaction.law for reaction in self.reactions}

    @property
    def values(self) -> dict[str, float | Expr]:
        """The declared values of species and quantities."""
        declared: tuple[Species | Quantity, ...] = (*self.species, *self.quantities)
        return {item.name: item.value for item in declared}
