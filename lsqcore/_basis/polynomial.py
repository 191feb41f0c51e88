"""Polynomials.

Rounding xᵏ to float64 would change the problem by κu, and κ is enormous for powers. So the fit is
in Chebyshev polynomials of a mapped variable, with a low word. Predictions are made there too, and
only the reported coefficients are converted.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.record import cached_property
from .._core.types import Array, Data, Pairs
from .._data.table import Table
from .._rows.panels import Panel, ones, width
from .._rows.rows import NotFinite, Rows, cut, total
from .._rows.summary import Summary
from .basis import Basis, Built, Context, Term, as_domain, as_width, clocks_of, words

OVERFLOW = "the coefficients of the powers overflow float64; rescale x"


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
        self.clocks = clocks_of(domain)

    def term(self, context: Context, j: int) -> Term:
        low, high = self.domain or context.span(self, j)
        half = high / 2 - low / 2
        mapping = low / 2 + high / 2, 1 / half if half > 1e-307 else 1.0
        name = context.table.names[j]
        return Powers(j, name, self.degree, (low, high), mapping, context.intercept)


@lru_cache(maxsize=32)
def _names(name: str, degree: int) -> list[str]:
    return [name if k == 1 else f"{name}^{k}" for k in range(1, degree + 1)]


class Powers(Term):
    """Plain powers if `mapping` is None; else as the kernel `polynomials` describes."""

    def __init__(
        self,
        j: int,
        name: str,
        degree: int,
        domain: tuple[float, float],
        mapping: tuple[float, float] | None,
        intercept: bool,
    ) -> None:
        self.inputs, self.name, self.degree, self.mapping = [j], name, degree, mapping
        self.domain, self.intercept = domain, intercept and mapping is not None
        self.names = _names(name, degree)

    @cached_property
    def keys(self) -> list[Any]:
        kind = "power", self.inputs[0], self.mapping, self.intercept
        return [(*kind, k) for k in range(self.degree)]

    def plain(self) -> Powers:
        return Powers(self.inputs[0], self.name, self.degree, self.domain, None, False)

    def panels(self, table: Table) -> list[Panel]:
        x = table.panel(self.inputs[0])
        if not self.degree:
            return []
        # A few rows are built at once, and the kernels then need not call back for them.
        is_small = table.m * self.degree < limits.BUILT_ENTRIES
        if is_small and type(x) is np.ndarray and x.dtype.char == "d":
            return [self._values(x)]
        values = Built((table.m, self.degree, 2), self._values, [x])
        return [values[:] if is_small else values]

    def _values(self, x: Array) -> Pairs:
        return native.kernels.polynomials(words(x), self.degree, self.mapping, self.intercept)

    def summarize(self, table: Table, responses: list[Array], weights: Any) -> Summary | None:
        """The summary beside an intercept, from 3d sums for a response instead of d²/2.

        2TᵢTⱼ = Tᵢ₊ⱼ + Tᵢ₋ⱼ gives every product from those with 1 and T_d. The result is None if
        the data needs scaling or checking, or if the sums would cancel.
        """
        centre, factor = self.mapping or (0.0, 1.0)
        x, d, k = table.panel(self.inputs[0]), self.degree, sum(map(width, responses))
        rows = Rows([ones(table.m), *responses, x], 0, weights)
        rows.place = np.append(np.arange(k + 1), k + d)

        def task(part: slice) -> Summary:
            sums = Summary.zeros(k + 2, d - 1)
            if not native.kernels.chebyshev_sums(rows.chunk(part), sums.G, d, centre, factor):
                raise NotFinite
            return sums

        try:
            sums = total(task, cut(table.m, (k + 8) * 2 * (d + k + 1)))
        except NotFinite:
            return None
        assert sums is not None
        order = np.append(0, np.arange(k + d, k, -1))
        S = pairs.of_words(sums.take(np.arange(k + 2), order).G)
        low, high = S[0, k + 2 :], S[k + 1, k + 2 :]
        moments = np.concatenate([low, pairs.add(2 * high[1:], -low[-2::-1])]) / 2
        j = np.arange(d + 1)
        G = pairs.add(moments[j[:, None] + j], moments[abs(j[:, None] - j)])
        diagonal = G[j, j]
        loss = diagonal[:, 0].max() / max(diagonal[:, 0].min(), limits.U * G[0, 0, 0], 1e-300)
        if not 0 < loss < limits.MOMENT_LOSS:
            return None
        G = np.hstack([G, S[1 : k + 1, k + 2 :].swapaxes(0, 1)])
        squares = np.vstack([diagonal, np.diagonal(S).T[1 : k + 1]])
        return Summary(G, squares, np.zeros(d + 1 + k, np.intc), sums.error)

    def write_powers(self, M: Pairs, first: int) -> None:
        """Set the columns of M from `first` on to this term's, in powers of x.

        The coefficients of x, x², ... start at row `first`, and those of a constant are in row 0.
        """
        centre, factor = self.mapping or (0.0, 1.0)
        if not native.kernels.write_powers(M, first, self.degree, centre, factor, self.intercept):
            raise ValueError(OVERFLOW)

    def from_powers(self) -> Pairs:
        """Column k holds xᵏ⁺¹ in terms of a constant and the term's columns, given an intercept."""
        centre, factor = pairs.of(np.array(self.mapping))
        half, X = pairs.divide(pairs.ONE / 2, factor), pairs.zeros(self.degree + 1, self.degree + 2)
        X[0, 0, 0] = 1
        for k in range(self.degree):  # t·T₀ = T₁, and t·Tⱼ = (Tⱼ₊₁ + Tⱼ₋₁)/2
            raised = np.roll(X[k], 1, axis=0)[:-1]
            raised[1] *= 2
            times_t = pairs.multiply(half, pairs.add(raised, X[k, 1:]))
            X[k + 1, :-1] = pairs.multiply_add(centre, X[k, :-1], times_t)
        if np.count_nonzero(np.isfinite(X[1:, :-1])) < X[1:, :-1].size:
            raise ValueError(OVERFLOW)
        return pairs.transpose(X[1:, :-1])
