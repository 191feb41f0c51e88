"""Many small regressions at once: what `rolling` and `grouped` share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native
from ..._core.record import Record
from ..._core.threads import slices
from ..._core.types import Array, Data, Floats, Indices
from ..._data.labels import Codes, is_missing
from ..._data.table import Table, as_column, require_same_index
from ..regression.estimation import Settings
from ..regression.fit import Fit, RankWarning
from ..regression.regress import fit_sample, warn
from ..regression.sample import Sample


class Fits(Record):
    """A regression for each row of the result. Several responses add a last axis.

    Attributes
    ----------
    names : tuple of str
    params, stderr : (fits, parameters) ndarray
        Below full rank the parameters have least norm, and those that cannot be estimated have a
        standard error of NaN.
    sigma, r2 : (fits,) ndarray
        `sigma` is NaN when no degrees of freedom are left, and `r2` when y is constant.
    n, rank : (fits,) ndarray of int
        A fit with too few rows is all NaN, with rank 0.
    """

    names: tuple[str, ...]
    params: Floats
    stderr: Floats
    sigma: Floats
    r2: Floats
    n: Indices
    rank: Indices
    _design: Design
    _responses: list[str]
    _lenient: bool  # whether missing values give missing residuals

    def _residuals(self, X: Data, y: Data, rows: Indices | None) -> Floats:
        require_same_index(X=X, y=y)
        sample = Sample(self._design.read(X), Table("y", y).matched(self._responses))
        params = self.params if self.params.ndim == 3 else self.params[..., None]
        if sample.m != (expected := len(params if rows is None else rows)):
            raise ValueError(f"y must have {expected} rows, not {sample.m}")
        n, result = len(self.names), np.empty((sample.m, params.shape[2]))
        source, exponents = sample.rows(self._design), np.zeros(n + sample.k, np.intc)
        if not self._lenient:
            with sample.explaining(self._design):
                source.measure()
        for part in slices(sample.m, 1 + limits.BUILT_CHUNK_BYTES // (8 * params[:1].size + 8)):
            data, own = source.dense(exponents, part), params[part if rows is None else rows[part]]
            result[part] = data[:, n:] - np.einsum("ij,ijk->ik", data[:, :n], own)
        if rows is not None:
            result[rows < 0] = np.nan
        return result if self.params.ndim == 3 else result[:, 0]


class RollingFit(Fits):
    """The result of `rolling`: a `Fits` with a row for the window that ends at each observation."""

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return each observation's residual under the window that ends there."""
        return self._residuals(X, y, None)


class GroupedFit(Fits):
    """The result of `grouped`: a `Fits` with a row for each of the sorted labels in `groups`."""

    groups: Array

    def residuals(self, X: Data, y: Data, groups: Data) -> Floats:
        """Return each observation's residual under the fit of its group."""
        require_same_index(X=X, y=y, groups=groups)
        column = as_column("groups", groups)
        codes = Codes(column, self.groups)[:]
        unknown = column[:][codes < 0] if (codes < 0).any() else codes[:0]
        for label in unknown[~(is_missing(unknown) & self._lenient)][:1].tolist():
            raise ValueError(f"groups has the unseen label {label!r}")
        return self._residuals(X, y, codes)


def fit_all(
    whole: Sample,
    design: Design,
    ridge: Data,
    missing: str,
    size: int,
    least: int,
    count: Callable[[Array | None], Indices],
    feed: Callable[[Sample, Callable[[], Any]], None],
    members: Callable[[int], slice | Indices],
) -> tuple[Any, ...]:
    """The fields of `Fits`: `feed` gives batches the summaries, and `members` the rows of one."""
    if not design.n:
        raise ValueError("there is nothing to fit: X has no columns, and there is no intercept")
    settings, pieces = Settings.of(design, whole.X.precision(), ridge), []
    for columns, sample in whole.complete(None, missing)[1]:
        with sample.explaining(design):
            sample.rows(design).measure()
        counts, rank = count(sample.present), np.zeros(size, np.intp)
        params, stderr = np.empty((2, size, design.n, sample.k))
        statistics = np.empty((2, size, sample.k))
        outputs = least, counts, params, stderr, statistics, rank
        feed(sample, partial(native.kernels.Batch, settings.options, *outputs))

        for i in np.flatnonzero(rank < 0).tolist():
            fit = Fit(
                fit_sample(design, sample[members(i)], settings, True), sample.y.names, False, ""
            )
            params[i], statistics[1, i], rank[i] = fit.params, fit.r2, fit.rank
            stderr[i], statistics[0, i] = (
                (fit.stderr, fit.sigma) if fit.df_resid > 0 else (np.nan,) * 2
            )
        shared = (np.broadcast_to(a[:, None], (size, sample.k)) for a in (counts, rank))
        pieces.append((columns, [params, stderr, *statistics, *shared]))

    arrays = pieces[0][1]
    if len(pieces) > 1:
        order = np.argsort(np.concatenate([columns for columns, _ in pieces]))
        arrays = [
            np.concatenate(a, -1)[..., order] for a in zip(*(p for _, p in pieces), strict=True)
        ]
    arrays = [a[..., 0] if whole.y.vector else a for a in arrays]
    return tuple(design.names), *arrays, design, whole.y.names, missing == "drop"


def warn_of_rank(fields: tuple[Any, ...], what: str, labels: Array | None) -> None:
    names, params, rank = fields[0], fields[1], fields[6]
    short = rank < len(names)
    short[short] = ~np.isnan(params[:, 0][short])
    if short.any():
        found = np.flatnonzero(short.reshape(len(short), -1).any(axis=1))
        first = (found[:5] if labels is None else labels[found[:5]]).tolist()
        more = f" and {len(found) - 5} more" if len(found) > 5 else ""
        warn(
            f"some coefficients cannot be estimated in {what} {first}{more}; see .rank",
            RankWarning,
        )
