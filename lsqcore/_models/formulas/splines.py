"""The curvature of the `bs` terms of a formula, whose columns formulaic has built."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._basis.basis import Context, Term
from ..._basis.dense import Columns, Linear
from ..._basis.integrals import curvature_root
from ..._core.types import Floats
from .sides import Side


class FormulaSpline(NamedTuple):
    code: str
    knots: Floats  # with degree + 1 copies of each end


class SmoothColumns(Linear):
    """The columns of a model matrix, which know the splines among them."""

    def __init__(self, side: Side) -> None:
        self.splines = list(_splines(side))

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        return [SplineColumns(context, inputs, self.splines)]


class SplineColumns(Columns):
    def __init__(self, context: Context, inputs: list[int], splines: list[FormulaSpline]) -> None:
        super().__init__(context.table, inputs)
        self.splines = splines

    def curvature(self) -> list[Floats]:
        roots = []
        for code, knots in self.splines:
            # The columns are numbered as the B-splines are, of which the first may be left out.
            own = [j for j, name in enumerate(self.names) if name.startswith(f"{code}[")]
            numbers = [int(self.names[j][len(code) + 1 : -1]) for j in own]
            degree = len(knots) - max(numbers) - 2
            if degree >= 2:
                root = curvature_root(knots, degree)
                roots.append(np.zeros((len(root), len(self.names))))
                roots[-1][:, own] = root[:, numbers]
        return roots


def _splines(side: Side) -> Iterator[FormulaSpline]:
    """The terms that are a call of `bs`. Other curves would go unpenalized, and are refused."""
    factors = {factor.code: factor for factor in side.factors}
    for term in side.terms:
        for code in (factor.expr for factor in term.factors if factor.expr in factors):
            states = [state for state in factors[code].state.values() if "knots" in state]
            if states and not (len(term.factors) == len(states) == 1 and _is_call_of_bs(code)):
                raise ValueError(
                    f"penalty='curvature' is not supported for the term {term}; write a spline as "
                    "bs(x, df=...) by itself, or give regress a basis"
                )
            yield from (FormulaSpline(code, np.array(state["knots"], float)) for state in states)


def _is_call_of_bs(code: str) -> bool:
    call = ast.parse(code.replace("`", "'"), mode="eval").body
    return isinstance(call, ast.Call) and getattr(call.func, "id", None) == "bs"
