"""The Python expressions in a formula: what they refer to, and their integers."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

import numpy as np

# formulaic's transforms that give a row's value from that row and from what they remember.
ROW_WISE = {
    *("C", "I", "Q", "bs", "cc", "center", "cr", "cs", "hashed", "poly", "scale", "standardize"),
    *("exp", "exp2", "exp10", "log", "log2", "log10"),
    *("Diff", "Helmert", "Poly", "Sum", "Treatment"),
}
MULTIPLYING_METHODS = ("cumprod", "dot", "mul", "multiply", "pow", "prod")
PLACEHOLDER = "_in_backticks_"
BACKTICKS = re.compile(r"`([^`]*)`")


@dataclass(frozen=True)
class Expression:
    """The names in one factor of a formula.

    Attributes
    ----------
    values : the names that stand for values, such as columns
    functions : the names that are called
    plain : whether it is made only of arithmetic and of functions known to work row by row
    """

    values: frozenset[str]
    functions: frozenset[str]
    plain: bool

    @staticmethod
    def of(code: str) -> Expression:
        nodes = list(ast.walk(ast.parse(BACKTICKS.sub("None", code).strip(), mode="eval")))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        called = [call.func for call in calls if isinstance(call.func, ast.Name)]
        functions = {name.id for name in called}
        values = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        values.update(BACKTICKS.findall(code))
        for call in calls:
            if ast.unparse(call.func) == "Q" and call.args:
                values.update(str(c.value) for c in call.args[:1] if isinstance(c, ast.Constant))
        plain = functions <= ROW_WISE and not any(map(_may_mix_rows, nodes))
        return Expression(frozenset(values), frozenset(functions), plain)


def without_overflow(code: str) -> str:
    """The expression with `_as_real` around all that is multiplied or passed to a function.

    Elsewhere integers stay integers, so they can still be indices, bits or text.
    """
    quoted = BACKTICKS.findall(code)
    tree = ast.parse(BACKTICKS.sub(PLACEHOLDER, code).strip(), mode="eval")
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow | ast.MatMult):
            node.left, node.right = _real(node.left), _real(node.right)
        elif isinstance(node, ast.Call) and not isinstance(node.func, ast.Attribute):
            node.args = list(map(_real, node.args))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr in MULTIPLYING_METHODS:
                node.func.value = _real(node.func.value)
            elif ast.unparse(node.func.value) in ("np", "numpy"):
                node.args = list(map(_real, node.args))
    return re.sub(PLACEHOLDER, lambda _: f"`{quoted.pop(0)}`", ast.unparse(tree))


def _real(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant | ast.Starred):
        return node
    return ast.Call(ast.Name("_as_real"), [node], [])


def _may_mix_rows(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return isinstance(node, ast.Subscript | ast.MatMult)
    owner = ast.unparse(node.value)
    ufunc = getattr(np, node.attr, None) if owner == "np" else None
    return owner != "contr" and not (isinstance(ufunc, np.ufunc) and ufunc.signature is None)
