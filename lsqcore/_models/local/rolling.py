"""`rolling`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..._basis.basis import as_count
from ..._core import limits, native, pairs
from ..._core.threads import run
from ..._core.types import Array, Data, Indices
from ..._rows.rows import cut
from ..regression.sample import Sample
from .fits import RollingFit, fit_all, warn_of_rank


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

    fields = fit_all(whole, design, ridge, missing, m, least, count, feed, members)
    warn_of_rank(fields, "the windows that end at rows", None)
    return RollingFit(*fields)


def _fit_cost(n: int, k: int) -> float:
    return limits.MEMBER_COST + 3 * n * (n + k) * (n + 30)
