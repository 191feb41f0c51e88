"""The trace of the hat matrix of a sparse problem, and the ridge that GCV prefers.

With G(t) = AᵀWA + t·LᵀL, the trace is rank − d log det G / d log t. A factor gives the determinant
for nothing, so two of them give the derivative, without any entry of the inverse.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._core import limits
from ..._core.search import minimize_on_log_scale
from ..._core.types import Floats
from ..options import Options
from .system import Block, System


class NoFactor(ValueError):
    """The determinant needs a factor of all the rows."""


def _neighbours(n: int, blocks: Sequence[Block], options: Options, times: float) -> list[System]:
    """The factors with a little less and a little more than so many `times` the ridge."""
    data, penalty = blocks
    options = options._replace(slowest=limits.DETERMINANT_CONTRACTION)
    systems = []
    for sign in -1, 1:
        weights = penalty.weights * (times * math.exp(sign * limits.DETERMINANT_STEP))
        system = System(n, [data, penalty._replace(weights=weights)], options)
        systems.append(system.prepare(needs_factor=True))
    return systems


def _trace(systems: list[System]) -> float:
    """NaN if the two factors disagree on the rank, or either is in doubt."""
    below, above = (system.log_determinant() for system in systems)
    if math.isnan(below) and not systems[0].solver.is_doubtful:
        raise NoFactor(
            "edf and ridge='gcv' need a sparse factor of all the rows, and here a row is too long "
            "or the factor too large; give ridge a number"
        )
    ranks = [system.rank for system in systems]
    if ranks[0] is None or ranks[0] != ranks[1]:
        return math.nan
    return ranks[0] - (above - below) / (2 * limits.DETERMINANT_STEP)


def hat_trace(n: int, blocks: Sequence[Block], options: Options) -> float:
    return _trace(_neighbours(n, blocks, options, 1.0))


def choose_ridge(n: int, blocks: Sequence[Block], options: Options, b: Floats) -> float:
    """The ridge with the least rss/(m − edf)², for a penalty block of weight 1."""
    m = blocks[0].m
    data, penalty = (np.logaddexp2.reduce(2 * System(n, [B], options).sizes) for B in blocks)
    balanced = float(np.exp2(np.nan_to_num(data - penalty, posinf=0, neginf=0)))
    b = b / (abs(b).max() or 1)

    def score(ridge: float) -> float:
        systems = _neighbours(n, blocks, options, ridge)
        left = m - _trace(systems)
        if not left > limits.LEAST_GCV_FREEDOM * m:
            return math.inf
        return sum(system.rss(system.solve([b], None)) for system in systems) / left**2

    # The smoothest direction of differences of order d is nᵈ times weaker than the roughest.
    order = np.clip(np.diff(blocks[1].starts).max(initial=0) - 1, 2, 10)
    greatest = min(float(n) ** (2 * int(order)), 1e22)
    return minimize_on_log_scale(score, 1e-8 * balanced, greatest * balanced)
