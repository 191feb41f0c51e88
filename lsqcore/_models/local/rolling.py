"""`rolling`."""

from __future__ import annotations

import datetime
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from ..._core.types import Array, Data, Indices
from ..._data.checks import as_count
from ..._data.dates import Dates
from ..._data.distributed import in_memory
from ..._data.labels import is_missing
from ..._data.matching import index_dates, is_default_index, require_same_index, require_time_order
from ..._data.table import Table
from ..regression.regress import warn
from ..regression.sample import Sample
from .batches import Subsets
from .fits import DecayedFit, RollingFit, fit_all, warn_of_rank
from .frames import RowLabels
from .keys import Keys, sort_groups, split_keys, unlabelled_rows
from .timeline import Length, Timeline, is_duration, read_length, read_times
from .windows import Spans, Windows

# A row is left out after this many half-lives, when its weight of 1e-301 is about to underflow.
OLDEST_HALF_LIVES = 1000
# A window that expands in time, so that rows at the same time share it.
ALL_TIME = Length(Fraction(2**1023), False)


def rolling(
    X: Data,
    y: Data,
    window: float | str | datetime.timedelta | np.timedelta64 | None,
    *,
    times: Data = None,
    by: Data = None,
    halflife: float | str | datetime.timedelta | np.timedelta64 | None = None,
    min_periods: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    missing: Literal["raise", "drop"] = "raise",
) -> RollingFit:
    """Regress y on X in a moving window, at a cost that does not depend on its length.

    Nothing is ever subtracted, so an observation that has left the window leaves no trace.
    In each group the oldest row must come first, and times that say otherwise raise an error.

    Parameters
    ----------
    X, y, intercept, weights, ridge, penalty, missing
        As in `regress`. A dropped row, or one of weight zero, takes up room in a window but does
        not count towards `min_periods`. A row that is dropped for want of a label or a time is in
        no window, and its own result is NaN.
    window : int, str, timedelta or None
        A count covers the last so many rows. A duration, such as "90D", covers the span
        (t − window, t], with all the rows at time t. With None, the window expands: in time if
        `halflife` counts time, or if there is none and `times` is given; otherwise row by row.
    times : (m,) array_like, optional
        Dates or durations; by default, those in the index of X. If they are given as numbers, then
        `window` and `halflife` are in their units, and do not count rows.
    by : (m,) or (m, keys) array_like, data frame, list of columns, or names, optional
        Labels of groups, each with windows of its own. Their rows may be interleaved.
        A name is that of an index level of X, or of a column, which is then no regressor.
    halflife : float, str or timedelta, optional
        A row's weight is 1 when it is the newest, and halves with each half-life, in rows or in
        time. Such weights do not measure noise, so the result refuses `stderr` and `sigma`.
    min_periods : int, optional
        A row is NaN while its window has fewer observations. The default is `window` if that
        counts rows, and otherwise the number of parameters.

    Returns
    -------
    RollingFit
        It has a row for each row of X, in the same order.

    Examples
    --------
    >>> lsq.rolling([1, 2, 3, 4], [3, 5, 6, 7], 2).params
    array([[nan, nan],
           [ 1.,  2.],
           [ 3.,  1.],
           [ 3.,  1.]])
    >>> lsq.rolling([1, 1, 2, 2], [3, 4, 5, 5], 2, by=["a", "b", "a", "b"]).params[2:]
    array([[1., 2.],
           [3., 1.]])
    """
    X, y, weights, times, by = in_memory(X=X, y=y, weights=weights, times=times, by=by)
    X, labels = (X, None) if by is None else split_keys("by", by, X)
    whole = Sample(X, y, weights)
    index = require_same_index(X=whole.X, y=whole.y, weights=weights, times=times, by=by)
    m, time_name, clock = whole.m, "time", None
    if times is not None:
        time_name, clock = read_times(times, m)
    elif by is None:
        require_time_order(index, "rolling")
    given = clock
    if clock is None and (by is not None or is_duration(window) or is_duration(halflife)):
        clock = index_dates(index)
    length = _read_window(window, clock)
    half = None if halflife is None else read_length("halflife", halflife, clock)
    if length is None and (not half.in_rows if half else given is not None):
        length = ALL_TIME
    if half and isinstance(ridge, str):
        raise ValueError(f"ridge={ridge!r} is not supported with a halflife; give a number")

    is_timed = any(each and not each.in_rows for each in (length, half))
    if given is None and not is_timed and clock is not None and is_missing(clock[:]).any():
        clock = None  # An index with gaps is in the way only if its times are needed.
    absent = _unplaced_rows(labels, clock, missing)
    whole = whole if absent is None else whole.without(absent)
    keys, order, starts = _sort_rows(labels, absent, m)
    used = m - (0 if absent is None else int(absent.sum()))
    timeline = Timeline.of("the index" if given is None else "times", clock, order, starts, used)
    if clock is None and not is_default_index(index):
        _warn_of_index_order(index, keys, timeline, used)

    design = whole.design(None, intercept)
    rows = int(length.amount) if length and length.in_rows else None
    least = (rows or design.n) if min_periods is None else as_count("min_periods", min_periods, 1)
    if rows and least > rows:
        raise ValueError(f"min_periods is {least}, more than the window of {rows}")
    windows = _windows(timeline, length, half)
    fields = fit_all(whole, design, ridge, penalty, missing, windows, least, bool(half))
    row_labels = RowLabels(index, time_name, given, keys, order, starts)
    fits = (DecayedFit if half else RollingFit)._of(fields | {"_labels": row_labels})
    warn_of_rank(fits, least, "the windows that end at rows", None)
    return fits


