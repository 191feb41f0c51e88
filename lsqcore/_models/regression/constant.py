"""Whether a model without an intercept can fit a constant all the same, as dummies can.

If so, R² and the F test compare it with the mean, and not with zero.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._basis.design import Design
from ..._core import limits
from ..._core.types import Pairs
from ..._rows.panels import ones
from ..._solve.lstsq import lstsq
from ..._solve.options import Tolerance
from ..._solve.solved import Solved
from .part import Part
from .sample import Sample


def may_span_constant(design: Design, sample: Sample) -> bool:
    """False if the first rows alone rule it out, which saves most models a pass over the rest."""
    if design.n > limits.SAMPLED_COLUMNS:
        return True
    head = sample[: 2 * limits.SAMPLED_COLUMNS]
    present = None if head.weights is None else head.weights != 0
    rows = design.rows(head.X, [ones(head.m)], present)
    values = rows.dense(np.zeros(design.n + 1, np.intc), slice(0, head.m))
    return bool(lstsq(values[:, :-1], values[:, -1]).rss < limits.SAMPLED_MISFIT**2 * head.m)


def constant_of(solved: Solved, tolerance: Tolerance) -> Pairs | None:
    """The whitened coefficients of a fit to a column of ones, if that fit is exact."""
    if solved.rank == 0:
        return None
    rotated, rss = solved.rotated(), solved.rss[0]
    limit = tolerance.of_columns(solved.n, solved.largest).max()
    return rotated if rss <= limit**2 * np.sum(rotated[..., 0] ** 2) else None


def with_constant(part: Part, solved: Solved, tolerance: Tolerance) -> Part:
    """The part, centred if `solved` shows that its columns fit a column of ones."""
    constant = constant_of(solved, tolerance)
    return part if constant is None else replace(part, centred=True, constant=constant)
