"""The noise in the signal of a robust fit, where that is well above the noise of its background.

Counts are the usual case. The median residual then belongs to the background, while most parameters
are determined by the few rows of the signal, so errors that rest on it would be far too small.
"""

from __future__ import annotations

import numpy as np

from ..._core.types import Array, Floats
from .collapse import rise_of

# The median of |z| for normal noise.
NORMAL_MAD = 0.6744897501960817
# A fit has a background if its rise is spread over less than this share of the rows.
SIGNAL_SHARE = 0.5
# Residuals count for at most this many scales in the test, so that a spike proves nothing.
MOST_SCORE = 3
# They must grow with the rise by this many standard deviations of the test.
EVIDENCE = 2
# The signal's noise is measured at this quantile or below, so a quarter of it may be outliers.
HIGHEST_QUANTILE = 0.75


def signal_noise(
    fitted: Floats, sizes: Floats, scale: Floats, prior: Floats | None, parameters: Array
) -> Floats:
    """For each problem, the deviation of the noise where the fit rises, or 0 if it seems even.

    `sizes` are the absolute weighted residuals. The test is a score test for a trend in their
    variance, and the estimate is their median, with each row weighted by its rise.
    """
    present = np.ones(sizes.shape, bool) if prior is None else prior > 0
    noise, rise = np.zeros(len(sizes)), rise_of(fitted, None if prior is None else np.sqrt(prior))
    rise /= rise.max(axis=1, keepdims=True)
    count, signal_rows = present.sum(axis=1), rise.sum(axis=1) ** 2 / _dot(rise, rise)
    if not len(k := np.flatnonzero(signal_rows < SIGNAL_SHARE * count)):
        return noise
    a, b = (
        present[k] * (v - (v.sum(axis=1) / count[k])[:, None])
        for v in (np.sqrt(rise[k]), np.minimum(sizes[k] / scale[k, None], MOST_SCORE) ** 2)
    )
    k = k[_dot(a, b) > EVIDENCE * np.sqrt(_dot(a, a) * _dot(b, b) / count[k])]
    order = np.argsort(sizes[k], axis=1)
    below = rise[k[:, None], order].cumsum(axis=1)
    # The fit passes through about as many of these rows as it has parameters. They are skipped.
    quantile = np.minimum((1 + parameters / signal_rows) / 2, HIGHEST_QUANTILE)[k]
    place = np.sum(below < quantile[:, None] * below[:, -1:], axis=1)
    noise[k] = sizes[k, order[np.arange(len(k)), place]] / NORMAL_MAD
    return noise


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)
