"""A natural cubic spline, held as its values and slopes at the knots.

That form stays accurate however close the knots are, which second derivatives would not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import limits
from ..._core.threads import slices
from ..._core.types import Floats
from .points import difference, sort_keys

# The straight end pieces of a B-spline reach this many times the range of the data. Beyond them,
# rounding errors grow as a cubic.
STRAIGHT_REACH = 100


@dataclass(frozen=True)
class Hermite:
    knots: Floats  # distinct and sorted, with a last axis of one or two words
    values: Floats
    slopes: Floats

    def __call__(self, x: Floats) -> Floats:
        """The values at numbers of one or two words. Beyond the ends the spline is straight."""
        width, last = max(x.shape[1], self.knots.shape[1]), len(self.knots) - 1
        keys, result = sort_keys(self.knots, width), np.empty(len(x))
        for part in slices(len(x), limits.MOST_CHUNK_ROWS):
            above = np.searchsorted(keys, sort_keys(x[part], width), "right")
            left, right = np.maximum(above - 1, 0), np.minimum(above, last)
            offset, inside = difference(x[part], self.knots[left]), left < right
            gap = np.where(inside, difference(self.knots[right], self.knots[left]), 1)
            share = np.where(inside, offset, 0) / gap
            rise = self.values[right] - self.values[left]
            lead, lag = rise - gap * self.slopes[left], rise - gap * self.slopes[right]
            bend = share**2 * (lead + (1 - share) * (lead + lag))
            result[part] = self.values[left] + (offset * self.slopes[left] + bend)
        return result

    def to_bsplines(self) -> tuple[Floats, Floats]:
        """The knots and the coefficients of cubic B-splines, with a straight piece at each end."""
        inner, first = np.unique(self.knots[:, 0], return_index=True)
        reach = STRAIGHT_REACH * (self.knots[-1, 0] - self.knots[0, 0])
        knots = np.r_[inner[0] - reach, inner, inner[-1] + reach]
        values, slopes = self(knots[:, None]), np.pad(self.slopes[first], 1, "edge")

        # A coefficient is the blossom of the spline at three successive knots. The second
        # derivative at the middle one comes from the longer piece beside it.
        gaps, rises = np.diff(knots), np.diff(values)
        before, after, slope = gaps[:-1], gaps[1:], slopes[1:-1]
        from_before = (before * (2 * slope + slopes[:-2]) - 3 * rises[:-1]) * (after / before)
        from_after = (3 * rises[1:] - after * (2 * slope + slopes[2:])) * (before / after)
        bend = np.where(before > after, from_before, from_after)
        bend[[0, -1]] = 0
        middle = values[1:-1] + ((after - before) * slope - bend) / 3
        start, end = values[0] + gaps[0] * slopes[0] / 3, values[-1] - gaps[-1] * slopes[-1] / 3
        return np.pad(knots, 3, "edge"), np.r_[values[0], start, middle, end, values[-1]]
