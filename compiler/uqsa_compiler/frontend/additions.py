"""Outputs and variables that are added to a model as text, after it has been read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from sympy import Expr, Symbol

from uqsa.core.errors import Place, UqsaError
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.description import Definition, Description, Output
from uqsa_compiler.frontend.formulas import TABLES, Function, formula_names, parse_formula


def with_outputs(
    model: Description, formulas: Mapping[str, str], usable: Collection[str]
) -> Description:
    is_text = isinstance(formulas, Mapping) and all(
        isinstance(text, str) and text.strip() for pair in formulas.items() for text in pair
    )
    if not is_text:
        raise UqsaError("give names and their formulas as text, as in {'share': 'B/(A + B)'}")
    outputs = {output.name: output for output in model.outputs}
    for name, text in formulas.items():
        old, where = outputs.get(name, Output(name, Symbol(name))), Place(f"the output {name!r}")
        if name in model.origin.converted_outputs:
            raise UqsaError(
                f"it is converted to {old.unit}, like its data and noise, and a new formula would "
                "not be; change it in the table Output, or add one of another name",
                where,
            )
        formula = _parsed(text, model, usable, where, old.placeholders)
        outputs[name] = replace(old, formula=formula, unit="", where=where)
    return replace(model, outputs=tuple(outputs.values()))


def with_variables(
    model: Description, formulas: Sequence[str], usable: Collection[str]
) -> Description:
    """Each is named by its own text."""
    places = {text: Place(f"the variable {text[:60]!r}") for text in formulas}
    added = (
        Definition(text, _parsed(text, model, usable, where), where=where)
        for text, where in places.items()
    )
    return replace(model, definitions=(*model.definitions, *added))


def _parsed(
    text: str, model: Description, usable: Collection[str], where: Place, own: Collection[str] = ()
) -> Expr:
    """Names mean what they do in the table Output, and an output means its formula."""
    names = {name: Symbol(name) for name in (*model.values, *model.formulas, *own)}
    names |= {name: number(factor) * Symbol(name) for name, factor in model.origin.factors.items()}
    outputs = {output.name: output.formula for output in model.outputs if output.name not in names}
    for name in (name for name in formula_names(text) if name in outputs):
        if name not in usable:
            problem = f"the output {name!r} is more than its formula, so no formula can use it"
            raise UqsaError(problem, where)
        if name in model.origin.converted_outputs:
            problem = f"the output {name!r} has a unit of its own, and formulas have the model's"
            raise UqsaError(f"{problem}; write out what it stands for", where)
    species = {Symbol(item.name): item for item in model.species}

    def measured_as(amount: bool) -> Callable[[Expr], Expr]:
        def convert(name: Expr) -> Expr:
            if name not in species:
                raise UqsaError("amount() and concentration() take a species", where)
            home = species[name].compartment
            return name * Symbol(home) ** (amount - species[name].is_amount) if home else name

        return convert

    functions = {
        "amount": Function([1], measured_as(amount=True)),
        "concentration": Function([1], measured_as(amount=False)),
    }
    dialect = replace(TABLES, functions={**TABLES.functions, **functions})
    return parse_formula(text, outputs | names, where, dialect)
