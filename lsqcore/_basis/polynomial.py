"""Polynomials.

Rounding xᵏ to float64 would change the problem by κu, and κ is enormous for powers. So the fit is
in Chebyshev polynomials of a mapped variable, with a low word. Predictions are made there too, and
only the reported coefficients are converted.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from .._core import native
from .._core.rows import Panel
from .._core.table import Table
from .._core.types import Array, Data, Pairs
from .basis import Basis, Built, Context, Term, as_domain, as_width, words


class Polynomial(Basis):
    """The powers x, x², ..., up to `degree`.

    Parameters
    ----------
    degree : int
    domain : (low, high), optional
        The range of x, which is used only to keep the fit well conditioned. By default it is that
        of the data. A `Gram` needs it.

    Examples
    --------
    >>> lsq.regress([0, 1, 2, 3], [2, 4, 8, 14], basis=lsq.Polynomial(2)).params
    array([2., 1., 1.])
    """

    parameters = ("degree", "domain")

    def __init__(self, degree: int, domain: Data = None) -> None:
        self.degree, self.domain = as_width("degree", degree), as_domain(domain)

    def term(self, context: Context, j: int) -> Term:
        low, high = self.domain or context.span(self, j)
        half = high / 2 - low / 2
        mapping = low / 2 + high / 2, 1 / half if half > 1e-307 else 1.0
        return Powers(j, context.table.names[j], self.degree, mapping, context.intercept)


class Powers(Term):
    """Plain powers if `mapping` is None; else as the kernel `polynomials` describes."""

    def __init__(
        self, j: int, name: str, degree: int, mapping: tuple[float, float] | None, intercept: bool
    ) -> None:
        self.inputs, self.name, self.degree, self.mapping = [j], name, degree, mapping
        self.intercept = intercept and mapping is not None
        self.names = [name if k == 1 else f"{name}^{k}" for k in range(1, degree + 1)]
        self.keys = [("power", j, mapping, self.intercept, k) for k in range(degree)]

    def plain(self) -> Powers:
        return Powers(self.inputs[0], self.name, self.degree, None, False)

    def panels(self, table: Table) -> list[Panel]:
        x = table.numbers(self.inputs[0])
        return [Built((table.m, self.degree, 2), self._values, [x])] if self.degree else []

    def _values(self, x: Array) -> Pairs:
        return native.kernels.polynomials(words(x), self.degree, self.mapping, self.intercept)

    def to_powers(self) -> Pairs:
        """Column k holds the coefficients of 1, x, x², ... in the term's column k."""
        assert self.mapping is not None
        centre, factor = map(Fraction, self.mapping)
        T = _zeros(self.degree + 1)
        T[0, 0] = 1
        for k in range(self.degree):
            times_t = factor * (np.roll(T[k, : k + 2], 1) - centre * T[k, : k + 2])
            T[k + 1, : k + 2] = 2 * times_t - T[k - 1, : k + 2] if k else times_t
        return _rounded((T[1:] if self.intercept else np.roll(T[:-1], 1, axis=1)).T)

    def from_powers(self) -> Pairs:
        """Column k holds xᵏ⁺¹ in terms of a constant and the term's columns, given an intercept."""
        assert self.mapping is not None
        centre, factor = map(Fraction, self.mapping)
        X = _zeros(self.degree + 1)
        X[0, 0] = 1
        for k in range(self.degree):  # t·T₀ = T₁, and t·Tⱼ = (Tⱼ₊₁ + Tⱼ₋₁)/2
            X[k + 1] = centre * X[k]
            for j in range(k + 1):
                X[k + 1, j + 1] += X[k, j] / (2 * factor)
                X[k + 1, abs(j - 1)] += X[k, j] / (2 * factor)
        return _rounded(X[1:].T)


def _zeros(size: int) -> Any:
    return np.full((size, size), Fraction(0))


def _rounded(exact: Array) -> Pairs:
    try:
        values = [(high := float(v), float(v - Fraction(high)) if v else 0) for v in exact.flat]
    except OverflowError:
        raise ValueError("the coefficients of the powers overflow float64; rescale x") from None
    return np.reshape(values, (*exact.shape, 2))
