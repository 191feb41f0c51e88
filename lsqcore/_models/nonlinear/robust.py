"""Nonlinear fits under a robust loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import native
from ..._core.types import Array, Data, Floats
from ..regression.losses import Loss, Reweighted
from .model import Minima, Model, Problems

# Reweighting ends at this share of the scale, which is about what central differences can show.
REMAINING_CHANGE = 1e-10


def minimize_loss(
    model: Model, u: Data, problems: Problems, loss: Loss, many: Any = None, **options: Any
) -> tuple[Minima, Reweighted, Floats]:
    """The minima, how reweighting ended, and the pseudo-observations that give the errors."""
    params = np.clip(problems.starts, problems.lower, problems.upper)
    reached, m = np.ones(len(params), bool), problems.Y.shape[1]

    def fitted(members: Array) -> Floats:
        with np.errstate(all="ignore"):
            if many is not None and len(members) > 1:
                return many(params[members]).copy()
            return np.array([model.values(u, m, params[k].copy()) for k in members])

    def refit(members: Array, weights: Floats, resumes: bool = True) -> Floats:
        own = problems.take(members)._replace(weights=weights, starts=params[members])
        minima = model.minimize(u, own, many, resumes=resumes, **options)
        ends, reached[members] = minima.params, minima.converged
        params[members] = np.where(np.isfinite(ends), ends, own.starts)
        return np.where(reached[members, None], fitted(members), np.nan)

    unpinned = (problems.lower < problems.upper).sum(axis=1)
    fits = native.kernels.Reweighting(
        loss.name, loss.scale, problems.Y, problems.weights, unpinned, REMAINING_CHANGE
    )
    # Least squares could fit an outlier with a narrow peak, so even the first fit is guarded.
    everyone = np.arange(len(params))
    first = refit(everyone, fits.cautious_weights(fitted(everyone)), resumes=False)
    found = Reweighted(*fits.minimize(refit, first))
    free = ((problems.lower < params) & (params < problems.upper)).sum(axis=1)
    pseudo = fits.pseudo_observations(free)
    final = problems._replace(Y=pseudo, starts=params)
    minima = model.minimize(u, final, many, iterates=False, **options)
    return minima._replace(params=params, converged=found.converged), found, pseudo
