"""The trace of the hat matrix of a penalized problem, from the factor that solved it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import native
from .._core.cancellation import THREADING
from .._rows.penalized import Penalty
from .solved import Solved


class Freedom:
    """With H the inverse of the normal matrix, edf = rank − trace(H·penalty).

    That also holds for the m × m system of a wide problem. Only the float64 triangle is kept.
    """

    penalty: Penalty | None = None  # if it is not the factor's own ridge

    def __init__(self, factored: dict[str, Any]) -> None:
        self.factored = factored
        if "factor" in factored:
            self.factored = factored | {"factor": (None, *factored["factor"][1:])}

    @property
    def edf(self) -> float:
        solved = Solved(self.factored)
        if solved.factor is None:
            return 0.0
        if self.penalty is not None:
            rows = self.penalty.rows(solved.rank)
            exponents = np.append(solved.exponents, np.zeros(solved.rank, np.intc))
            removed = rows.rss(exponents, solved.root()).sum()
        else:
            is_related = solved.dependence == "related"  # Its ridge is that of the kept columns.
            root = native.kernels.inverse_factor(solved, THREADING) if is_related else solved.root()
            removed = (solved.factor[3][:, :1] * root[..., 0] ** 2).sum()
        return max(solved.rank - float(removed), 0.0)
