"""The losses of `scipy.optimize.least_squares`, which may be any function of the user's.

The cost is Σ C²·ρ(z) with z = (r/C)². That is the sum of squares of sign(r)·C·√ρ(z), so the usual
iteration minimizes it. The covariance is that of Triggs et al., *Bundle Adjustment* (2000), §4.3.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from .._core.types import Floats
from .._data.checks import require_choice

Term = Callable[[Floats], Floats]

# Each has ρ, ρ′ and ρ″.
_LOSSES: dict[str, tuple[Term, Term, Term]] = {
    "huber": (
        lambda z: np.where(z > 1, 2 * np.sqrt(z) - 1, z),
        lambda z: np.maximum(z, 1) ** -0.5,
        lambda z: np.where(z > 1, -0.5 * z**-1.5, 0),
    ),
    "soft_l1": (
        lambda z: 2 * z / (1 + np.sqrt(1 + z)),
        lambda z: (1 + z) ** -0.5,
        lambda z: -0.5 * (1 + z) ** -1.5,
    ),
    "cauchy": (np.log1p, lambda z: 1 / (1 + z), lambda z: -1 / (1 + z) ** 2),
    "arctan": (np.arctan, lambda z: 1 / (1 + z * z), lambda z: -2 * z / (1 + z * z) ** 2),
}


class RobustLoss(NamedTuple):
    value: Term
    slope: Term
    bend: Term
    scale: float

    @staticmethod
    def of(loss: Any, scale: float) -> RobustLoss | None:
        if not callable(loss):
            require_choice("loss", loss, ("linear", *_LOSSES))
        if loss == "linear":
            return None
        if not 0 < scale < np.inf:
            raise ValueError(f"f_scale must be positive and finite, not {scale}")
        if callable(loss):
            return RobustLoss(
                lambda z: loss(z)[0], lambda z: loss(z)[1], lambda z: loss(z)[2], scale
            )
        return RobustLoss(*_LOSSES[loss], scale)

    def roots(self, r: Floats) -> Floats:
        """The residuals whose squares are the terms of the cost."""
        return np.copysign(self.scale * np.sqrt(self.value(np.square(r / self.scale))), r)

    def slopes(self, r: Floats) -> Floats:
        """The derivatives of the `roots`."""
        z = np.square(r / self.scale)
        value, slope = self.value(z), self.slope(z)
        return np.where(value > 0, slope * np.sqrt(z / value), np.sqrt(slope))

    def curvature_weights(self, r: Floats) -> Floats:
        """Half the second derivative of each term of the cost, where that is positive."""
        z = np.square(r / self.scale)
        return np.maximum(self.slope(z) + 2 * z * self.bend(z), 2 * limits.U)
