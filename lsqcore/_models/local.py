"""Many small regressions at once: `rolling` and `grouped`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from .._basis.basis import as_count
from .._basis.design import Design
from .._core import limits, native, pairs
from .._core.labels import Codes, is_missing, sort_labels
from .._core.record import Record
from .._core.rows import Chunk, cut
from .._core.table import Table, as_column, require_same_index
from .._core.threads import run, slices
from .._core.types import Array, Data, Floats, Indices, Pairs
from .estimation import Settings
from .fit import Fit, RankWarning
from .regression import fit_sample, warn
from .sample import Sample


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


def rolling(
    X: Data,
    y: Data,
    window: int | None,
    *,
    min_periods: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    ridge: Data = 0.0,
    missing: Literal["raise", "drop"] = "raise",
) -> RollingFit:
    """Regress y on X in a moving window, at a cost that does not depend on its length.

    Nothing is ever subtracted, so an observation that has left the window leaves no trace.

    Parameters
    ----------
    X, y, intercept, weights, ridge, missing
        As in `regress`. A dropped row, or one of weight zero, takes up room in a window but does
        not count towards `min_periods`.
    window : int or None
        Row t of the result covers observations t − window + 1 to t. With None, the window expands.
    min_periods : int, optional
        A row is NaN while its window has fewer observations. The default is `window`, or for an
        expanding window the number of parameters.

    Returns
    -------
    RollingFit

    Examples
    --------
    >>> lsq.rolling([1, 2, 3, 4], [3, 5, 6, 7], 2).params
    array([[nan, nan],
           [ 1.,  2.],
           [ 3.,  1.],
           [ 3.,  1.]])
    """
    whole = Sample(X, y, weights)
    m, design = whole.m, whole.design(None, intercept)
    length = m + limits.WINDOW_BLOCK if window is None else as_count("window", window, 1)
    least = design.n if window is None else length
    least = least if min_periods is None else as_count("min_periods", min_periods, 1)
    if window is not None and least > length:
        raise ValueError(f"min_periods is {least}, more than the window of {length}")
    length = min(length, m + limits.WINDOW_BLOCK)
    block = min(length, limits.WINDOW_BLOCK)

    def count(present: Array | None) -> Indices:
        total = np.arange(1, m + 1) if present is None else np.cumsum(present)
        total[length:] = length if present is None else total[length:] - total[: max(m - length, 0)]
        return total

    def feed(sample: Sample, new_batch: Callable[[], Any]) -> None:
        chunk, n, k = sample.rows(design).chunk(slice(0, m)), design.n, sample.k
        middles = None
        if length >= 2 * block:
            starts = np.append(np.arange(0, m, block), m)
            items = np.zeros((len(starts), n + 1, n + k, 2))
            run(
                lambda p: native.kernels.summarize_segments(
                    chunk, n, starts[p.start :], items[1:][p]
                ),
                cut(len(starts) - 1, block * n * (n + k), unit=1),
            )
            middles = pairs.window_sums(items, length // block - 1)
        run(
            lambda p: native.kernels.fit_windows(
                new_batch(), chunk, p.start, p.stop, length, block, middles
            ),
            cut(m, _fit_cost(n, k), unit=block, most=limits.WINDOW_CHUNK_ROWS),
        )

    def members(t: int) -> slice:
        return slice(max(0, t - length + 1), t + 1)

    fields = _fit_all(whole, design, ridge, missing, m, least, count, feed, members)
    _warn(fields, "the windows that end at rows", None)
    return RollingFit(*fields)


def grouped(
    X: Data,
    y: Data,
    groups: Data,
    *,
    min_periods: int = 1,
    intercept: bool = True,
    weights: Data = None,
    ridge: Data = 0.0,
    missing: Literal["raise", "drop"] = "raise",
) -> GroupedFit:
    """Regress y on X separately in each group. The rows may come in any order.

    Parameters
    ----------
    X, y, intercept, weights, ridge, missing
        As in `regress`.
    groups : (m,) array_like
        A label for each row.
    min_periods : int, default 1
        A group with fewer observations is NaN.

    Returns
    -------
    GroupedFit

    Examples
    --------
    >>> fits = lsq.grouped([1, 1, 2, 2], [3, 4, 5, 5], ["a", "b", "a", "b"])
    >>> fits.groups, fits.params
    (array(['a', 'b'], dtype=object), array([[1., 2.],
           [3., 1.]]))
    """
    require_same_index(X=X, y=y, groups=groups)
    whole, column = Sample(X, y, weights), as_column("groups", groups)
    if len(column) != whole.m:
        raise ValueError(f"groups must have {whole.m} labels, one a row, not {len(column)}")
    labelled = None
    if missing == "drop" and (unlabelled := is_missing(column[:])).any():
        whole, labelled = whole.without(unlabelled), ~unlabelled
    labels, order, starts = sort_labels("groups", column, labelled)
    design = whole.design(None, intercept)

    def count(present: Array | None) -> Indices:
        if present is None:
            return np.diff(starts)
        return np.add.reduceat(present[order], starts[:-1], dtype=np.intp)

    def feed(sample: Sample, new_batch: Callable[[], Any]) -> None:
        n, k = design.n, sample.k
        height = 1 + limits.BUILT_CHUNK_BYTES // (16 * (n + k))

        def chunk(rows: Indices) -> Chunk:
            return sample[rows].rows(design).chunk(slice(0, len(rows)))

        def item(rows: Indices) -> Pairs:
            items = pairs.zeros(1, n + 1, n + k)
            native.kernels.summarize_segments(chunk(rows), n, np.array([0, len(rows)]), items)
            return items[0, :]

        def task(part: slice) -> None:
            own = starts[part.start : part.stop + 1]
            rows = order[own[0] : own[-1]]
            if len(rows) <= 2 * height:
                new_batch().fit_segments(chunk(rows), own - own[0], part.start)
            else:  # One group, which is not copied whole.
                total = pairs.zeros(n + 1, n + k)
                pieces = [rows[piece] for piece in slices(len(rows), height)]
                run(item, pieces, partial(native.kernels.accumulate, total))
                new_batch().fit_item(total, part.start)

        edges = np.searchsorted(starts, np.append(np.arange(0, len(order), height), len(order)))
        edges = np.union1d(edges, np.flatnonzero(np.diff(starts) > height))
        run(task, list(map(slice, edges[:-1], edges[1:])))

    def members(g: int) -> Indices:
        return order[starts[g] : starts[g + 1]]

    least = as_count("min_periods", min_periods, 1)
    fields = _fit_all(whole, design, ridge, missing, len(labels), least, count, feed, members)
    _warn(fields, "the groups", labels)
    fields += (labels,)
    return GroupedFit(*fields)


def _fit_cost(n: int, k: int) -> float:
    return limits.MEMBER_COST + 3 * n * (n + k) * (n + 30)


def _fit_all(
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


def _warn(fields: tuple[Any, ...], what: str, labels: Array | None) -> None:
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