def _warn_of_index_order(index: Any, keys: Keys | None, timeline: Timeline, used: int) -> None:
    """Warn if the one named level of numbers that is no key, such as `year`, goes back.

    It may number something other than time, and so is no ground for an error.
    """
    taken = (None, *keys.names) if keys else (None,)
    levels = [index.get_level_values(j) for j, name in enumerate(index.names) if name not in taken]
    levels = [level for level in levels if level.dtype.kind in "iuf"]
    if len(levels) != 1:
        return
    name, values = f"the index {levels[0].name!r}", np.asarray(levels[0])
    try:
        Timeline.of(name, values, timeline.order, timeline.starts, used)
    except ValueError as error:
        warn(f"{error}. If that index does not count time, drop its name", UserWarning)


def _read_window(window: Any, times: Dates | Array | None) -> Length | None:
    if window is None:
        return None
    if is_duration(window) or isinstance(times, np.ndarray):
        return read_length("window", window, times)
    return Length(Fraction(as_count("window", window, 1)), True)


def _unplaced_rows(labels: Table | None, times: Dates | Array | None, missing: str) -> Array | None:
    """The rows that are dropped because they lack a label or a time, if there are any."""
    absent = None if times is None else is_missing(times[:])
    if missing != "drop":
        if absent is not None and absent.any():
            raise ValueError(f"times[{absent.argmax()}] is missing")
        return None
    if labels is not None:
        absent = unlabelled_rows(labels) | (False if absent is None else absent)
    return absent if absent is not None and absent.any() else None


def _sort_rows(
    labels: Table | None, absent: Array | None, m: int
) -> tuple[Keys | None, Indices | None, Indices]:
    """The groups, the rows in that order, and where each starts. Absent rows are a last group."""
    keys, order, starts = None, None, np.array([0, m])
    if labels is not None:
        keys, order, starts = sort_groups(labels, None if absent is None else ~absent)
    elif absent is not None:
        order = np.flatnonzero(~absent)
        starts = np.unique([0, len(order)])
    if absent is not None and order is not None:
        order, starts = np.append(order, np.flatnonzero(absent)), np.append(starts, m)
    if order is not None and _is_in_order(order, starts):
        order = None
    return keys, order, starts


def _is_in_order(order: Indices, starts: Indices) -> bool:
    """Whether no row has moved. Those of a group rise, so their first and last show that."""
    firsts, lasts = starts[:-1], starts[1:] - 1
    return not (np.count_nonzero(order[firsts] - firsts) or np.count_nonzero(order[lasts] - lasts))


def _windows(timeline: Timeline, length: Length | None, half: Length | None) -> Subsets:
    order, starts = timeline.order, timeline.starts
    if not half and (length is None or length.in_rows):
        longest = int((starts[1:] - starts[:-1]).max(initial=1))
        return Windows(timeline, min(int(length.amount), longest) if length else longest)
    begins, ends = timeline.spans(length)
    if half is None:
        return Spans(begins, ends, order, order)
    growth = timeline.growth(half)
    recent = timeline.spans(half._replace(amount=OLDEST_HALF_LIVES * half.amount))[0]
    # Under a half-life in rows, age counts from the last of the rows that are tied in time.
    return Spans(np.maximum(begins, recent[ends - 1]), ends, order, order, growth, begins)
