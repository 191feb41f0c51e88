"""`regress`."""

from __future__ import annotations

import os
import sys
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ..._basis.basis import Basis
from ..._basis.design import Design
from ..._core.types import Data
from ..._data.distributed import is_dask, reduce_blocks
from ..._data.labels import factorize
from ..._data.table import as_column, require_same_index
from ..._rows.correlated import CorrelatedRows
from .estimation import Settings, best_attempt, estimate
from .fit import Fit, RankWarning
from .part import Part
from .robust import Cluster, CovType, is_robust, sum_scores, with_scores
from .sample import Sample, Size
from .totals import Totals


def regress(
    X: Data,
    y: Data,
    *,
    basis: Basis | None = None,
    intercept: bool = True,
    weights: Data = None,
    weight_matrix: Data = None,
    ridge: Data = 0.0,
    bounds: Data = None,
    eq: Data = None,
    ineq: Data = None,
    cov_type: CovType = "classical",
    missing: Literal["raise", "drop"] = "raise",
    rank_tol: float | None = None,
) -> Fit:
    """Fit a linear model, with full inference.

    Parameters
    ----------
    X : (m,) or (m, inputs) array_like, sparse matrix, data frame or Dask collection
    y : (m,) or (m, k) array_like, series or data frame
    basis : Basis, optional
        The functions of X to fit. By default, its columns.
    intercept : bool, default True
    weights, weight_matrix, rank_tol
        As in `lstsq`.
    ridge, bounds, eq, ineq
        As in `lstsq`, for `Fit.coef`. The intercept is free.
    cov_type : {"classical", "known", "hc0", "hc1", "hc2", "hc3"}, HAC or Cluster
        "known" takes the weights as the true 1/variance, and uses normal quantiles. The others use
        Student's t.
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out incomplete rows, separately for each column of y.

    Returns
    -------
    Fit

    Warns
    -----
    RankWarning
        If some coefficients cannot be estimated. They take the values of least norm.

    Examples
    --------
    >>> fit = lsq.regress([0, 1, 2, 3], [1, 3, 4, 8])
    >>> fit.params, fit.stderr.round(3), fit.predict([10])
    (array([0.7, 2.2]), array([0.794, 0.424]), array([22.7]))
    """
    robust, ids = is_robust(cov_type), getattr(cov_type, "ids", None)
    if robust and weight_matrix is not None:
        raise ValueError("robust errors are not supported with a weight_matrix")
    limits = {"ridge": ridge, "bounds": bounds, "eq": eq, "ineq": ineq, "rank_tol": rank_tol}
    if is_dask(X, y, weights):
        if weight_matrix is not None:
            raise ValueError("a weight_matrix is not supported with Dask")
        return _regress_blocks(X, y, weights, basis, intercept, limits, cov_type, missing)

    whole = Sample(X, y, weights, weight_matrix)
    used, groups = whole.complete(basis, missing)
    design = used.design(basis, intercept)
    settings = Settings.of(design, whole.X.precision(), **limits)
    if isinstance(cov_type, Cluster):
        require_same_index(X=X, y=y, ids=ids)
        ids = cluster_codes(ids, used)
    parts = []
    for columns, sample in groups:
        for part in fit_sample(design, sample, settings):
            if robust:
                part = with_scores(
                    part,
                    cov_type,
                    sum_scores(part, cov_type, sample.responses(part.responses.tolist()), ids),
                )
            parts.append(replace(part, responses=columns[part.responses]) if groups[1:] else part)
    return finish(parts, whole.y.names, whole.y.vector, cov_type, missing)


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
        return best_attempt(attempt, design, size, settings, wide)


def cluster_codes(ids: Data, sample: Sample) -> Any:
    column = as_column("ids", ids)
    if len(column) != sample.m:
        raise ValueError(f"ids must have {sample.m} entries, one a row, not {len(column)}")
    return factorize("ids", column, sample.present)[1]


def finish(
    parts: list[Part], responses: list[str], vector: bool, cov_type: CovType, missing: str = "raise"
) -> Fit:
    """Wrap the parts, and warn of the coefficients that cannot be estimated."""
    if cov_type == "known":
        parts = [replace(part, known=True) for part in parts]
    lost = np.zeros(parts[0].design.n, bool)
    for part in parts:
        if part.geometry.rank < part.geometry.solved.n:
            lost |= np.isnan(part.whiten_contrasts(None)[0]).any(axis=1)
    if np.count_nonzero(lost):
        names = [name for name, gone in zip(parts[0].design.names, lost, strict=True) if gone]
        listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if names[30:] else "")
        warn(
            f"these coefficients cannot be estimated, as their columns are dependent: {listed}",
            RankWarning,
        )
    return Fit(parts, responses, vector, str(cov_type), missing == "drop")


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)


def _regress_blocks(
    X: Data,
    y: Data,
    weights: Data,
    basis: Basis | None,
    intercept: bool,
    limits: dict[str, Any],
    cov_type: CovType,
    missing: str,
) -> Fit:
    """One pass over Dask collections, and another for robust errors."""
    named = {"X": X, "y": y, "weights": weights}
    count = (len(y.columns) if hasattr(y, "columns") else np.shape(y)[1]) if np.ndim(y) == 2 else 1
    groups = [[c] for c in range(count)] if missing == "drop" else [list(range(count))]
    parts, names = [], []
    for columns in groups:
        read = partial(_read_block, basis, missing, columns)
        totals = reduce_blocks(partial(_block_totals, read, basis), named)
        names += totals.responses
        for part in totals.estimate(intercept, limits):
            if is_robust(cov_type):
                bare = Cluster(None) if isinstance(cov_type, Cluster) else cov_type
                scores = partial(_block_scores, read, part, bare)
                sums = reduce_blocks(scores, named | {"ids": getattr(cov_type, "ids", None)})
                part = with_scores(part, cov_type, sums)
            parts.append(replace(part, responses=np.array(columns)[part.responses]))
    return finish(parts, names, totals.vector, cov_type, missing)


def _read_block(basis: Basis | None, missing: str, columns: list[int], *block: Data) -> Sample:
    return Sample(*block).responses(columns).complete(basis, missing)[0]


def _block_totals(read: Any, basis: Basis | None, *block: Data) -> Totals:
    return Totals.of(basis, read(*block))


def _block_scores(read: Any, part: Part, cov_type: CovType, *block: Data) -> Any:
    sample, ids = read(*block[:3]), None if block[3] is None else as_column("ids", block[3])
    return sum_scores(part, cov_type, sample.responses(part.responses.tolist()), ids)
