"""Formulas as libSBML's syntax trees."""

from collections.abc import Mapping
from dataclasses import dataclass

import libsbml
from sympy import Expr

from uqsa_compiler.formats.infix import TRUTHS, is_literal, split
from uqsa_compiler.formats.sbml.document import SBase
from uqsa_compiler.formats.sbml.mathml import OPERATOR_NAMES
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.operators import TIME

NODE_TYPES = {name: kind for kind, name in OPERATOR_NAMES.items()}
NODE_TYPES |= {"rateOf": libsbml.AST_FUNCTION_RATE_OF}


@dataclass(frozen=True)
class Mathml:
    """`ids` are those written, by name. Reactions' laws are written times their `sizes`."""

    ids: Mapping[str, str]
    sizes: Mapping[str, Expr]

    def node(self, formula: Expr, truth: bool = False) -> SBase:
        """Truths and numbers are kept apart, as tools written before version 2 need that."""
        if formula.is_Symbol or is_literal(formula):
            operator, node = "", self._leaf(formula)
        else:
            operator, operands = split(formula)
            nodes = [
                self.node(
                    x,
                    operator in ("not", "and", "or", "xor")
                    or (operator, i % 2) == ("piecewise", 1),
                )
                for i, x in enumerate(operands)
            ]
            if operator == "log10":
                operator, nodes = "log", [self._leaf(number(10)), *nodes]
            node = _tree(operator, nodes)
        zero, one = self._leaf(number(0)), self._leaf(number(1))
        if truth == (operator in TRUTHS):
            return node
        return _tree("neq", [node, zero]) if truth else _tree("piecewise", [one, node, zero])

    def _leaf(self, formula: Expr) -> SBase:
        if not formula.is_Symbol:
            node = libsbml.ASTNode(libsbml.AST_REAL)
            small = formula.is_Integer and abs(formula) < 2**31
            node.setValue(int(formula) if small else float(formula))
            return node
        node = libsbml.ASTNode(libsbml.AST_NAME_TIME if formula == TIME else libsbml.AST_NAME)
        node.setName("time" if formula == TIME else self.ids[formula.name])
        size = self.sizes.get(formula.name)
        return node if size is None else _tree("divide", [node, self._leaf(size)])


def _tree(operator: str, children: list[SBase]) -> SBase:
    node = libsbml.ASTNode(NODE_TYPES[operator])
    if operator == "rateOf":
        node.setName(operator)
    for child in children:
        node.addChild(child)
    return node
