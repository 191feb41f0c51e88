"""Whether the median residual has ceased to measure the noise that matters to a robust fit.

It does so on a dark background, or with responses that are mostly zero. The share of outliers does
not tell that from a good fit with many of them; where they lie does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import limits
from ..._core.types import Array, Floats

# A residual, or a rise of the fit above its median, is large beyond this many scales.
FAR = 5
# A rise below this share of the highest belongs to the background, however small the scale.
BACKGROUND = 1e-3
# So many rows, or as many as there are parameters, are too few to judge by.
FEW_ROWS = 4
# A residual below this share of that rise counts as zero, even from a function in float32.
EXACT = 1e-5
# A constant other than zero is an exact fit if at most this share of the rows miss it.
FEW_OUTLIERS = 0.2

COLLAPSED = (
    "most residuals are (nearly) equal or zero, so their median does not measure the noise in the "
    "rows that determine the fit; give scale=, or weights that even out the noise"
)


class Symptoms(NamedTuple):
    """Each has an entry for each problem."""

    starved: Array  # Most rows where the fit rises are outliers by this scale.
    missed: Array  # That holds even without those which are fitted but for rounding.
    flat: Array  # The fit is one repeated response, and calls all others outliers.


def symptoms(
    Y: Floats, fitted: Floats, sizes: Floats, scale: Floats, prior: Floats | None, parameters: Array
) -> Symptoms:
    """Examine fits whose absolute weighted residuals are `sizes`."""
    found = Symptoms(*np.zeros((3, len(Y)), bool))
    limit = FAR * scale[:, None]
    far = sizes > limit
    if not len(rows := np.flatnonzero(far.any(axis=1))):
        return found
    Y, fitted, sizes, limit, far = (a[rows] for a in (Y, fitted, sizes, limit, far))
    root = np.ones(Y.shape) if prior is None else np.sqrt(prior[rows])
    present, few = root > 0, np.maximum(parameters[rows], FEW_ROWS)
    count = present.sum(axis=1)

    def middle(values: Floats) -> Floats:
        ordered = np.sort(np.where(present, values, np.inf), axis=1)
        return np.take_along_axis(ordered, count[:, None] // 2, axis=1)

    with np.errstate(all="ignore"):
        rise = root * abs(fitted - middle(fitted))
        inexact = far & (sizes > EXACT * rise + 64 * limits.U * root * abs(fitted))
    highest = rise.max(axis=1, where=present, initial=0, keepdims=True)
    rising = rise > np.maximum(limit, BACKGROUND * highest)
    allowed = np.maximum(rising.sum(axis=1) / 2, few)
    found.starved[rows] = (rising & far).sum(axis=1) > allowed
    found.missed[rows] = (rising & inexact).sum(axis=1) > allowed

    usual = middle(Y)
    others = present & (usual != Y)
    found.flat[rows] = (
        (2 * others.sum(axis=1) < count)
        & (rising.sum(axis=1) <= few)
        & ((others & ~far).sum(axis=1) <= (others & rising).sum(axis=1))
        & ((others & inexact).sum(axis=1) > np.where(usual[:, 0] == 0, 0, FEW_OUTLIERS * count))
    )
    return found
