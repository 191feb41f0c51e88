"""The ridge that minimizes rss/(m − edf)², by generalized cross-validation.

The kernels' `Spectrum` gives the score as a function of one ridge. Several penalties are chosen in
turn, each with the others held fixed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.cancellation import THREADING
from .._core.search import FINE_STEP, TOLERANCE, minimize_on_log_scale
from .._core.types import Floats
from .._rows.summary import Summary


def choose_ridges(
    data: Summary, m: int, penalties: Sequence[Summary] | None, has_units: bool = True
) -> Floats:
    """For each response, the ridge of each penalty. `data` has m rows, and None is the identity.

    Columns that are rounded combinations of others have no units of their own to be respected.
    """
    if m < 1:
        raise ValueError("ridge='gcv' needs at least one row")
    spread = None
    if penalties is None:
        penalties = [identity_summary(np.ones(data.n))]
        spread = limits.PLAIN_GCV_SPREAD if has_units else math.inf
    terms, balanced = [data, *penalties], [_balance(data, penalty) for penalty in penalties]
    first = _spectrum(terms, m, balanced, 0, spread)
    return np.array([_descend(terms, m, balanced, first, c) for c in range(data.k)])


def identity_summary(diagonal: Floats) -> Summary:
    """The summary of the rows of the identity matrix where `diagonal` is 1."""
    summary = Summary.zeros(len(diagonal), 0)
    summary.G.reshape(-1, 2)[:: len(diagonal) + 1, 0] = summary.squares[:, 0] = diagonal
    return summary


def _spectrum(
    terms: list[Summary], m: int, ridges: list[float], varied: int, spread: float | None = None
) -> Any:
    return native.kernels.Spectrum(terms, [1.0, *ridges], 1 + varied, m, spread, THREADING)


def _descend(
    terms: list[Summary], m: int, balanced: list[float], first: Any, response: int
) -> list[float]:
    """Choose each ridge in turn, until a whole round gains next to nothing."""
    ridges = list(balanced)
    ridges[0], score = _best(first, balanced[0], response)
    before = math.inf
    for turn in range(1, len(ridges) * limits.MOST_GCV_ROUNDS if ridges[1:] else 0):
        j = turn % len(ridges)
        if j == 0:
            if not score < (1 - limits.LEAST_GCV_GAIN) * before:
                break
            before = score
        ridges[j] = balanced[j]
        ridges[j], score = _best(_spectrum(terms, m, ridges, j), balanced[j], response)
    return ridges


def _balance(data: Summary, penalty: Summary) -> float:
    """The ridge at which a typical column has as much of its length in each part."""
    bits = native.kernels.balanced_ridge_bits(data, penalty)
    if abs(bits) > limits.MOST_RIDGE_BITS:
        raise ValueError("the ridge would be out of the range of float64; rescale the columns")
    return 2.0**bits


def _best(spectrum: Any, unit: float, response: int) -> tuple[float, float]:
    """The best ridge and its score, for a spectrum whose variable is a multiple of `unit`.

    The score is flat at its minimum, so where the search stops depends on rounding. The zero of the
    slope is sharp, which gives every spelling of a problem the same ridge.
    """
    score = partial(spectrum.score, response)
    low, high = spectrum.span(response)
    t = minimize_on_log_scale(score, low, high, step=FINE_STEP)
    for width in 4 * TOLERANCE, 100 * TOLERANCE**2:
        left, right = (spectrum.slope(response, t * (1 + side * width)) for side in (-1, 1))
        if left < 0 < right:
            t *= 1 + width * (left + right) / (left - right)
    return t * unit, score(t)
