"""The estimates for some responses, and their variances."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.pairs import times
from ..._core.types import Floats, Indices, Pairs
from ..._data.table import Table
from .geometry import Geometry
from .sample import Sample, Size


@dataclass(frozen=True, eq=False)
class Part:
    """The fit of some responses that share their rows and their active constraints.

    Coefficients, sums of squares and covariances are scaled by the summary's `exponents`.
    """

    design: Design
    responses: Indices
    exponents: Indices
    X: Pairs
    rss: Floats
    tss: Floats | None  # if it does not follow from the factor
    size: Size
    geometry: Geometry
    rank: int
    floor: float  # Sums of squares below this share of bᵀWb are rounding.
    on_inequality: bool = False
    meats: list[Floats] | None = None  # For robust errors, each covariance is L·meat·Lᵀ.
    known: bool = False  # whether σ is known to be 1
    quantile_freedom: float | None = None  # if not the residual degrees of freedom

    @property
    def shift(self) -> Indices:
        """The exponents of the responses."""
        return self.exponents[self.design.n :]

    @cached_property
    def params(self) -> Floats:
        return self.combine(None)

    def _internal(self, C: Pairs | None) -> Pairs | None:
        """Combinations of the reported coefficients as ones of the design's; None is each."""
        M = self.design.to_reported
        return M if C is None else C if M is None else pairs.matmul(C, M)

    def combine(self, C: Pairs | None) -> Floats:
        C, X = self._internal(C), self.X
        if np.count_nonzero(self.exponents):
            X = pairs.ldexp(X, self.shift - self.exponents[: len(X), None])
        values = (X if C is None else pairs.matmul(C, X))[..., 0] + 0.0
        if np.count_nonzero(np.isfinite(values)) < values.size:
            raise ValueError("the coefficients overflow float64; rescale X or y")
        return values

    @cached_property
    def df_resid(self) -> float:
        return self.size.n - self.geometry.freedom

    @cached_property
    def variance(self) -> Floats:
        if self.df_resid <= 0:
            raise ValueError(
                f"too few rows to estimate the noise: {self.size.n} rows leave no degrees of "
                f"freedom after {self.geometry.rank} parameters"
            )
        return self.rss / self.df_resid

    @cached_property
    def rotated(self) -> Floats:
        """The fitted values in an orthonormal basis that starts with the intercept."""
        solved = self.geometry.solved
        return solved.factor.rotate(solved.basic.X) if solved.factor else self.X[:0, :, 0]

    @cached_property
    def explained(self) -> Floats:
        """The total sum of squares less rss, or NaN where the response is constant."""
        if self.tss is not None:
            return np.where(self.tss > 0, self.tss - self.rss, np.nan)
        squares = self.rotated**2
        explained = squares[self.design.intercept :].sum(axis=0)
        return np.where(explained + self.rss > self.floor * squares.sum(axis=0), explained, np.nan)

    def multiply(self, table: Table, X: Pairs) -> Floats:
        """The transpose of the table's scaled design matrix times X."""
        if not X.size:
            return np.zeros((X.shape[1], table.m))
        return self.design.rows(table).residuals(self.exponents[: len(X)], -X)[..., 0]

    def orthogonalize(self, table: Table) -> Floats:
        """The table's rows times the root, in float64 if its error of κu is small enough."""
        X, factor = self.geometry.root, self.geometry.solved.factor
        if not (
            factor and factor.cond < limits.FLOAT_WHITENING_COND and self.geometry.free is None
        ):
            return self.multiply(table, X).T
        rows = self.design.rows(table).dense(self.exponents[: len(X)], slice(0, table.m))
        return times(rows, X[..., 0].T)

    def predict(self, table: Table) -> Floats:
        values = self.multiply(table, self.X).T
        return pairs.scale(values, self.shift)

    def residuals(self, table: Table, responses: list[Any]) -> Floats:
        """The scaled residuals, a row for each response."""
        return self.design.rows(table, responses).residuals(self.exponents, self.X)[..., 0]

    def weighted_rows(self, piece: Sample) -> tuple[Indices, Floats, Floats]:
        """The rows that are present; their whitened columns and their residuals, both times √w."""
        Q = self.orthogonalize(piece.X)
        r = self.residuals(piece.X, piece.y.panels()).T
        if piece.weights is None:
            return np.arange(piece.m), Q, r
        rows = np.flatnonzero(piece.weights)
        factors = np.sqrt(piece.weights[rows], dtype=np.float64)[:, None]
        return rows, np.asfortranarray(Q[rows] * factors), r[rows] * factors

    def reported_root(self) -> Floats:
        """The geometry's root, unscaled and with a row for each reported coefficient."""
        M = self.design.to_reported
        root = pairs.ldexp(self.geometry.root, -self.exponents[: self.design.n, None])
        return (root if M is None else pairs.matmul(M, root))[..., 0]

    def whiten(self, table: Table) -> Floats:
        """The table's rows times the root; NaN for those that the data does not determine."""
        return self._screen(self.orthogonalize(table), self.multiply(table, self.geometry.null).T)

    def whiten_contrasts(self, C: Pairs | None) -> tuple[Floats, Indices]:
        """The same for combinations of the reported coefficients, each divided by a power of 2."""
        C, exponents = self._internal(C), self.exponents[: self.design.n]
        root, null, shift = self.geometry.root, self.geometry.null, -exponents
        if C is not None:
            columns, shift = pairs.normalized(pairs.transpose(C), -exponents)
            root, null = (pairs.matmul(pairs.transpose(columns), X) for X in (root, null))
        return self._screen(root[..., 0], null[..., 0]), shift

    def _screen(self, whitened: Floats, along_null: Floats) -> Floats:
        if not along_null.size:
            return whitened
        lost = self.geometry.undetermined(whitened, along_null)
        return np.where(
            lost[:, None], np.nan, np.pad(whitened, ((0, 0), (0, int(not whitened.size))))
        )

    def _middle(self, c: int) -> Floats | None:
        return self.geometry.shrinkage if self.meats is None else self.meats[c]

    def _factors(self) -> tuple[Floats, Indices]:
        """What multiplies each response's covariance: a number, and the square of a power of 2."""
        ones = np.ones(len(self.responses))
        if self.known:
            return ones, 0 * self.shift
        return self.variance if self.meats is None else ones + 0 * self.variance, self.shift

    def errors(self, whitened: Floats, shift: Indices | int = 0) -> Floats:
        """The standard errors of whitened rows, a column for each response."""
        factors, powers = self._factors()
        top = np.frexp(abs(whitened).max(axis=1, initial=0))[1]
        Q = np.ldexp(whitened, -top[:, None])
        squares = np.empty((len(Q), 1 if self.meats is None else len(factors)))
        for c in range(squares.shape[1]):
            S = self._middle(c)
            squares[:, c] = np.einsum("ij,ij->i", Q if S is None or not S.size else times(Q, S), Q)
        return pairs.scale(
            np.sqrt(np.maximum(squares, 0) * factors), (top + shift)[:, None] + powers
        )

    def covariance(self) -> Floats:
        (Q, shift), (factors, powers) = self.whiten_contrasts(None), self._factors()
        product, matrices = native.drivers.product, []
        for c in range(len(factors) if self.meats else 1):
            S = self._middle(c)
            matrix = product(Q if S is None or not S.size else product(Q, S), Q.T)
            matrices.append((matrix + matrix.T) / 2)
        return pairs.scale(
            np.dstack(matrices) * factors, np.add.outer(shift, shift)[..., None] + 2 * powers
        )
