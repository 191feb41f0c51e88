"""Whether the median residual has ceased to measure the noise that matters to a robust fit.

It does so on a dark background, or with responses that are mostly zero. The share of outliers does
not tell that from a good fit with many of them; where they lie does.
"""

from __future__ import annotations

from typing import Any, NamedTuple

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
        self.root = None if prior is None else np.sqrt(prior)
        self.few, usual = np.maximum(parameters, FEW_ROWS), _middle(Y, self.root)
        count = Y.shape[1] if prior is None else np.count_nonzero(prior, axis=1)
        self.others = usual != Y if prior is None else (usual != Y) & (prior > 0)
        self.tied = 2 * _count(self.others) < count
        self.tolerated = np.where(usual[:, 0] == 0, 0, FEW_OUTLIERS * count)

    def symptoms(self, members: Any, fitted: Floats, sizes: Floats, scale: Floats) -> Symptoms:
        """For the members' fits, whose absolute weighted residuals are `sizes`.

        Each stage follows only if some fit may have a symptom. NumPy's warnings must be off.
        """
        healthy, limit = np.zeros(len(scale), bool), FAR * scale[:, None]
        far, few, tied = sizes > limit, self.few[members], self.tied[members]
        if not np.count_nonzero((_count(far) > few) | tied):
            return Symptoms(healthy, healthy, healthy)
        root = None if self.root is None else self.root[members]
        rise = rise_of(fitted, root)
        rising = rise > np.maximum(limit, BACKGROUND * np.maximum.reduce(rise, axis=1)[:, None])
        allowed = np.maximum((risen := _count(rising)) / 2, few)
        starved = _count(rising & far) > allowed
        if not np.count_nonzero(starved | tied):
            return Symptoms(healthy, healthy, healthy)
        rounding = 64 * limits.U * (1 if root is None else root) * abs(fitted)
        inexact, others = far & (sizes > EXACT * rise + rounding), self.others[members]
        flat = (
            tied
            & (risen <= few)
            & (_count(others & ~far) <= _count(others & rising))
            & (_count(others & inexact) > self.tolerated[members])
        )
        return Symptoms(starved, _count(rising & inexact) > allowed, flat)


def _count(marks: Array) -> Array:
    return np.add.reduce(marks, axis=1)


def rise_of(fitted: Floats, root: Floats | None) -> Floats:
    """How far each fit departs from its median, times the roots of the weights if there are any."""
    rise = abs(fitted - _middle(fitted, root))
    return rise if root is None else np.where(root > 0, root * rise, 0)


def _middle(values: Floats, root: Floats | None) -> Floats:
    """A column with the upper median of each row, among the entries that have weight."""
    if root is None or root.all():
        middle, parted = values.shape[1] // 2, values.copy()
        parted.partition(middle)
        return parted[:, middle, None]
    ordered = np.sort(np.where(root > 0, values, np.inf), axis=1)
    return np.take_along_axis(ordered, _count(root > 0)[:, None] // 2, axis=1)
