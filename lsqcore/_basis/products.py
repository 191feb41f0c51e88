"""Products of bases, and the binding of a whole basis, which decides the columns that they keep.

Columns that sum to one (splines, indicators) span the same with a constant in place of the first.
With that substitution each column of a product is a *monomial* in the other columns of its factors.
The change of variables is triangular, so leaving out the columns whose monomials the model already
has keeps the span and removes the dependence.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from .._core import limits, pairs
from .._core.types import Array, Floats, Indices, Pairs
from .._data.table import Table
from .._rows.banded import Banded
from .._rows.panels import Panel
from .basis import Basis, Built, Context, Product, Sum, Term
from .integrals import mass_root
from .polynomial import Powers
from .sparse import BandTerm, BSplines

Monomial: TypeAlias = tuple[int, ...]  # the sorted numbers of the columns that are multiplied


def bind(basis: Basis, context: Context) -> list[Term]:
    """The terms of a basis, in the order written. Shorter products choose their columns first."""
    if not isinstance(basis, (Sum, Product)):
        return basis.bind(context)
    parts = list(basis)
    terms = [[] if isinstance(part, Product) else part.bind(context) for part in parts]
    products = [(i, part) for i, part in enumerate(parts) if isinstance(part, Product)]
    if products:
        span = Span(context.drop_first)
        for term in itertools.chain(*terms):
            span.extend([term])
        for i, product in sorted(products, key=lambda item: len(item[1].factors)):
            for factors in _combinations(product, context):
                if len(kept := span.extend(factors)):
                    is_banded = all(isinstance(factor, BandTerm) for factor in factors)
                    terms[i].append((BandProduct if is_banded else ProductTerm)(factors, kept))
    return list(itertools.chain(*terms))


def _combinations(product: Product, context: Context) -> list[tuple[Term, ...]]:
    """Each choice of a term from every factor, but for those with two bands on one input."""
    whole = context._replace(drop_first=False)
    choices = [
        [term.plain() if isinstance(term, Powers) else term for term in factor.bind(whole)]
        for factor in product.factors
    ]
    count = math.prod(sum(len(term.names) for term in terms) for terms in choices)
    if count > limits.MOST_BUILT_COLUMNS:
        raise ValueError(f"the problem is too large: a product of bases has {count} columns")
    combinations = list(filter(_has_distinct_bands, itertools.product(*choices)))
    if count and not combinations:
        raise ValueError(
            f"{product!r} multiplies splines or categories of the same input; "
            "give each factor its own with .on(...)"
        )
    return combinations


def _has_distinct_bands(factors: Sequence[Term]) -> bool:
    inputs = [factor.inputs[0] for factor in factors if isinstance(factor, BandTerm)]
    return len(set(inputs)) == len(inputs)


class Span:
    """The monomials that a model has so far."""

    def __init__(self, has_constant: bool) -> None:
        self.monomials: set[Monomial] = {()} if has_constant else set()
        self.numbers: dict[Any, int] = {}  # for the keys of columns

    def extend(self, factors: Sequence[Term]) -> Indices:
        """Add the columns of a product, and return the positions of those that are new."""
        kept = []
        for position, parts in enumerate(itertools.product(*map(self._of_term, factors))):
            monomial = tuple(sorted(itertools.chain(*parts)))
            if monomial not in self.monomials:
                self.monomials.add(monomial)
                kept.append(position)
        return np.array(kept, np.intp)

    def _of_term(self, term: Term) -> list[Monomial]:
        if isinstance(term, Powers):  # The key of an input's own column is its position.
            return [self._of_key(term.inputs[0]) * k for k in range(1, term.degree + 1)]
        monomials = list(map(self._of_key, term.keys))
        if isinstance(term, BandTerm) and monomials and not term.skip:
            monomials[0] = ()
        return monomials

    def _of_key(self, key: Any) -> Monomial:
        return (self.numbers.setdefault(key, len(self.numbers)),)


class ProductTerm(Term):
    """The `kept` products of one column from each factor, of which the last varies fastest."""

    def __init__(self, factors: Sequence[Any], kept: Indices) -> None:
        self.factors, self.kept = factors, kept
        self.inputs = sorted({j for factor in factors for j in factor.inputs})
        self.shape = tuple(len(factor.names) for factor in factors)
        self.names = list(map(":".join, self._choose([factor.names for factor in factors])))
        self.keys = [("product", *keys) for keys in self._choose([f.keys for f in factors])]

    def _choose(self, lists: list[list[Any]]) -> list[tuple[Any, ...]]:
        every = list(itertools.product(*lists))
        return [every[position] for position in self.kept]

    @property
    def measured(self) -> list[int]:
        return [j for factor in self.factors for j in factor.measured]

    def panels(self, table: Table) -> list[Panel]:
        chosen = np.unravel_index(self.kept, self.shape)
        factors = [_as_pair_panel(factor, table) for factor in self.factors]
        return [Built((table.m, len(self.kept), 2), partial(_multiply, chosen), factors)]

    def explain(self, table: Table, weights: Array | None) -> None:
        for factor in self.factors:
            factor.explain(table, weights)

    def curvature(self) -> list[Floats]:
        """The curvature along each smooth factor, integrated over the other splines' domains.

        Over the columns of any other factor, such as the levels of a category, it is summed.
        """
        masses = [
            mass_root(f.knots, f.length - 1) if isinstance(f, BSplines) else np.eye(len(f.names))
            for f in self.factors
        ]
        return [
            reduce(np.kron, [*masses[:i], L, *masses[i + 1 :]])[:, self.kept]
            for i, factor in enumerate(self.factors)
            for L in factor.curvature()
        ]


def _as_pair_panel(term: Term, table: Table) -> Built:
    is_band = isinstance(term, BandTerm)
    panels = [Banded(table.m, [(term, term.column(table))])] if is_band else term.panels(table)  # type: ignore[list-item, attr-defined]
    return Built((table.m, len(term.names), 2), _as_pairs, panels)


def _as_pairs(*panels: Any) -> Pairs:
    """Rows of panels side by side. One NaN spoils its row, as its column may not be kept."""
    dense = [panel if isinstance(panel, np.ndarray) else panel.toarray() for panel in panels]
    values = np.hstack([p if p.ndim == 3 else pairs.of(np.column_stack([p])) for p in dense])
    values[np.isnan(values[..., 0]).any(axis=1)] = np.nan
    return values


def _multiply(chosen: Sequence[Indices], *factors: Pairs) -> Pairs:
    columns = (factor.take(own, axis=1) for factor, own in zip(factors, chosen, strict=True))
    return reduce(pairs.multiply, columns)


class BandProduct(ProductTerm, BandTerm):
    """A product of bands. Its key and its entries combine those of the factors.

    The entries are float64, as are those of a spline. A product with an indicator is exact.
    """

    def __init__(self, factors: Sequence[Any], kept: Indices) -> None:
        super().__init__(factors, kept)
        self.width, self.length = len(kept), math.prod(factor.length for factor in factors)
        self.counts = tuple(factor.count for factor in factors)
        self.count = math.prod(self.counts)
        self.partitions = frozenset().union(*(factor.partitions for factor in factors))
        self.places = np.full(math.prod(self.shape), -1)
        self.places[kept] = np.arange(len(kept))

    def column(self, table: Table) -> Any:
        columns = [factor.column(table) for factor in self.factors]
        return Built((table.m, len(columns)), _together, columns)

    def locate(self, values: Any) -> tuple[Indices, Floats]:
        located = [factor.locate(own) for factor, own in zip(self.factors, values, strict=True)]
        keys, x = zip(*located, strict=True)
        return np.ravel_multi_index(keys, self.counts), np.column_stack(x)

    def evaluate(self, keys: Indices, x: Floats) -> Floats:
        own = zip(self.factors, np.unravel_index(keys, self.counts), x.T, strict=True)
        values, *others = (factor.evaluate(key, column).T for factor, key, column in own)
        for other in others:
            with np.errstate(all="ignore"):  # The kernels report what is not finite.
                values = (values[:, None] * other).reshape(len(values) * len(other), len(keys))
        return values.T

    def columns(self, keys: Indices) -> Indices:
        corners = np.ravel_multi_index(np.unravel_index(keys, self.counts), self.shape)
        block = np.indices([factor.length for factor in self.factors]).reshape(len(self.shape), -1)
        return self.places[np.add.outer(np.ravel_multi_index(tuple(block), self.shape), corners)]


def _together(*columns: Array) -> Any:
    return columns
