"""Nonlinear fits under a robust loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.types import Array, Data, Floats
from ..regression.losses import Loss, reweight
from .model import Minima, Model, Problems


def minimize_loss(
    model: Model, u: Data, problems: Problems, loss: Loss, many: Any = None, **options: Any
) -> tuple[Minima, Floats, Floats]:
    """The minima, the scales, and the pseudo-observations whose errors the minima carry."""
    params = np.clip(problems.starts, problems.lower, problems.upper)
    reached, m = np.ones(len(params), bool), problems.Y.shape[1]

    def fitted(members: Array) -> Floats:
        with np.errstate(all="ignore"):
            if many is not None and len(members) > 1:
                return many(params[members]).copy()
            return np.array([model.values(u, m, params[k].copy()) for k in members])

    def refit(members: Array, weights: Floats) -> Floats:
        own = problems.take(members)._replace(weights=weights, starts=params[members])
        params[members], _, _, reached[members] = model.minimize(u, own, many, **options)
        return np.where(reached[members, None], fitted(members), np.nan)

    # Least squares could fit an outlier with a narrow peak, so even the first fit is guarded.
    everyone = np.arange(len(params))
    first = refit(everyone, loss.cautious_weights(problems.Y - fitted(everyone), problems.weights))
    found = reweight(loss, refit, problems.Y, first, problems.weights)
    free = ((problems.lower < params) & (params < problems.upper)).sum(axis=1)
    pseudo = loss.pseudo_observations(problems.Y, found, problems.weights, free)
    final = problems._replace(Y=pseudo, starts=params)
    minima = model.minimize(u, final, many, iterates=False, **options)
    return minima._replace(converged=found.converged), found.scale, pseudo
