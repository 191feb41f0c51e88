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


class Watch:
    """Examines the fits of some responses, with so many parameters each."""

    def __init__(self, Y: Floats, prior: Floats | None, parameters: Array) -> None:
        self.root = np.broadcast_to(1.0, Y.shape) if prior is None else np.sqrt(prior)
        self.few, present = np.maximum(parameters, FEW_ROWS), self.root > 0
        usual, count = _middle(Y, present), present.sum(axis=1)
        self.others = present & (usual != Y)
        self.tied = 2 * self.others.sum(axis=1) < count
        self.tolerated = np.where(usual[:, 0] == 0, 0, FEW_OUTLIERS * count)

    def symptoms(self, members: Array, fitted: Floats, sizes: Floats, scale: Floats) -> Symptoms:
        """For the members' fits, whose absolute weighted residuals are `sizes`."""
        found = Symptoms(*np.zeros((3, len(members)), bool))
        limit = FAR * scale[:, None]
        far = sizes > limit
        rows = np.flatnonzero((far.sum(axis=1) > self.few[members]) | self.tied[members])
        if not len(rows):
            return found
        own, far = members[rows], far[rows]
        fitted, sizes, limit = fitted[rows], sizes[rows], limit[rows]
        root, few, others = self.root[own], self.few[own], self.others[own]
        with np.errstate(all="ignore"):
            rise = rise_of(fitted, root)
            inexact = far & (sizes > EXACT * rise + 64 * limits.U * root * abs(fitted))
        rising = rise > np.maximum(limit, BACKGROUND * rise.max(axis=1, keepdims=True))
        allowed = np.maximum(rising.sum(axis=1) / 2, few)
        found.starved[rows] = (rising & far).sum(axis=1) > allowed
        found.missed[rows] = (rising & inexact).sum(axis=1) > allowed
        found.flat[rows] = (
            self.tied[own]
            & (rising.sum(axis=1) <= few)
            & ((others & ~far).sum(axis=1) <= (others & rising).sum(axis=1))
            & ((others & inexact).sum(axis=1) > self.tolerated[own])
        )
        return found


def rise_of(fitted: Floats, root: Floats) -> Floats:
    """How far each fit departs from its median, times the roots of the weights."""
    return np.where(root > 0, root * abs(fitted - _middle(fitted, root > 0)), 0)


def _middle(values: Floats, present: Array) -> Floats:
    """A column with the upper median of each row."""
    if present.all():
        middle = values.shape[1] // 2
        return np.partition(values, middle, axis=1)[:, middle, None]
    ordered = np.sort(np.where(present, values, np.inf), axis=1)
    return np.take_along_axis(ordered, present.sum(axis=1, keepdims=True) // 2, axis=1)
