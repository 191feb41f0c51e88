"""The trace of the hat matrix of a penalized problem, from the factor that solved it.

With H the inverse of the normal matrix, edf = rank − trace(H·penalty). That also holds for the
m × m system of a wide problem.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from .._rows.penalized import Penalty
from .solved import Solved


def find_edf(kept: Any) -> Any:
    """The edf, from what `export_ridge` in the kernels has kept, or from an object that has it."""
    if isinstance(kept, np.ndarray):
        triangle, ridge = kept[:-1], kept[-1]
        root = scipy.linalg.solve_triangular(triangle, np.eye(len(ridge)))
    elif isinstance(kept, dict):
        root, ridge = Solved(kept).root()[..., 0], kept["factor"][3][:, 0]
    else:
        return kept.edf
    return max(root.shape[1] - float(ridge @ (root**2).sum(axis=1)), 0.0)


class PenalizedFactor:
    """The float64 part of a factor, with a copy of the penalty whose rows it includes."""

    def __init__(self, factored: dict[str, Any], penalty: Penalty) -> None:
        self.factored, self.penalty = factored, Penalty(penalty.matrix.copy(), penalty.ridge)
        if "factor" in factored:
            self.factored = factored | {"factor": (None, *factored["factor"][1:])}

    @property
    def edf(self) -> float:
        solved = Solved(self.factored)
        if not solved.rank:
            return 0.0
        exponents = np.append(solved.exponents, np.zeros(solved.rank, np.intc))
        removed = self.penalty.rows(solved.rank).rss(exponents, solved.root()).sum()
        return max(solved.rank - float(removed), 0.0)
