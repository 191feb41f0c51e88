"""Coefficients alone, without the cost of inference, for a matrix of any shape."""

from typing import Any

import numpy as np

from .._basis.dense import Columns
from .._basis.design import Design
from .._core import limits, native, pairs
from .._core.checks import as_ridge, is_sparse, require_output
from .._core.rows import Rows
from .._core.summary import Summary
from .._core.types import Array, Data, Floats
from .._solvers.active_set import solve_constrained
from .._solvers.ladder import solve_rows
from .._solvers.lstsq import lstsq
from .._solvers.options import Options
from .._solvers.solution import report
from .estimation import Settings
from .part import Part
from .sample import Sample


def coefficients(
    sample: Sample, intercept: bool, ridge: float, positive: bool, summary: Summary | None = None
) -> tuple[Floats, Floats, int]:
    """The intercepts, the n × k coefficients and the rank, for a sample that holds a matrix.

    `summary` is that of a constant and the sample, if it is at hand.
    """
    X, Y, weights = sample.X.matrix, sample.y.matrix, sample.weights
    (m, n), bounds = X.shape, (0, None) if positive else None
    if not intercept:
        solution = lstsq(X, Y, weights=weights, ridge=ridge, bounds=bounds)
        return np.zeros(sample.k), solution.x, solution.rank
    if (
        not (positive or is_sparse(X))
        and native.kernels.direct_work(m, n, sample.k) < limits.DIRECT_WORK / 8
    ):
        A = np.ones((m, n + 1), X.dtype)
        A[:, 1:] = X
        if m > n or ridge:
            solution = lstsq(A, Y, weights=weights, ridge=ridge and np.append(0, np.full(n, ridge)))
            if solution.rank > n:
                return solution.x[0], solution.x[1:], solution.rank
    if m < n and not positive:
        with sample.explaining(sample.design(None, False)):
            return _wide(X, Y, weights, ridge)

    design = sample.design(None, True)
    options, constraints, _ = Settings.of(design, sample.X.precision(), ridge, bounds).bare()
    rows = sample.rows(design)
    rows.known = summary or rows.known
    with sample.explaining(design):
        if constraints is None:
            solution = report(solve_rows(rows, options), rows)
        else:
            solution = solve_constrained(rows, options, constraints)
    return solution.x[0], solution.x[1:], solution.rank


def wide_part(design: Design, sample: Sample, ridge: Data) -> Part | None:
    """A fit that can only predict, without an n × n matrix; or None if it would be less exact."""
    penalty = as_ridge(ridge, design.n - 1) if np.isscalar(ridge) else np.empty(0)
    rows, size = sample.rows(design), sample.size()
    if isinstance(penalty, np.ndarray) or any(len(panel.shape) == 3 for panel in rows.panels):
        return None
    exponents = np.zeros(design.n + sample.k, np.intc)
    own = sample if sample.present is None else sample[np.flatnonzero(sample.present)]
    if len(design.terms) == 1 and own.X.matrix is not None and isinstance(design.terms[0], Columns):
        X = design.terms[0].panels(own.X)
    else:
        require_output(own.m, design.n)
        X = [design.rows(own.X).dense(exponents[: design.n], slice(0, own.m))[:, 1:]] * bool(
            penalty
        )
    if len(X) != 1:
        return None
    try:
        intercepts, coef, rank = _wide(X[0], own.y.matrix, own.weights, penalty or 0.0)
    except ValueError:  # The general route names the cause, or scales the data.
        return None
    params, unknown = pairs.of(np.vstack([intercepts, coef])), np.full(sample.k, np.nan)
    geometry: Any = None
    return Part(
        design, np.arange(sample.k), exponents, params, unknown, None, size, geometry, rank, 0
    )


def compressed(sample: Sample) -> Sample:
    """A wide sample with its inputs rotated into one for each row. Ridge cannot tell."""
    X = sample.X.matrix
    if X.shape[1] <= limits.WIDE_RIDGE_RATIO * sample.m:
        return sample
    with sample.explaining(sample.design(None, False)):
        solved = solve_rows(Rows([X.T.tocsr() if is_sparse(X) else X.T], sample.m), Options())
    return Sample(solved.triangle().T, sample.y, sample.weights)


def _wide(X: Any, Y: Array, weights: Array | None, ridge: float) -> tuple[Floats, Floats, int]:
    """The solution for y − c is x(y) − c·x(1), so the best intercept c follows from those two."""
    m, n = X.shape
    mean = np.average(Y, axis=0, weights=weights)
    B = np.column_stack([Y - mean, np.ones(m)])
    solution = lstsq(X, B, weights=weights, ridge=ridge)
    root = np.ones(m) if weights is None else np.sqrt(weights)
    x, exponents = solution.x, np.zeros(n + B.shape[1], np.intc)
    r = (Rows([X, B], n).residuals(exponents, np.stack([x, 0 * x], axis=-1))[..., 0] * root).T
    reached = solution.rss[-1] < limits.U * (root**2).sum()  # whether X has the constant in range
    cost = np.vstack([r, np.sqrt(ridge) * x]) if ridge else x if reached else r
    c = lstsq(cost[:, -1:], cost[:, :-1]).x[0]
    return mean + c, x[:, :-1] - x[:, -1:] * c, solution.rank + (ridge > 0 or not reached)
