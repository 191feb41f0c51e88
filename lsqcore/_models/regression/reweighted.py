"""`regress` under a robust loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import native, pairs
from ..._core.cancellation import THREADING
from ..._core.types import Array, Floats, Pairs
from ..._data.table import Table
from ..._rows.products import multiply_rows
from ..._solve.options import Options
from ..._solve.solved import solve_scaled
from .estimation import Settings
from .losses import Loss, Reweighted
from .part import Part
from .sample import Sample

Fitter = Callable[[Design, Sample, Settings], list[Part]]

# Reweighting ends when the residuals are forecast to move by less than this share of the scale.
REMAINING_CHANGE = 1e-13
# A factor serves while every weight is within this share of those that it was made with. A step
# with it then misses the weighted fit by at most that share of its length, and usually by far less.
WEIGHT_DRIFT = 0.1
# An offset of y is taken out if it is this many times the spread, as about so many rows show them.
FAR_OFFSET, OFFSET_ROWS = 1000, 32


def fit_with_loss(
    fit: Fitter, loss: Loss, design: Design, sample: Sample, settings: Settings
) -> list[Part]:
    """A part for each response, by repeated use of the least-squares `fit`."""
    if not settings.ordinary or sample.W is not None:
        raise ValueError("a loss is not supported with ridge, constraints or a weight_matrix")
    parts = [
        _fit_response(fit, loss, design, sample.responses([c]), settings) for c in range(sample.k)
    ]
    for c, part in enumerate(parts):
        part.responses = np.array([c])
    return parts


def _fit_response(
    fit: Fitter, loss: Loss, design: Design, sample: Sample, settings: Settings
) -> Part:
    bare = settings.bare()
    (first,) = fit(design, sample, bare)
    responses, offset = sample.y.numbers(0), _find_offset(sample)
    y = _less(pairs.of(responses), offset) if offset else np.array(responses, float)
    refits = Refits(first, sample, bare.options, offset)
    prior = None if sample.weights is None else np.array(sample.weights[None], float)
    fits = native.kernels.Reweighting(
        loss.name, loss.scale, y[None], prior, [first.rank], REMAINING_CHANGE
    )
    found = Reweighted(*fits.minimize(refits.refit, refits.fitted()))
    found.require_scale()
    converged = bool(found.converged[0]) and refits.solved.rank == first.rank
    pseudo = loss.usable(fits.pseudo_observations([first.rank])[0], y, converged)
    table = OffsetColumn(pseudo, offset) if offset else Table("y", pseudo)
    (part,) = fit(design, sample.replace(y=table), settings)
    X = part.X
    if part.design is first.design and pseudo is not y:
        # Pseudo-observations are rounded, so the coefficients are those of the last weighted fit.
        shifts = part.exponents - refits.solved.exponents
        X = pairs.ldexp(refits.X, (shifts[:-1] - shifts[-1])[:, None])
    return replace(part, X=X, scale=found.scale, converged=converged, notes=(loss.note(),))


def _find_offset(sample: Sample) -> float:
    """A middle value of y if rounding at that size would blur the residuals, and otherwise 0."""
    y, present = sample.y.numbers(0), sample.present
    y = y if present is None else y[present]
    some = sorted(y[:: 1 + len(y) // OFFSET_ROWS].tolist())
    if not some:
        return 0.0
    middle = some[len(some) // 2]
    spread = sorted(abs(value - middle) for value in some)[len(some) // 2]
    # Without a spread most responses are equal, and it matters to the scale whether they are zero.
    return float(middle) if 0 < FAR_OFFSET * spread < abs(middle) else 0.0


def _less(values: Pairs, offset: float) -> Floats:
    with np.errstate(all="ignore"):  # Absent rows may hold anything.
        return (values[..., 0] - offset) + values[..., 1]


class OffsetColumn(Table):
    """A response whose sum with an offset reaches the kernels without rounding."""

    def __init__(self, values: Floats, offset: float) -> None:
        self.sums = pairs.add(pairs.of(values[:, None]), pairs.of(offset))
        super().__init__("y", self.sums[:, 0, 0])

    def panels(self, columns: list[int] | None = None) -> list[Any]:
        return [self.sums]


class Refits:
    """The least-squares fits of one response under weights that change less and less.

    The fitted values that it returns are less an offset, which is subtracted before rounding.
    """

    def __init__(self, first: Part, sample: Sample, options: Options, offset: float) -> None:
        self.design, self.sample, self.options, self.offset = first.design, sample, options, offset
        self.solved, self.X = first.geometry.solved, first.X
        self.inputs, self.response = self.design.rows(sample.X), sample.y.panels()
        self.factored: Floats | None = None  # the weights of the factor, if it can serve again

    def refit(self, members: Array, weights: Floats) -> Floats:
        rows, kernels = self.design.rows(self.sample.X, self.response, weights[0]), native.kernels
        if self.factored is not None and kernels.are_within(weights, self.factored, WEIGHT_DRIFT):
            self.X = kernels.correct_solution(self.solved, rows, self.X, THREADING)
        elif np.count_nonzero(weights) < self.design.n:
            return np.full(weights.shape, np.nan)
        else:
            self.solved = solve_scaled(rows, self.options)
            self.X = self.solved.X
            self.factored = weights.copy() if 0 < self.solved.rank == self.design.n else None
        return self.fitted()

    def fitted(self) -> Floats:
        if not self.X.size:
            return np.full((1, self.sample.m), -self.offset)
        exponents, words = self.solved.exponents, 2 if self.offset else 1
        scaled = multiply_rows(self.inputs, exponents[:-1], self.X, self.solved.norms, words)
        values = pairs.scale(scaled, exponents[-1:])
        return _less(values, self.offset) if self.offset else values[..., 0]
