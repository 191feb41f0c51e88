"""From the columns of a formula's factors to those of its terms.

The columns of a category sum to one. So a term such as ``a:b`` spans the intercept, `a` and `b` as
well, and has to leave out whichever of those the earlier terms have. The names and the order of the
columns are formulaic's.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from ..._core.extras import require
from ..._core.types import Array, Indices
from .expressions import KEPT_EXPRESSIONS
from .transforms import Category

Columns: TypeAlias = dict[str, Array]
# The factors of a product, each with whether it is reduced: coded so as not to span a constant.
Product: TypeAlias = dict[str, bool]


@lru_cache(maxsize=KEPT_EXPRESSIONS)
def full_rank_products(
    terms: tuple[tuple[str, ...], ...], spanning: frozenset[str]
) -> list[list[Product]]:
    """For the factors of each term, the products that span what the term adds to those before it.

    A factor that is `spanning` is a constant beside its reduced columns. Multiplied out, a term is
    then a sum of independent pieces. Those that are new are joined again as far as they can be.
    """
    seen: set[frozenset[str]] = set()
    found = []
    for codes in terms:
        choices = [[[code], []] if code in spanning else [[code]] for code in codes]
        pieces = [[code for kept in choice for code in kept] for choice in product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in seen]
        seen.update(map(frozenset, new))
        products: list[Product] = []
        for piece in sorted(new, key=len):
            _join(products, {code: code in spanning for code in piece})
        found.append(products)
    return found


def _join(products: list[Product], new: Product) -> None:
    """Add a product to a list, or merge it with one that lacks only a factor that is reduced."""
    for other in products:
        extra = new.items() - other.items()
        if len(new) == len(other) + 1 and len(extra) == 1:
            code, is_reduced = extra.pop()
            if is_reduced:
                products.remove(other)
                return _join(products, new | {code: False})
    return products.append(new)


def multiply(factors: list[Columns], scale: float) -> Columns:
    """Every product of one column of each factor. The first factor's columns change fastest."""
    if len(factors) == 1 and scale == 1:
        return factors[0]
    choices = [backwards[::-1] for backwards in product(*(own.items() for own in factors[::-1]))]
    if not choices:
        return {}
    kinds = {c.dtype if c.dtype.kind == "f" else float for own in factors for c in own.values()}
    matrix = np.empty((len(choices), len(choices[0][0][1])), np.result_type(*kinds))
    with np.errstate(all="ignore"):
        for out, ((_, first), *others) in zip(matrix, choices, strict=True):
            out[:] = first
            for _, column in others:
                np.multiply(out, column, out=out, dtype=out.dtype)
        if scale != 1:
            matrix *= scale
    return dict(
        zip((":".join(name for name, _ in choice) for choice in choices), matrix, strict=True)
    )


def scale_of(term: Any) -> float:
    """The product of the numbers among a term's factors."""
    return math.prod(float(factor.expr) for factor in term.factors if is_literal(factor))


def is_literal(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal")


def category_columns(
    code: str, category: Category, levels: Array, positions: Indices, is_reduced: bool
) -> Columns:
    """The columns of a category, for rows with these positions among its levels."""
    if category.contrasts is None:
        first, mark = (1, "T.") if is_reduced else (0, "")
        is_plain = levels.dtype.kind == "i" or all(type(level) is str for level in levels)
        written = (levels if is_plain else _as_index(levels)).tolist()
        narrow = np.min_scalar_type(-1 - len(levels))
        indicators = np.equal.outer(
            np.arange(first, len(levels), dtype=narrow), positions.astype(narrow)
        )
        return {
            f"{code}[{mark}{label}]": c
            for label, c in zip(written[first:], indicators, strict=True)
        }
    pandas, labels = require("pandas", "formula"), _as_index(levels)
    each_once = pandas.Series(pandas.Categorical(labels, labels))
    coded = require("formulaic.transforms", "formula").C(each_once, category.contrasts)
    of_levels = FactorCoding(code, is_reduced).columns(coded, len(levels))
    return {name: column[positions] for name, column in of_levels.items()}


def _as_index(levels: Array) -> Any:
    """The levels as formulaic sees them, which decides how they are written."""
    return require("pandas", "formula").Index(list(levels), tupleize_cols=False)


class FactorCoding:
    """The columns that formulaic makes of one factor, which it reduces beside an intercept."""

    def __init__(self, code: str, is_reduced: bool) -> None:
        formulaic = require("formulaic", "formula")
        types = require("formulaic.parser.types", "formula")
        factors = [types.Factor("1", eval_method="literal")] * is_reduced
        factors.append(types.Factor(code, eval_method="lookup"))
        terms = formulaic.SimpleFormula([types.Term([factor]) for factor in factors])
        self.code, self.is_reduced = code, is_reduced
        # After its first use, this holds what formulaic has learned of the factor.
        self.spec = formulaic.ModelSpec(terms, na_action="ignore", output="numpy")

    def columns(self, values: Any, m: int) -> Columns:
        rows = require("pandas", "formula").DataFrame(index=range(m))
        values = values.reset_index(drop=True) if _is_frame(values) else values
        with np.errstate(all="ignore"):
            matrix = self.spec.get_model_matrix(rows, {self.code: values})
        self.spec = matrix.model_spec
        columns = zip(self.spec.column_names, np.ascontiguousarray(matrix.T), strict=True)
        return dict(list(columns)[self.is_reduced :])


def _is_frame(values: Any) -> bool:
    return hasattr(values, "reset_index") and values.ndim == 2
