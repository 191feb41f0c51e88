"""Coefficients alone, without the cost of inference, for a matrix of any shape."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.capacity import require_output
from ..._core.types import Array, Data, Floats, Indices
from ..._data.arrays import is_sparse
from ..._data.checks import as_ridge
from ..._rows.rows import NotFinite, Rows
from ..._rows.sources import make_rows
from ..._solve.lstsq import lstsq
from ..._solve.options import Options, Tolerance, tolerance_for
from ..._solve.rotation import rotate_columns
from ..._solve.solution import Solution
from ..._solve.solver import solve
from ..._solve.statuses import Declined
from .estimation import Settings
from .part import Part
from .rounding import fit_needed_columns
from .sample import Sample
from .totals import Totals


class Coefficients(NamedTuple):
    intercepts: Floats
    slopes: Floats  # n × k
    rank: int
    cond: float = 1.0  # an estimate for a tall problem; a wide one does not compute it

    @staticmethod
    def of(solution: Solution, intercept: bool, tall: bool) -> Coefficients:
        x, cond = solution.x, solution.cond if tall else 1.0
        if intercept:
            return Coefficients(x[0], x[1:], solution.rank, cond)
        return Coefficients(np.zeros(x.shape[1]), x, solution.rank, cond)


def coefficients(
    sample: Sample, intercept: bool, ridge: float, positive: bool, totals: Totals | None = None
) -> Coefficients:
    """The fit of a sample that holds a matrix, whose `totals` may be at hand."""
    X, Y, weights = sample.X.matrix, sample.y.matrix, sample.weights
    (m, n), bounds = X.shape, (0, None) if positive else None
    if not intercept and (totals is None or m <= n):
        solution = lstsq(X, Y, weights=weights, ridge=ridge, bounds=bounds)
        return Coefficients.of(solution, False, m > n and not positive)
    if m < n and not positive:
        with suppress(NotFinite):  # The general route names the entry.
            if found := _wide(sample, X, ridge):
                return Coefficients(*found)

    design, rows = _rows(sample, intercept, totals)
    precision = totals.precision if totals else sample.X.precision()
    with sample.explaining(design):
        if m < n and not (positive or ridge):
            options = Options(Tolerance(limits.RANK_TOL, design.precision(precision)), free=1)
            solution = solve(rows, options)
        else:
            options, constraints = Settings.of(design, precision, ridge, bounds).bare()[:2]
            solution = solve(rows, options, constraints)
    return Coefficients.of(solution, intercept, m > n and not positive)


def _rows(sample: Sample, intercept: bool, totals: Totals | None) -> tuple[Design, Rows]:
    """The design and its rows, which take their summary from the totals if there are any."""
    design = totals.design if totals and intercept else sample.design(None, intercept)
    rows = sample.rows(design)
    if totals:
        rows.known = totals.summary if intercept else totals.summary_for(design)
    return design, rows


def needed_coefficients(
    sample: Sample, intercept: bool, suspects: Indices, totals: Totals | None = None
) -> Coefficients:
    """`coefficients` without a penalty, and without the rounding that it does not need."""
    X, size = sample.X.matrix, totals.size if totals else sample.size()
    params = np.zeros((1 + X.shape[1], sample.k))
    if size.n <= X.shape[1] + intercept:  # No rows are left over to judge by.
        kept = np.delete(np.arange(X.shape[1]), suspects)
        fewer = Sample(X[:, kept], sample.y, sample.weights)
        params[0], params[1 + kept], rank, _ = coefficients(fewer, intercept, 0.0, False)
    else:
        design, rows = _rows(sample, intercept, totals)
        settings = Settings.of(design, sample.X.precision())
        with sample.explaining(design):
            found = fit_needed_columns(design, rows, size, settings, suspects + design.intercept)
        params[-design.n :], rank = found
    return Coefficients(params[0], params[1:], rank)


def wide_part(design: Design, sample: Sample, ridge: Data) -> Part | None:
    """A fit that can only predict, without an n × n matrix; or None if it would be less exact."""
    penalty = as_ridge(ridge, design.n - 1) if np.isscalar(ridge) else np.empty(0)
    rows, exponents = design.rows(sample.X), np.zeros(design.n + sample.k, np.intc)
    if isinstance(penalty, np.ndarray) or any(len(panel.shape) == 3 for panel in rows.panels):
        return None
    X: Any = rows.panels[-1]
    if not (len(rows.panels) == 2 and (isinstance(X, np.ndarray) or is_sparse(X))):
        if not penalty:  # The types of the columns would be lost, and they decide the rank.
            return None
        require_output(rows.m, rows.n)
        X = rows.dense(exponents[: rows.n], slice(0, rows.m))[:, 1:]
    try:
        found = _wide(sample, X, penalty or 0.0)
    except ValueError:  # The general route names the cause, or scales the data.
        return None
    if found is None:
        return None
    params, rss = pairs.of(np.vstack(found[:2])), np.full(sample.k, np.nan)
    geometry: Any = None
    responses = np.arange(sample.k)
    return Part(
        design, responses, exponents, params, rss, None, sample.size(), geometry, found[2], 0
    )


def compressed(sample: Sample) -> Sample:
    """A wide sample with its inputs rotated into about one for each row. Ridge cannot tell."""
    X = sample.X.matrix
    if X.shape[1] <= limits.COMPRESSED_RATIO * sample.m:
        return sample
    with sample.explaining(sample.design(None, False)):
        rotated = rotate_columns(X)
    return Sample(rotated.matrix, sample.y, sample.weights)


def _wide(sample: Sample, X: Any, ridge: float) -> tuple[Floats, Floats, int] | None:
    """`coefficients` with an intercept from m × m equations, or None if they are in doubt."""
    rows = make_rows(X, sample.y.matrix, sample.weights, None)
    if X is sample.X.matrix and rows.m**2 * rows.n > limits.SMALL_WORK:
        rows.transpose = sample.transpose
    options = Options(tolerance_for(X.dtype, None), ridge or None)
    with suppress(Declined):
        solution = solve(rows, options, extra="constants")
        return vars(solution)["constants"], solution.x, solution.rank + bool(ridge)
    if ridge or not (is_sparse(X) or _looks_centred(X, sample.weights)):
        return None
    # If a constant adds to the rank, as after centring, the fit fixes its coefficient.
    ones = np.ones((rows.m, 1), X.dtype)
    stack = sys.modules["scipy.sparse"].hstack if is_sparse(X) else np.hstack
    solution = lstsq(stack([ones, X]), sample.y.matrix, weights=sample.weights)
    added = solution.rank > solve(Rows([X], rows.n, sample.weights), options).rank
    return (solution.x[0], solution.x[1:], solution.rank) if added else None


def _looks_centred(X: Array, weights: Array | None) -> bool:
    some = X[:, :: 1 + X.shape[1] // limits.SAMPLED_COLUMNS].astype(np.float64)
    with np.errstate(all="ignore"):
        sides = [some] if weights is None else [some, some * weights[:, None]]
        return any((abs(A.sum(0)) <= limits.CENTRED_MEAN * abs(A).sum(0)).all() for A in sides)
