"""Nonlinear fits under a robust loss."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core import limits, native
from ..._core.types import Array, Data, Floats
from ..regression.losses import Loss, Reweighted
from .model import Minima, Model, Problems

# Reweighting ends at this share of the scale, which is about what central differences can show.
REMAINING_CHANGE = 1e-10
# For a noisy f it ends at this share of the largest effect of the noise, which a fit averages.
NOISE_SHARE = 1 / 16


def minimize_loss(
    model: Model, u: Data, problems: Problems, loss: Loss, many: Any = None, **options: Any
) -> tuple[Minima, Reweighted, Floats]:
    """The minima, how reweighting ended, and the pseudo-observations that give the errors."""
    params = np.clip(problems.starts, problems.lower, problems.upper)
    reached, m = np.ones(len(params), bool), problems.Y.shape[1]
    roundoffs = np.full(len(params), model.roundoff)

    def minimize(members: Array, own: Problems, **more: Any) -> Minima:
        levels = roundoffs[members]
        minima = _minimize_at_levels(model, u, own, many, levels, options | more)
        roundoffs[members] = levels
        return minima

    def fitted(members: Array) -> Floats:
        with np.errstate(all="ignore"):
            if many is not None and len(members) > 1:
                return many(params[members]).copy()
            return np.array([model.values(u, m, params[k].copy()) for k in members])

    def refit(members: Array, weights: Floats, resumes: bool = True) -> Floats:
        own = problems.take(members)._replace(weights=weights, starts=params[members])
        minima = minimize(members, own, resumes=resumes)
        ends, reached[members] = minima.params, minima.converged
        params[members] = np.where(np.isfinite(ends), ends, own.starts)
        values = np.where(reached[members, None], fitted(members), np.nan)
        if max(roundoffs[members].tolist()) > limits.U:
            noisy = roundoffs[members] > limits.U
            jitter = _jitter(own.Y, weights, values, roundoffs[members])
            fits.allow_noise(members[noisy], jitter[noisy])
        return values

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
    minima = minimize(everyone, final, iterates=False)
    return minima._replace(params=params, converged=found.converged), found, pseudo


def _jitter(Y: Floats, weights: Floats, values: Floats, roundoffs: Floats) -> Floats:
    """How far each fit moves through noise in the values of f, and in its central differences.

    The latter acts in proportion to the residuals.
    """
    present, roots = weights > 0, np.sqrt(weights)
    with np.errstate(all="ignore"):
        largest = np.where(present, roots * abs(values), 0).max(axis=1)
        residuals = np.sort(np.where(present, roots * abs(Y - values), np.inf))
    median = residuals[np.arange(len(Y)), present.sum(axis=1) // 2]
    return NOISE_SHARE * (roundoffs * largest + roundoffs ** (2 / 3) * median)


def _minimize_at_levels(
    model: Model, u: Data, problems: Problems, many: Any, levels: Floats, options: dict[str, Any]
) -> Minima:
    """Fit each problem with the roundoff that f has shown there, and keep `levels` up to date."""
    distinct = set(levels.tolist())
    if distinct == {model.roundoff}:
        return model.minimize(u, problems, many, levels, **options)
    groups, parts = [np.flatnonzero(levels == level) for level in distinct], []
    for group in groups:
        own = levels[group]
        coarse = replace(model, roundoff=own.item(0))
        parts.append(coarse.minimize(u, problems.take(group), many, own, **options))
        levels[group] = own
    joined = Minima(*map(np.concatenate, zip(*parts, strict=True)))
    return joined.take(np.argsort(np.concatenate(groups)))
