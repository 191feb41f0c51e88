"""The estimators' coefficients.

Without a penalty they leave out the rounding that scikit-learn discards and y does not need.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import limits, pairs
from .._core.types import Data, Floats, Indices
from .._data.arrays import as_real, is_sparse
from .._models.regression.coefficients import Coefficients, coefficients, needed_coefficients
from .._models.regression.estimation import Settings, estimate
from .._models.regression.rounding import (
    centred_sizes,
    fit_needed_columns,
    is_balanced,
    may_cancel,
    short_columns,
)
from .._models.regression.sample import Sample
from .._models.regression.totals import Totals
from .._rows.panels import ones
from .._rows.rows import Rows
from .._rows.summary import Summary
from ._shrinkage import shrink


def as_alphas(name: str, value: Data) -> Floats:
    """One or more penalties, as a vector."""
    alphas = as_real(name, value).astype(np.float64).ravel()
    if not (len(alphas) and all(0 <= alpha < np.inf for alpha in alphas.tolist())):
        raise ValueError(f"{name} must be finite and not negative, not {value!r}")
    return alphas


def fit_rows(
    sample: Sample, intercept: bool, alpha: Data, positive: bool, totals: Totals | None = None
) -> Coefficients:
    """The fit of a sample, whose `totals` may be at hand, with one penalty or one a target."""
    alphas = _penalties(alpha, sample.k)
    if isinstance(alphas, float):
        return _fit_alike(sample, intercept, alphas, positive, totals)
    if totals is None and _is_tall(sample, intercept):
        totals = Totals.of(None, sample)  # All the penalties share this pass.

    def fit(own: Indices, alpha: float) -> Coefficients:
        some = Sample(sample.X, sample.y.matrix[:, own], sample.weights)
        return _fit_alike(some, intercept, alpha, positive, totals and totals.select(own))

    if positive or len(set(alphas.tolist())) < limits.MANY_PENALTIES:
        return _by_penalty(fit, alphas)
    params, rank = shrink(sample, intercept, alphas, totals), sample.X.matrix.shape[1] + intercept
    left = np.flatnonzero(np.isnan(params[0]) | (alphas == 0))
    if len(left):
        found = _by_penalty(lambda own, alpha: fit(left[own], alpha), alphas[left])
        params[0, left], params[1:, left] = found.intercepts, found.slopes
        rank = rank if len(left) < sample.k else found.rank
    return Coefficients(params[0], params[1:], rank)


def fit_totals(totals: Totals, intercept: bool, alpha: Data, positive: bool) -> Coefficients:
    """`fit_rows` for rows that are gone."""
    alphas = _penalties(alpha, totals.summary.k)
    if not isinstance(alphas, float):
        return _by_penalty(
            lambda own, alpha: fit_totals(totals.select(own), intercept, alpha, positive), alphas
        )
    design = totals.design_for(intercept)
    settings = Settings.of(design, totals.precision, alphas, (0, None) if positive else None)
    problem = design, totals.summary_for(design), totals.size, settings
    params = np.zeros((totals.design.n, totals.summary.k))
    if settings.ordinary:
        suspects = _short(totals.summary, intercept, totals.precision) + design.intercept
        params[-design.n :], rank = fit_needed_columns(*problem, suspects)
    else:
        for part in estimate(*problem):
            params[-design.n :, part.responses], rank = part.params, part.rank
    return Coefficients(params[0], params[1:], rank)


def _penalties(alpha: Data, k: int) -> float | Floats:
    """One number if all k targets have the same penalty, and otherwise one for each."""
    if type(alpha) is float and 0 <= alpha < np.inf:
        return alpha
    alphas = as_alphas("alpha", alpha)
    if len(alphas) not in (1, k):
        raise ValueError(
            f"alpha must be one number or one for each target, but has {len(alphas)} for {k}"
        )
    return alphas if np.ptp(alphas) else float(alphas[0])


def _by_penalty(fit: Callable[[Indices, float], Coefficients], alphas: Floats) -> Coefficients:
    """Join the fits of the targets that share a penalty."""
    groups = {alpha: np.flatnonzero(alphas == alpha) for alpha in alphas.tolist()}
    fits = [fit(own, alpha) for alpha, own in groups.items()]
    order = np.argsort(np.concatenate(list(groups.values())))
    intercepts, slopes, ranks, _ = zip(*fits, strict=True)
    return Coefficients(np.hstack(intercepts)[order], np.hstack(slopes)[:, order], max(ranks))


def _fit_alike(
    sample: Sample, intercept: bool, alpha: float, positive: bool, totals: Totals | None
) -> Coefficients:
    if alpha or positive:
        return coefficients(sample, intercept, alpha, positive, totals)
    with sample.explaining(totals.design if totals else sample.design(None, intercept)):
        suspects = _suspects(sample, intercept, totals)
    if not (len(suspects) or _is_tall(sample, intercept)):
        found = coefficients(sample, intercept, 0.0, False, totals)
        if not may_cancel(found.cond):
            return found
    return needed_coefficients(sample, intercept, suspects, totals)


def _is_tall(sample: Sample, intercept: bool) -> bool:
    """Whether the fit goes through the n × n normal matrix, as wide or sparse ones need not."""
    X = sample.X.matrix
    return X.shape[0] > X.shape[1] + intercept and (intercept or not is_sparse(X))


def _suspects(sample: Sample, centre: bool, totals: Totals | None) -> Indices:
    def among(rows: Sample) -> Indices:
        summary = Rows([ones(rows.m), rows.X.matrix], 1, rows.weights).summarize()
        return _short(summary, centre, sample.X.precision())

    if totals is not None:
        return _short(totals.summary, centre, totals.precision)
    # Rounding shows in any rows, so most data is cleared without a pass over it.
    step = sample.m // limits.ROUNDING_SAMPLE
    if step > 1 and sample.present is None and not len(among(sample[::step])):
        return np.arange(0)
    return among(sample)


def _short(summary: Summary, centre: bool, precision: Floats) -> Indices:
    """The suspects among the inputs of a summary that starts with a constant."""
    if is_balanced(summary, len(precision), centre, limits.SKLEARN_CUTOFF):
        return np.arange(0)
    sizes = centred_sizes(summary, centre)
    weight = float(pairs.scale(summary.G[0, :1, 0], 2 * summary.exponents[:1])[0])
    return short_columns(sizes, weight, limits.SKLEARN_CUTOFF, bool(precision.any()))
