"""`rolling`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._core import limits, native, pairs
from ..._core.threads import run
from ..._core.types import Array, Data, Indices
from ..._data.checks import as_count
from ..._data.matching import require_same_index, require_time_order
from ..._rows.rows import Rows, cut
from ..regression.sample import Sample
from .batches import Revisit, join_ranges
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
    penalty: Data = None,
    missing: Literal["raise", "drop"] = "raise",
) -> RollingFit:
    """Regress y on X in a moving window, at a cost that does not depend on its length.

    Nothing is ever subtracted, so an observation that has left the window leaves no trace.
    The oldest row must come first, and an index of dates that says otherwise raises an error.

    Parameters
    ----------
    X, y, intercept, weights, ridge, penalty, missing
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
    require_time_order(require_same_index(X=whole.X, y=whole.y, weights=weights), "rolling")
    m, design = whole.m, whole.design(None, intercept)
    length = m + limits.WINDOW_BLOCK if window is None else as_count("window", window, 1)
    least = design.n if window is None else length
    least = least if min_periods is None else as_count("min_periods", min_periods, 1)
    if window is not None and least > length:
        raise ValueError(f"min_periods is {least}, more than the window of {length}")
    windows = Windows(m, min(length, m + limits.WINDOW_BLOCK))
    fits = RollingFit(**fit_all(whole, design, ridge, penalty, missing, windows, least))
    warn_of_rank(fits, "the windows that end at rows", None)
    return fits


@dataclass(frozen=True)
class Windows:
    """The runs of `length` rows that end at each of `size` rows; shorter at the start."""

    size: int
    length: int

    def members(self, t: int) -> slice:
        return slice(max(0, t - self.length + 1), t + 1)

    def counts(self, present: Array | None) -> Indices:
        m, length = self.size, self.length
        total = np.arange(1, m + 1) if present is None else np.cumsum(present)
        total[length:] = length if present is None else total[length:] - total[: max(m - length, 0)]
        return total

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        m, length, block = self.size, self.length, min(self.length, limits.WINDOW_BLOCK)
        source, middles = read(None), None
        chunk, n, k = source.chunk(slice(0, m)), source.n, source.k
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
        cost = limits.MEMBER_COST + 3 * n * (n + k) * (n + 30)
        run(
            lambda p: native.kernels.fit_windows(
                new_batch(), chunk, p.start, p.stop, length, block, middles
            ),
            cut(m, cost, unit=block, most=limits.WINDOW_CHUNK_ROWS),
        )

    def revisit(self, chosen: Indices) -> Revisit:
        """A run holds the windows that end within half a length, or all the short ones."""
        keys = np.where(chosen < self.length, 0, chosen // max(self.length // 2, 1))
        _, firsts, runs = np.unique(keys, return_index=True, return_inverse=True)
        lasts = chosen[np.append(firsts[1:], len(chosen)) - 1]
        begins = np.maximum(chosen[firsts] - self.length + 1, 0)
        rows, starts = join_ranges(begins, lasts + 1)
        positions = chosen - begins[runs] + starts[runs]
        return Revisit(rows, starts, lasts, runs, Windows(len(rows), self.length), positions)
