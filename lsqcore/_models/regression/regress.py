"""`regress`."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..._basis.basis import Basis, Context
from ..._basis.design import Design, linear_design
from ..._basis.polynomial import Polynomial
from ..._basis.sparse import Spline
from ..._core import limits
from ..._core.types import Array, Data
from ..._data.distributed import is_dask
from ..._data.table import Table, is_plain, numbered
from ..._rows.correlated import CorrelatedRows
from ..._rows.panels import ones
from ..._rows.rows import NotFinite, Rows
from ..._solve.solved import solve_scaled
from ..panels.fit import PanelFit
from ..panels.model import PanelModel
from .blocks import fit_blocks
from .constant import may_span_constant, with_constant
from .estimation import Settings, best_attempt, estimate, fittable
from .fit import Fit, RankWarning
from .losses import Loss
from .part import Part
from .reweighted import fit_with_loss
from .robust import CovType, cluster_ids, is_robust, require_order, sum_scores, with_scores
from .rounding import suspected_columns
from .sample import Sample, Size, group_patterns

# A warning names no more columns than this.
LISTED_NAMES = 30
PACKAGE = str(Path(__file__).parents[2]) + os.sep


def regress(
    X: Data,
    y: Data,
    *,
    basis: Basis | None = None,
    intercept: bool = True,
    weights: Data = None,
    weight_matrix: Data = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    bounds: Data = None,
    eq: Data = None,
    ineq: Data = None,
    cov_type: CovType = "classical",
    missing: Literal["raise", "drop"] = "raise",
    rank_tol: float | None = None,
    loss: str | None = None,
    scale: float | None = None,
    absorb: Data = None,
    endog: Data = None,
    instruments: Data = None,
) -> Fit:
    """Fit a linear model, with full inference.

    Parameters
    ----------
    X : (m,) or (m, inputs) array_like, sparse matrix, data frame or Dask collection
        Dates and durations count days, and dates do so from 1970-01-01 UTC.
    y : (m,) or (m, k) array_like, series or data frame
    basis : Basis, optional
        The functions of X to fit. By default, its columns.
    intercept : bool, default True
    weights, weight_matrix, rank_tol
        As in `lstsq`.
    ridge, penalty, bounds, eq, ineq
        As in `lstsq`, for `Fit.coef`. The intercept is free. ``penalty="curvature"`` is ∫g″² for
        each smooth term g of the basis. `ridge` is then one number for them all, a list with one
        for each, or "gcv", which chooses one for each.
    cov_type : {"classical", "known", "hc0", "hc1", "hc2", "hc3"}, HAC or Cluster
        "known" takes the weights as the true 1/variance, and uses normal quantiles. The others use
        Student's t.
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out rows that lack an input, a weight or a cluster, and for each column of y
        those that lack it. A column that is left with too few rows gets NaN.
    loss : {"huber", "tukey", "cauchy", "soft_l1"}, optional
        A robust loss in place of the square. It goes with no penalty, constraint or `cov_type`.
    scale : float, optional
        The residual at which the loss leaves the square. By default, a multiple of the median one.
    absorb : (m,) array_like, data frame, name or list of names, optional
        Labels of factors whose fixed effects are fitted in place of the intercept. A name is that
        of an index level or of a column of X, which is then no regressor. Rows that are alone in a
        level are dropped, and a column that the effects explain gets NaN.
    endog : name, number or list of those, optional
        The columns of X to be instrumented, by two-stage least squares.
    instruments : (m,) or (m, q) array_like or data frame, optional
        The instruments besides the other columns of X; at least as many as `endog`.

    Returns
    -------
    Fit
        With `absorb` or `instruments`, a `PanelFit`.

    Warns
    -----
    RankWarning
        If some coefficients cannot be estimated. They take the values of least norm. Also if a
        column is as small as rounding errors, and explains no more than chance.

    Examples
    --------
    >>> fit = lsq.regress([0, 1, 2, 3], [1, 3, 4, 8])
    >>> fit.params, fit.stderr.round(3), fit.predict([10])
    (array([0.7, 2.2]), array([0.794, 0.424]), array([22.7]))
    """
    chosen = Loss.of(loss, scale, cov_type)
    if not (absorb is endog is instruments is None):
        others = {"weight_matrix": weight_matrix, "penalty": penalty, "bounds": bounds, "eq": eq}
        others |= {"ineq": ineq, "ridge": None if np.isscalar(ridge) and ridge == 0 else ridge}
        others["loss"] = loss
        for name in [name for name, value in others.items() if value is not None]:
            raise ValueError(f"{name} is not supported with absorb or instruments")
        named = {"X": X, "y": y, "weights": weights, "absorb": absorb, "instruments": instruments}
        return _regress_panel(
            PanelModel(named, basis, intercept, endog, cov_type, missing), rank_tol
        )
    is_default = weights is weight_matrix is bounds is eq is ineq is rank_tol is None
    is_default = is_default and intercept is True and cov_type == "classical" and penalty is None
    if is_default and chosen is None:
        if basis is None and (fit := _regress_arrays(X, y, ridge, missing)):
            return fit
        if basis is not None and (fit := _regress_curve(X, y, basis, ridge, missing)):
            return fit
    robust = is_robust(cov_type)
    if robust and weight_matrix is not None:
        raise ValueError("robust errors are not supported with a weight_matrix")
    options = {"ridge": ridge, "bounds": bounds, "eq": eq, "ineq": ineq, "rank_tol": rank_tol}
    options["penalty"] = penalty
    if is_dask(X, y, weights):
        if weight_matrix is not None:
            raise ValueError("a weight_matrix is not supported with Dask")
        if chosen is not None:
            raise ValueError("a loss is not supported with Dask")
        named = {"X": X, "y": y, "weights": weights}
        parts, names, vector, m = fit_blocks(named, basis, intercept, options, cov_type, missing)
        warn_of_rounding(parts)
        return finish(note_dropped(parts, m), names, vector, cov_type, missing)

    whole = Sample(X, y, weights, weight_matrix, clusters=cluster_ids(cov_type))
    require_order(cov_type, whole.X, whole.y)
    used, groups = whole.complete(basis, missing)
    design = used.design(basis, intercept)
    settings = Settings.of(design, whole.X.precision(), **options)
    fit_group = fit_sample if chosen is None else partial(fit_with_loss, fit_sample, chosen)
    parts = []
    for columns, sample in fittable(groups, Sample.size, design, settings):
        ids = sample.cluster_codes()
        for part in fit_group(design, sample, settings.precise() if robust else settings):
            if robust:
                own = sample.responses(part.responses.tolist())
                part = with_scores(part, cov_type, sum_scores(part, cov_type, own, ids))
            part.responses = columns[part.responses]
            parts.append(part)
    warn_of_rounding(parts)
    return finish(note_dropped(parts, whole.m), whole.y.names, whole.y.vector, cov_type, missing)


def _regress_panel(model: PanelModel, rank_tol: float | None) -> PanelFit:
    parts, first = model.fit(rank_tol)
    y, cov_type, stage = model.whole.y, model.cov_type, None
    fit = finish(note_dropped(parts, y.m), y.names, y.vector, cov_type, model.missing)
    if first:
        names = [model.design.names[j] for j in model.endog]
        stage = PanelFit([*first], names, len(names) == 1, fit.cov_type, fit._lenient)
    return PanelFit(**vars(fit), _first_stage=stage)


def _regress_arrays(X: Data, y: Data, ridge: Data, missing: str) -> Fit | None:
    """The default fit of clean arrays, whose design is known from their width and their type.

    On a small problem, working that out anew would take longer than the fit.
    """
    if not (is_plain(X) and is_plain(y) and X.ndim == 2 and 0 < y.ndim < 3):
        return None
    (m, inputs), k = X.shape, y.shape[1] if y.ndim == 2 else 1
    if not (len(y) == m and k and 0 < inputs < min(m, limits.CACHED_INPUTS)):
        return None
    # Gaps in X show only after a pass, which would be wasted on a long matrix.
    drops = missing == "drop" and X.size <= limits.LONE_ENTRIES
    if type(ridge) not in (int, float) or not (drops or missing == "raise"):
        return None
    design, settings = _plain_model(inputs, X.dtype, ridge)
    try:
        if drops:
            parts = _estimate_without_gaps(design, X, y.reshape(m, k), settings)
        else:
            parts = estimate(design, Rows([ones(m), X, y], design.n), Size(m, m), settings)
    except NotFinite:  # The general route names the entry.
        return None
    if not parts:
        return None
    warn_of_rounding(parts)
    return finish(
        parts, ["y"] if y.ndim == 1 else numbered("y", k), y.ndim == 1, "classical", missing
    )


def _estimate_without_gaps(design: Design, X: Array, Y: Array, settings: Settings) -> list[Part]:
    """Fit each response on the rows that it has, unless those are too few."""
    m, constant, parts = len(X), ones(len(X)), []
    known = (Y == Y).T
    for pattern, columns in group_patterns([known]).items():
        count, c = pattern.count(1), columns[0]
        if settings.has_enough_rows(design, size := Size(count, count)):
            own = Y if len(columns) == len(known) else Y[:, columns if columns[1:] else c]
            rows = Rows([constant, X, own], design.n, None if count == m else known[c])
            (part,) = estimate(design, rows, size, settings)
            part.responses = np.array(columns)
            parts.append(part)
    return note_dropped(parts, m)


def _regress_curve(x: Data, y: Data, basis: Basis, ridge: Data, missing: str) -> Fit | None:
    """The same for a basis of one short vector, or None if there is anything to explain or mend."""
    if not (type(x) is type(y) is np.ndarray and x.dtype == y.dtype == np.float64):
        return None
    if not (x.ndim == 1 and x.shape == y.shape and len(x) < limits.LONE_ENTRIES and is_plain(y)):
        return None
    if type(ridge) is not float or ridge or missing != "raise":
        return None
    if type(basis) not in (Polynomial, Spline):
        return None
    table, m = Table("X", x), len(x)
    design = Design(basis, Context(table, True, True))
    if m < design.n:
        return None
    try:
        parts = estimate(
            design, design.rows(table, [y]), Size(m, m), _plain_model(1, x.dtype, 0)[1]
        )
    except NotFinite:
        return None
    if not parts[0].is_settled:
        return None
    warn_of_rounding(parts)
    return finish(parts, ["y"], True, "classical")


@lru_cache(maxsize=32)
def _plain_model(inputs: int, dtype: Any, ridge: float) -> tuple[Design, Settings]:
    table = Table("X", np.empty((0, inputs), dtype))
    design = linear_design(tuple(table.names), False, True)
    return design, Settings.of(design, table.precision(), ridge)


def fit_sample(
    design: Design, sample: Sample, settings: Settings, wide: bool = False
) -> list[Part]:
    """Fit rows in memory. `wide` allows more parameters than rows."""
    size = sample.size()

    def attempt(design: Design) -> list[Part]:
        rows = sample.rows(design)
        own = size
        if isinstance(rows, CorrelatedRows):
            own = Size(size.n, float(np.trace(np.asarray(sample.W))), rows.log_det)
        return estimate(design, rows, own, settings)

    with sample.explaining(design):
        parts = best_attempt(attempt, design, size, settings, wide)
    design = parts[0].design
    if settings.seeks_constant(design) and may_span_constant(design, sample):
        rows = design.rows(sample.X, [ones(sample.m)], sample.weights, sample.W)
        solved = solve_scaled(rows, settings.options, parts[0].geometry.solved)
        return [with_constant(parts[0], solved, settings.options.tolerance)]
    return parts


def note_dropped(parts: Sequence[Part], m: int) -> list[Part]:
    """Say how many of the m rows that were given do not count, if any."""
    for part in parts:
        if dropped := m - part.size.n:
            part.notes = _describe_dropped(dropped, m), *part.notes
    return list(parts)


@lru_cache(maxsize=256)  # Each of many responses may have its own part.
def _describe_dropped(dropped: int, m: int) -> str:
    return f"Dropped {dropped:,} of {m:,} rows."


def finish(
    parts: list[Part], responses: list[str], vector: bool, cov_type: CovType, missing: str = "raise"
) -> Fit:
    """Wrap the parts, and warn of the coefficients that cannot be estimated."""
    if cov_type == "known":
        parts = [replace(part, known=True) for part in parts]
    converged, deficient = True, []
    for part in parts:
        converged = converged and part.converged
        if part.geometry.is_deficient:
            deficient.append(part)
    if not converged:
        warn("the robust fit did not converge; try another loss or scale", RuntimeWarning)
    if deficient:
        lost = reduce(np.logical_or, map(Part.lost_coefficients, deficient))
        names = _listed(parts[0].design, np.flatnonzero(lost))
        warn(
            f"these coefficients cannot be estimated, as their columns are dependent: {names}",
            RankWarning,
        )
    return Fit(parts, responses, vector, str(cov_type), missing == "drop")


def warn_of_rounding(parts: list[Part]) -> None:
    """Warn of columns that are as small as rounding, and that the fit does not need."""
    columns: set[int] = set()
    for part in parts:
        if part.geometry.penalty is None and part.geometry.free is None:
            columns.update(suspected_columns(part))
    if columns:
        warn(
            "these columns are as small as rounding errors and explain no more than chance, so "
            "their coefficients mean nothing; leave them out, or rescale them if they are data: "
            + _listed(parts[0].design, sorted(columns)),
            RankWarning,
        )


def _listed(design: Design, columns: Any) -> str:
    more = f" and {len(columns) - LISTED_NAMES} more" if len(columns) > LISTED_NAMES else ""
    return ", ".join(design.names[j] for j in columns[:LISTED_NAMES]) + more


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)
