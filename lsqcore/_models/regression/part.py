"""The estimates for some responses, and their variances."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.pairs import times
from ..._core.record import cached_property
from ..._core.types import Array, Floats, Indices, Pairs
from ..._data.arrays import is_sparse
from ..._data.table import Table
from ..._rows.products import multiply_rows
from .geometry import Geometry, blanked
from .meat import Meat
from .sample import Sample, Size

ZERO = np.array(0.0)  # Adding it clears the sign of a zero. NumPy is slower to take a float.


@dataclass(eq=False)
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
    centred: bool = False  # whether the fit is compared with the mean, rather than with zero
    ridge: Any = 0.0  # as it was given or chosen
    on_inequality: bool = False
    constant: Pairs | None = None  # the whitened coefficients of 1, unless there is an intercept
    meats: list[Meat] | None = None  # For robust errors, each covariance is L·meat·Lᵀ.
    scale: Floats | None = None  # that of a robust loss
    converged: bool = True  # whether the reweighting for such a loss came to an end
    known: bool = False  # whether σ is known to be 1
    quantile_freedom: float | None = None  # if not the residual degrees of freedom
    box: tuple[Array, Array] | None = None  # bounds on the powers, which the fit meets to rounding
    notes: tuple[str, ...] = ()  # sentences for the summary
    absorbed: tuple[str, ...] = ()  # the names of the factors whose effects were removed
    clusters: tuple[str, ...] = ()  # the names of the ways in which the errors are clustered
    is_instrumented: bool = False  # whether this is a second stage, with the structural rss

    @property
    def shift(self) -> Indices:
        """The exponents of the responses."""
        return self.exponents[self.design.n :]

    def copy(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__.copy()
        return other

    @property
    def is_scaled(self) -> bool:
        return any(self.exponents.tolist())

    @property
    def params(self) -> Floats:
        params = self.combine(None)
        return params if self.box is None else np.clip(params.T, *self.box).T

    @property
    def is_settled(self) -> bool:
        """Whether plain powers could do no better: at full rank, with no constraint tight."""
        n = self.design.n
        return self.rank == self.geometry.solved.n == n or self.design.is_plain

    def objective(self) -> Floats:
        """The sum of rss and the penalty, in the user's units."""
        penalty = pairs.column_dots(self.X, self.geometry.times_penalty(self.X))[:, 0]
        return pairs.scale(self.rss + penalty, 2 * self.shift)

    def _internal(self, C: Pairs | None) -> Pairs | None:
        """Combinations of the reported coefficients as ones of the design's; None is each."""
        M = self.design.to_reported
        return M if C is None else C if M is None else pairs.matmul(C, M)

    def combine(self, C: Pairs | None) -> Floats:
        C, X = self._internal(C), self.X
        if self.is_scaled:
            X = pairs.ldexp(X, self.shift - self.exponents[: len(X), None])
        elif C is None:
            return X[:, :, 0] + ZERO
        values = (X if C is None else pairs.matmul(C, X))[..., 0] + 0.0
        if math.isnan(native.kernels.extremes(values.ravel())[0]):
            raise ValueError("the coefficients overflow float64; rescale X or y")
        return values

    @property
    def df_resid(self) -> float:
        return self.size.n - self.geometry.freedom

    @cached_property
    def variance(self) -> Floats:
        return self.rss / (self.df_resid if self.df_resid > 0 else np.nan)

    def sigma(self) -> Floats:
        return pairs.scale(np.sqrt(self.variance), self.shift)

    def stderr(self) -> Floats:
        return self.errors(*self.whiten_contrasts(None))

    def r2(self) -> Floats:
        return self.explained / (self.explained + self.rss)

    @cached_property
    def rotated(self) -> Pairs:
        """The fitted values in an orthonormal basis that starts with the intercept."""
        return self.geometry.solved.rotated()

    def slopes(self) -> Pairs:
        """Independent rows, in that basis, whose products with a constant fit are zero."""
        rows = pairs.identity(len(self.rotated))
        if self.constant is None:
            return rows[self.design.intercept :]
        pivot = abs(self.constant[:, 0, 0]).argmax()
        rows[:, pivot] = -pairs.divide(self.constant[:, 0], self.constant[pivot, 0])
        return np.delete(rows, pivot, axis=0)

    @cached_property
    def explained(self) -> Floats:
        """The total sum of squares less rss, or NaN where the response is constant."""
        if self.tss is not None:
            return np.where(self.tss > 0, self.tss - self.rss, np.nan)
        varying, one = self.rotated[self.design.intercept :], self.constant
        if one is not None:
            products = pairs.matmul(pairs.transpose(one), np.hstack([varying, one]))
            means = pairs.divide(products[:, :-1], products[:, -1:])
            varying = pairs.subtract_product(varying, one, means)
        explained = np.add.reduce(np.square(varying[..., 0]))
        fitted = np.add.reduce(np.square(self.rotated[..., 0]))
        return np.where(explained + self.rss > self.floor * fitted, explained, np.nan)

    @property
    def tested(self) -> int:
        """The number of restrictions in the F test."""
        return self.rank - self.centred

    def f_statistic(self) -> Floats:
        """For the hypothesis that the fit is constant, or if it is not centred, zero."""
        count = self.tested
        if self.known:
            return pairs.scale(self.explained / count, 2 * self.shift)
        if self.meats is None or not count:
            return self.explained / (count * self.variance) + (0 if count else np.nan)
        slopes = self.slopes()
        values = [meat.wald(slopes, self.rotated[:, c]) for c, meat in enumerate(self.meats)]
        return np.array(values) / count

    def deviance(self) -> Floats:
        """−2 times the Gaussian log-likelihood."""
        n = self.size.n
        log_variance = np.log(2 * np.pi * self.rss / n) + np.log(4) * self.shift
        return n * (log_variance + 1) - self.size.log_weight

    def multiply(self, table: Table, X: Pairs) -> Floats:
        """The table's scaled design matrix times X."""
        if not X.size:
            return np.zeros((table.m, X.shape[1]))
        norms = np.ones(len(X)) if self.geometry is None else self.geometry.norms
        return self.design.multiply(table, self.exponents[: len(X)], X, norms)

    def multiply_precisely(self, table: Table, X: Pairs) -> Pairs:
        """The transpose of the same, in pairs."""
        if not X.size:
            return pairs.zeros(X.shape[1], table.m)
        exponents, norms = self.exponents[: len(X)], self.geometry.norms
        return multiply_rows(self.design.rows(table), exponents, X, norms, 2)

    def orthogonalize(self, table: Table) -> Floats:
        """The table's rows times the root, in float64 if its error of κu is small enough."""
        X, solved = self.geometry.root, self.geometry.solved
        if not (
            solved.rank and solved.cond < limits.FLOAT_WHITENING_COND and self.geometry.free is None
        ):
            return self.multiply(table, X)
        rows = self.design.rows(table).dense(self.exponents[: len(X)], slice(0, table.m))
        return times(rows, X[..., 0].T)

    def predict(self, table: Table) -> Floats:
        """The fitted values of the solution of least norm."""
        return self._unscaled(self.multiply(table, self.X))

    def _unscaled(self, values: Floats) -> Floats:
        return pairs.scale(values, self.shift) if self.is_scaled else values

    def predict_determined(self, table: Table) -> Floats:
        """The same, but NaN where other solutions fit other values."""
        if not self.geometry.is_deficient:
            return self.predict(table)
        k = len(self.responses)
        if is_sparse(table.matrix):  # Reading it again is quicker than copying the result.
            values, lost = self.predict(table), self.undetermined(table)
        else:
            products = self.multiply(table, np.concatenate([self.X, self._probes], axis=1))
            values = self._unscaled(products[:, :k])
            lost = self._undetermined(table, products[:, k:])
        values[lost] = np.nan
        return values

    def undetermined(self, table: Table) -> Indices:
        """The rows whose fitted values depend on which of the many solutions is taken."""
        if not self.geometry.is_deficient:
            return np.arange(0)
        return self._undetermined(table, self.multiply(table, self._probes))

    @cached_property
    def _least_length(self) -> float | None:
        """A bound on the whitened length of a determined row: its leverage in a fit of the mean."""
        if self.design.intercept and self.geometry.free is None:
            return float(np.ldexp(1 / self.geometry.norms[0], -self.exponents[0]))
        return None

    @cached_property
    def _probes(self) -> Pairs:
        """A mixture of the null vectors; and the first whitened column, if no length is known."""
        mixture, root = self.geometry.null_mixture(), self.geometry.root
        return np.hstack([mixture, root[:, :1]]) if self._least_length is None else mixture

    def _undetermined(self, table: Table, probed: Floats) -> Indices:
        """The probes clear most rows, at a fraction of the cost of all the null vectors."""
        geometry, least = self.geometry, self._least_length
        lengths = abs(probed[:, 1:]).sum(axis=1) if least is None else least
        (rows,) = (abs(probed[:, 0]) > geometry.mixture_share * lengths).nonzero()
        if not len(rows):
            return rows
        few = table[rows]
        return rows[
            geometry.undetermined(self.orthogonalize(few), self.multiply(few, geometry.null))
        ]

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
        """The table's rows times the root; NaN for those that the data does not determine.

        A last axis has one word, or two for robust errors.
        """
        if self.meats is None:
            whitened = self.orthogonalize(table)[..., None]
        else:
            whitened = self.multiply_precisely(table, self.geometry.root).swapaxes(0, 1)
        if not self.geometry.is_deficient:
            return whitened
        along_null = self.multiply(table, self.geometry.null)
        return blanked(whitened, self.geometry.undetermined(whitened[..., 0], along_null))

    def whiten_contrasts(self, C: Pairs | None) -> tuple[Pairs, Indices]:
        """The same for combinations of the reported coefficients, each divided by a power of 2."""
        C, exponents, geometry = self._internal(C), self.exponents[: self.design.n], self.geometry
        if C is None:
            return geometry.determined_root, -exponents
        columns, shift = pairs.normalized(C.swapaxes(0, 1), -exponents)
        C = pairs.transpose(columns)
        root = pairs.matmul(C, geometry.root)
        if not geometry.is_deficient:
            return root, shift
        lengths = pairs.row_lengths(C / geometry.norms[:, None])
        return geometry.determined(root, pairs.matmul(C, geometry.null), lengths), shift

    def lost_coefficients(self) -> Array:
        """Which of the reported coefficients the data does not determine."""
        if not self.geometry.is_deficient:
            return np.zeros(self.design.n, bool)
        return np.isnan(self.whiten_contrasts(None)[0][:, 0, 0])

    def _factors(self) -> tuple[Floats, Indices]:
        """What multiplies each response's covariance: a number, and the square of a power of 2."""
        if self.known:
            return np.ones(len(self.responses)), 0 * self.shift
        if self.meats is None:
            return self.variance, self.shift
        return np.array([1.0 if self.df_resid > 0 else np.nan] * len(self.responses)), self.shift

    def errors(self, whitened: Floats, shift: Indices | int = 0) -> Floats:
        """The standard errors of whitened rows, a column for each response."""
        factors, powers = self._factors()
        if self.meats is not None and self.geometry.rank:
            lengths = np.array([meat.errors(whitened) for meat in self.meats]).T
        else:
            lengths = pairs.row_lengths(whitened)[:, None]
        if self.meats is None and (S := self.geometry.shrinkage) is not None and S.size:
            Q = whitened[..., 0] / np.where(lengths > 0, lengths, 1)
            lengths *= np.sqrt(np.maximum(np.einsum("ij,ij->i", times(Q, S), Q), 0))[:, None]
        errors = lengths * np.sqrt(factors)
        if self.is_scaled or np.count_nonzero(shift):
            return pairs.scale(errors, np.reshape(shift, (-1, 1)) + powers)
        return errors

    def covariance(self) -> Floats:
        (Q, shift), (factors, powers) = self.whiten_contrasts(None), self._factors()
        if self.meats is not None and self.geometry.rank:
            matrices = np.dstack([meat.covariance(Q) for meat in self.meats])
        else:
            Q, S, product = Q[..., 0], self.geometry.shrinkage, native.drivers.product
            matrices = product(Q if S is None or not S.size else product(Q, S), Q.T)[..., None]
        symmetric = (matrices + matrices.swapaxes(0, 1)) / 2
        return pairs.scale(symmetric * factors, np.add.outer(shift, shift)[..., None] + 2 * powers)
