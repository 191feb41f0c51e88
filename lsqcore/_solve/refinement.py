"""First solutions from a factor, and the loop that refines them against the rows."""

from typing import NamedTuple

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import gather
from .._core.types import Floats, Indices, Pairs
from .._rows.rows import Rows
from .._rows.summary import Summary
from .factors import Factor, Householder, PreciseCholesky

TABLE_ROWS = 5


class Estimate(NamedTuple):
    """Scaled solutions X, n × k, and the kernels' table of what is known about each."""

    X: Pairs
    table: Floats
    final: bool = False

    @staticmethod
    def of(X: Pairs, rss: Floats | float) -> "Estimate":
        table = np.zeros((TABLE_ROWS, X.shape[1]))
        table[0] = rss
        return Estimate(X, table, final=not X.size)

    @property
    def rss(self) -> Floats:
        return self.table[0, :]

    @property
    def size(self) -> Floats:
        """‖x‖ with unit columns."""
        return self.table[1, :]

    @property
    def error(self) -> Floats:
        """A bound on ‖A(x − x*)‖."""
        return self.table[2, :]

    def columns(self, part: slice | Indices) -> "Estimate":
        return Estimate(self.X[:, part], self.table[:, part], self.final)


def first_estimate(factor: Factor, summary: Summary, penalty: Pairs | None) -> Estimate:
    """The solutions that a factor gives for its own summary, with their a priori error bounds."""
    n = len(factor.norms)
    squares = summary.squares[n:, 0]
    if not len(squares):
        return Estimate.of(pairs.zeros(n, 0), 0)
    if isinstance(factor, PreciseCholesky):
        return from_rotated(factor, factor.R[:, n:], summary.squares[n:], penalty, summary.error)
    if isinstance(factor, Householder):
        estimate = Estimate.of(pairs.of(factor.first_solution()), factor.rss)
    else:
        estimate = Estimate.of(factor.solve(summary.G[:, n:]), squares)
    estimate.size[:] = scaled_size(estimate.X, factor.norms)
    reach = factor.largest * estimate.size + np.sqrt(squares)
    if isinstance(factor, Householder):  # Wedin's bound
        estimate.error[:] = limits.QR_ERROR * (reach + factor.cond * np.sqrt(factor.rss))
    else:
        estimate.error[:] = limits.FLOAT_SUMMARY_ERROR * reach * factor.cond
    return estimate


def from_rotated(
    factor: PreciseCholesky, Z: Pairs, squares: Floats, penalty: Pairs | None, error: float
) -> Estimate:
    """The same from Z = R⁻ᵀAᵀWb and bᵀWb, which have a relative `error`."""

    def task(part: slice) -> Estimate:
        found = native.kernels.first_solutions(factor, Z[:, part], squares[part], penalty, error)
        return Estimate(*found)

    if len(squares) <= limits.SOLVE_BATCH_COLUMNS:
        return task(slice(None))
    parts = gather(task, factor.batches(len(squares)))
    X, table, final = zip(*parts, strict=True)
    return Estimate(np.hstack(X), np.hstack(table), all(final))


def scaled_size(X: Pairs, norms: Floats) -> Floats:
    """The lengths of the columns of X, with its rows multiplied by `norms`."""
    scaled = X[..., 0] * norms[:, None]
    size: Floats = np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    moderate = min(size.tolist(), default=1) > 2.0**-limits.RESCALE_BITS and size.sum() < np.inf
    return size if moderate else np.hypot.reduce(scaled, axis=0, initial=0)


def refine(
    estimate: Estimate,
    factor: Factor,
    rows: Rows,
    exponents: Indices,
    penalty: Pairs | None,
    linear: Pairs | None = None,
    accuracy: float = 0.0,
) -> Estimate:
    """Refine X, in place, towards the solution of (AᵀWA + penalty)X = AᵀWb + linear.

    The goal is the last digit of every entry or else a relative `accuracy` in the energy norm.
    """
    if estimate.final:
        return estimate
    (X, table, _), n = estimate, rows.n
    todo = np.flatnonzero(~(table[-2:] < 0).all(axis=0))
    if 0 < len(todo) < rows.k:  # The first estimate showed the others to be final.
        some, chosen = Estimate(X[:, todo].copy(), table[:, todo].copy()), n + todo
        scales = np.append(exponents[:n], exponents[chosen])
        X[:, todo], table[:, todo], _ = refine(
            some, factor, rows.take(np.arange(n), chosen), scales, penalty
        )
    else:
        state = native.kernels.Refinement(X, table, factor, penalty, linear, rows.noise, accuracy)
        while not state.correct(rows.gradient(exponents, X, state.words), factor.solve):
            pass
    return estimate._replace(final=True)
