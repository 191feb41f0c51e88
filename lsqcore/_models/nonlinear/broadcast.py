"""One call of f for many problems, checked against single calls."""

from __future__ import annotations

import numpy as np

from ..._core.types import Data, Floats
from ..._data.arrays import as_real
from .model import Model

# The first calls are all checked, and after them one in this many.
CHECKED_CALLS, CHECK_INTERVAL = 12, 4
# Vector and scalar routines may differ by this many roundings of the largest value.
AGREEMENT = 64


class DoesNotBroadcast(Exception):
    """f cannot serve many problems at once."""


class Broadcast:
    """Calls f with each theta[j] as a column, and raises `DoesNotBroadcast` if that goes wrong."""

    def __init__(self, model: Model, u: Data, m: int) -> None:
        self.model, self.u, self.m, self.calls = model, u, m, 0

    def __call__(self, points: Floats) -> Floats:
        model, count = self.model, len(points)
        self.calls += 1
        alone = None
        if self.calls <= CHECKED_CALLS or self.calls % CHECK_INTERVAL == 0:
            # A large prime makes the check wander over the problems. The single call comes first,
            # since f may overwrite the points, or its own last result.
            row = self.calls * 7919 % count
            alone = model.values(self.u, self.m, points[row].copy())
        try:
            result = as_real("f", model.call(model.f, self.u, points.T[..., None]))
        except Exception as error:  # If the fault is f's own, a single call raises it again.
            raise DoesNotBroadcast from error
        if result.shape != (count, self.m):
            raise DoesNotBroadcast
        values = np.ascontiguousarray(result, float)
        if alone is not None and not self._agrees(values[row], alone):
            raise DoesNotBroadcast
        return values

    def _agrees(self, together: Floats, alone: Floats) -> bool:
        if together.tobytes() == alone.tobytes():
            return True
        margin = AGREEMENT * self.model.roundoff * abs(alone[np.isfinite(alone)]).max(initial=0)
        return np.allclose(together, alone, 0, margin, equal_nan=True)
