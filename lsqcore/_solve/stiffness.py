"""Weights so unequal that they hide what the light rows determine.

One row of weight 1e40 makes the weighted columns parallel to 1e-20. The rank rule then discards
directions that the data fixes perfectly well, and no factor of the normal matrix can recover them
(Björck 1996, section 4.4). Such weights stand for equality constraints, so the user is sent there.
"""

import numpy as np

from .._core import limits, native
from .._core.types import Array
from .._rows.panels import Panel
from .._rows.rows import Rows
from .options import Tolerance
from .rank import Pivoted, singular_values


def require_visible_rank(rows: Rows, rank: int, tolerance: Tolerance, misfit: float = 1.0) -> None:
    """Raise ValueError if the rows have more than this `rank` once their weights are made equal.

    In an ill-conditioned matrix, ordinary weights move some singular values across the
    tolerance, so only one from far above it counts. This takes another summary, but only below
    full rank and if the roots of the weights differ by as much as a gap. Equal weights multiply the
    `misfit` of the dependent unit columns by at most that ratio, so exact relations need no check.
    """
    if rows.weights is None or rank >= min(rows.m, rows.n):
        return
    lightest, heaviest = _extreme_roots(rows)
    magnified = (misfit + limits.EXACT_MISFIT) * heaviest
    if not native.kernels.has_gap(heaviest, lightest) or magnified < tolerance.relative * lightest:
        return
    equal = rows.take(np.arange(rows.n), np.arange(0))
    equal.weights = _Presence(rows.weights)
    if rows.m < rows.n:
        pivoted = Pivoted.of_rows(equal, equal.measure(), 0)
    else:
        pivoted = Pivoted.of_summary(equal.summarize(), None)
    s = singular_values(pivoted.unpivoted(), tolerance)[0]
    visible = int((s > 1).sum())
    if visible <= rank:
        return
    if s[rank] > limits.HIDDEN_TOLERANCES:
        raise ValueError(
            f"the weights, from {lightest**2:.3g} to {heaviest**2:.3g}, are so unequal that they "
            f"lower the rank from {visible} to {rank}; to make rows hold exactly, pass them "
            "as eq=(C, d) instead, and give weight 0 to rows that should not count"
        )


def _extreme_roots(rows: Rows) -> tuple[float, float]:
    """The square roots of the least positive weight and of the greatest."""
    assert rows.weights is not None
    lightest, heaviest = np.inf, 0.0
    for part in rows.cut(0):
        weights = _leading_words(rows.weights[part]).astype(np.float64, copy=False)
        lightest = min(lightest, float(weights.min(where=weights > 0, initial=np.inf)))
        heaviest = max(heaviest, float(weights.max()))
    return lightest**0.5, heaviest**0.5


class _Presence:
    """A panel of weights that are 1 where the given ones are positive, and 0 elsewhere."""

    def __init__(self, weights: Panel) -> None:
        self.weights, self.shape = weights, weights.shape[:1]

    def __getitem__(self, rows: slice) -> Array:
        return _leading_words(self.weights[rows]) > 0


def _leading_words(weights: Array) -> Array:
    return weights.reshape(len(weights), -1)[:, 0]
