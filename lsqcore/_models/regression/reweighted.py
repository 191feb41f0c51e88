"""`regress` under a robust loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._basis.design import Design
from ..._core import pairs
from ..._core.types import Array, Floats
from ..._data.table import as_table
from .estimation import Settings
from .losses import Loss, reweight
from .part import Part
from .sample import Sample

Fitter = Callable[[Design, Sample, Settings], list[Part]]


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
    (last,) = fit(design, sample, bare)

    def fitted(part: Part) -> Floats:
        return part.predict(sample.X).T

    def refit(members: Array, weights: Floats) -> Floats:
        nonlocal last
        if np.count_nonzero(weights) < design.n:
            return np.full(weights.shape, np.nan)
        (last,) = fit(design, sample.replace(weights=weights[0]), bare)
        return fitted(last)

    rank, y = last.rank, sample.y.numbers(0).astype(float)
    prior = None if sample.weights is None else sample.weights.astype(float)[None]
    found = reweight(loss, refit, y[None], fitted(last), prior, np.array([rank]))
    found.require_scale()
    converged = bool(found.converged[0]) and last.rank == rank
    pseudo = loss.usable(loss.pseudo_observations(y[None], found, prior, rank)[0], y, converged)
    sample = sample.replace(y=as_table("y", pseudo))
    (part,) = fit(design, sample, settings)
    X = part.X
    if part.design is last.design and pseudo is not y:
        # Pseudo-observations are rounded, so the coefficients are those of the last weighted fit.
        shift = (part.exponents[: design.n] - last.exponents[: design.n])[:, None]
        X = pairs.ldexp(last.X, shift + last.shift - part.shift)
    return replace(part, X=X, scale=found.scale, converged=converged, notes=(loss.note(),))
