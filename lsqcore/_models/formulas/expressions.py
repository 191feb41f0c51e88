"""The Python expressions in a formula: what they refer to, and their integers."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

# formulaic's transforms that give a row's value from that row and from what they remember.
ROW_WISE = {
    *("C", "I", "Q", "bs", "cc", "center", "cr", "cs", "hashed", "poly", "scale", "standardize"),
    *("exp", "exp2", "exp10", "log", "log2", "log10"),
    *("Diff", "Helmert", "Poly", "Sum", "Treatment"),
}
MULTIPLYING_METHODS = ("cumprod", "dot", "mul", "multiply", "pow", "prod")
SHIFTING_METHODS = {"diff", "pct_change", "shift"}
# Reading a formula takes longer than fitting a small frame, so this many recent ones are kept.
KEPT_EXPRESSIONS = 256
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
    shifts : whether it has a method that takes values from other rows, and no groupby
    looks_elsewhere : whether it has a lag or a groupby, and so may not depend on a row's own values
    """

    values: frozenset[str]
    functions: frozenset[str]
    plain: bool
    shifts: bool = False
    looks_elsewhere: bool = False

    @staticmethod
    @lru_cache(maxsize=KEPT_EXPRESSIONS)
    def of_name(name: str) -> Expression:
        return Expression(frozenset([name]), frozenset(), True)

    @staticmethod
    @lru_cache(maxsize=KEPT_EXPRESSIONS)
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
        methods = {call.func.attr for call in calls if isinstance(call.func, ast.Attribute)}
        shifts = bool(methods & SHIFTING_METHODS) and "groupby" not in methods
        elsewhere = "lag" in functions or not methods.isdisjoint(["groupby", "shift"])
        return Expression(frozenset(values), frozenset(functions), plain, shifts, elsewhere)


@lru_cache(maxsize=KEPT_EXPRESSIONS)
def without_overflow(code: str, as_labels: bool) -> str:
    """The expression with its integers widened to 64 bits, and made floats where they multiply.

    Elsewhere they stay integers, so they can still be indices, bits or text. So do all those of an
    expression whose values are read as labels.
    """
    quoted = BACKTICKS.findall(code)
    tree = ast.parse(BACKTICKS.sub(PLACEHOLDER, code).strip(), mode="eval")
    guarded = ast.unparse(_Guard("_widened" if as_labels else "_as_real").visit(tree))
    return re.sub(PLACEHOLDER, lambda _: f"`{quoted.pop(0)}`", guarded)


class _Guard(ast.NodeTransformer):
    """Puts calls of `_widened`, and of a function for `factors`, around parts of an expression."""

    def __init__(self, factors: str) -> None:
        self.factors = factors

    def visit(self, node: ast.AST) -> Any:
        # formulaic's variables, and so those two functions, cannot be seen from an inner scope.
        inner = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
        return node if isinstance(node, inner) else super().visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        return _wrapped("_widened", node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        multiplies = isinstance(node.op, ast.Mult | ast.Pow | ast.MatMult)
        guard = self.factors if multiplies else "_widened"
        node.left, node.right = _wrapped(guard, node.left), _wrapped(guard, node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = list(map(self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        function = node.func
        if isinstance(function, ast.Attribute) and not _is_numpy(function.value):
            function.value = self.visit(function.value)
            if function.attr in MULTIPLYING_METHODS:
                function.value = _wrapped(self.factors, function.value)
        else:  # Any function may multiply its arguments.
            node.args = [_wrapped(self.factors, argument) for argument in node.args]
        return node


def _is_numpy(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("np", "numpy")


def _wrapped(function: str, node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant | ast.Starred):
        return node
    return ast.Call(ast.Name(function), [node], [])


def _may_mix_rows(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return isinstance(node, ast.Subscript | ast.MatMult)
    owner = ast.unparse(node.value)
    ufunc = getattr(np, node.attr, None) if owner == "np" else None
    return owner != "contr" and not (isinstance(ufunc, np.ufunc) and ufunc.signature is None)
