"""Robust losses, and the one loop that minimizes them by reweighting.

Arrays have a row for each problem. A loss ρ applies to z = √w·r/(tuning·scale). See Huber, *Robust
Statistics* (1981), sections 7.6 and 7.8.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._core import limits
from ..._core.types import Array, Floats
from ..._data import checks
from .collapse import COLLAPSED, Watch
from .uneven import NORMAL_MAD, signal_noise

# The errors follow the noise in the signal if that is this many times what they would assume.
UNEVEN = 1.5
# Reweighting ends when the residuals are forecast to move by less than this share of the scale.
REMAINING_CHANGE = 1e-13
# Below this share, a change that no longer shrinks is the rounding of the fits.
STALLED_CHANGE = 1e-7
# The change that remains is forecast from the last two, but within this factor of the last.
RATE_RANGE = 1000
MOST_REWEIGHTINGS = 1000
# Huber's loss leads one that redescends until a step is this share of the scale, or for so long.
LEADING_CHANGE, MOST_LEADING = 0.01, 100
# A scale has collapsed if it has looked so at this many steps in a row. Exact data recovers sooner.
PATIENCE = 30
# Steps below this share of the scale are extrapolated, by at most this many steps.
SETTLED_CHANGE, LONGEST_JUMP = 0.05, 100
# The median has kinks, about which such jumps can circle, so they end after this many steps.
JUMPING_STEPS = 100
TINY = np.finfo(float).tiny


class Shape(NamedTuple):
    """With ψ = ρ′: the weight ψ/z and the slope ψ′, as functions of |z|."""

    tuning: float  # for 95% efficiency under normal noise
    weight: Callable[[Floats], Floats]
    slope: Callable[[Floats], Array]
    convex: bool


def _inside(z: Floats) -> Floats:
    return np.maximum(1 - z * z, 0)


def _cauchy(z: Floats) -> Floats:
    return 1 / (1 + z * z)


SHAPES = {
    "huber": Shape(1.345, lambda z: 1 / np.maximum(z, 1), lambda z: z <= 1, True),
    "tukey": Shape(
        4.685, lambda z: _inside(z) ** 2, lambda z: _inside(z) * (5 * _inside(z) - 4), False
    ),
    "cauchy": Shape(2.385, _cauchy, lambda z: _cauchy(z) * (2 * _cauchy(z) - 1), False),
    "soft_l1": Shape(1.287, lambda z: 1 / np.hypot(1, z), lambda z: np.hypot(1, z) ** -3, True),
}


class Reweighted(NamedTuple):
    fitted: Floats
    scale: Floats
    converged: Array
    collapsed: Array

    def require_scale(self) -> None:
        if self.collapsed.any():
            raise ValueError(COLLAPSED)


class Loss(NamedTuple):
    name: str
    scale: float | None  # None stands for the median absolute residual, found anew at each step.

    @staticmethod
    def of(loss: Any, scale: Any, cov_type: Any = "classical") -> Loss | None:
        if loss is None:
            if scale is not None:
                raise ValueError("scale belongs to a loss; give loss= as well")
            return None
        checks.require_choice("loss", loss, tuple(SHAPES))
        if cov_type != "classical":
            raise ValueError(f"a loss is not supported with cov_type={cov_type!r}")
        if scale is None:
            return Loss(loss, None)
        if isinstance(scale, bool) or not isinstance(scale, numbers.Real):
            raise TypeError(f"scale must be a number or None, not {scale!r}")
        if not 0 < float(scale) < np.inf:
            raise ValueError(f"scale must be positive and finite, not {scale}")
        return Loss(loss, float(scale))

    def measure(self, sizes: Floats, prior: Floats | None) -> Floats:
        """The scale of each row of absolute weighted residuals."""
        if self.scale is not None:
            return np.full(len(sizes), self.scale)
        if prior is None or prior.all():
            # `np.median` partitions about several ranks at once, which takes five times as long.
            m, parted = sizes.shape[1], sizes.copy()
            parted.partition(m // 2)
            lower = np.maximum.reduce(parted[:, : (m + 1) // 2], axis=1)
            return (lower + parted[:, m // 2]) / (2 * NORMAL_MAD)
        ordered = np.sort(np.where(prior > 0, sizes, np.inf), axis=1)
        rows, count = np.arange(len(sizes)), np.count_nonzero(prior, axis=1)
        return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / (2 * NORMAL_MAD)

    def standardize(self, sizes: Floats, scale: Floats) -> Floats:
        """|z|. At a scale of zero, it is zero for the rows that fit and huge for the others."""
        unit = scale * (SHAPES[self.name].tuning if self.scale is None else 1)
        return sizes / np.maximum(unit, TINY)[:, None]

    def weights(self, sizes: Floats, scale: Floats, prior: Floats | None) -> Floats:
        with np.errstate(all="ignore"):
            weights = SHAPES[self.name].weight(self.standardize(sizes, scale))
        return weights if prior is None else weights * prior

    def cautious_weights(self, r: Floats, prior: Floats | None) -> Floats:
        """Weights for the residuals of a mere guess, which only limit the pull of the largest."""
        huber, sizes = Loss("huber", None), weighted_sizes(r, prior)
        sizes[~np.isfinite(sizes)] = 0  # The fit will fail, and say so.
        scale = np.maximum(huber.measure(sizes, prior), np.quantile(sizes, 0.9, axis=1))
        return huber.weights(sizes, np.where(scale > 0, scale, np.inf), prior)

    def pseudo_observations(
        self, Y: Floats, found: Reweighted, prior: Floats | None, parameters: Any
    ) -> Floats:
        """Responses whose least-squares fit is the robust one, with Huber's first covariance.

        They are the fitted values plus K·ψ/mean(ψ′), where K = 1 + (p/m)·var(ψ′)/mean(ψ′)².
        If the median has missed the noise in the signal, that term is enlarged to match it.
        """
        r, present = Y - found.fitted, True if prior is None else prior > 0
        sizes = weighted_sizes(r, prior)
        count = Y.shape[1] if prior is None else np.count_nonzero(prior, axis=1)
        with np.errstate(all="ignore"):
            z = self.standardize(sizes, found.scale)
            slopes = SHAPES[self.name].slope(z)
            mean = np.add.reduce(slopes, axis=1, where=present) / count
            variance = np.add.reduce((slopes - mean[:, None]) ** 2, axis=1, where=present) / count
            factor = np.where(
                mean > 0, (1 + parameters / count * variance / mean**2) / mean, np.nan
            )
            if self.scale is not None and not SHAPES[self.name].convex:
                # Any fit can pass through as many rows as it has parameters.
                small = np.count_nonzero((z < 1) & present, axis=1)
                factor[(small <= parameters) & (small < count)] = np.nan
            pull = factor[:, None] * self.weights(sizes, found.scale, None) * r
            if self.scale is None:
                scaled = weighted_sizes(pull, prior) / found.scale[:, None]
                sigma = found.scale * np.sqrt(np.sum(scaled**2, axis=1) / (count - parameters))
                signal = signal_noise(found.fitted, sizes, found.scale, prior, parameters)
                pull *= np.where(signal > UNEVEN * sigma, signal / sigma, 1)[:, None]
            return np.where(present, found.fitted + pull, 0)

    def usable(self, pseudo: Floats, y: Floats, converged: bool) -> Floats:
        """One problem's pseudo-observations, or y itself if a failed fit has left none."""
        if np.isfinite(pseudo).all():
            return pseudo
        if converged or self.scale is not None:
            raise ValueError(
                f"too few residuals are small for the {self.name} loss; use a larger scale"
            )
        return y

    def note(self) -> str:
        return f"The loss is {self.name}; rms, sigma and r2 are those of the pseudo-observations."


def weighted_sizes(r: Floats, prior: Floats | None) -> Floats:
    """√w·|r|, which is zero in an absent row whatever r is there."""
    if prior is None:
        return abs(r)
    return np.sqrt(prior) * (abs(r) if prior.all() else np.where(prior > 0, abs(r), 0))


def reweight(
    loss: Loss,
    refit: Callable[[Array, Floats], Floats],
    Y: Floats,
    fitted: Floats,
    prior: Floats | None,
    parameters: Array,
    remaining: float = REMAINING_CHANGE,
) -> Reweighted:
    """Iterate from the values of a first fit, which are overwritten.

    `refit(members, weights)` fits some problems again and returns their fitted values, or NaN for
    one that fails. Each problem ends by itself, so its result does not depend on the others.
    """
    count = len(Y)
    scale, converged, last = np.full(count, np.nan), np.zeros(count, bool), np.full(count, np.nan)
    rounding, huber = _rounding(Y, prior), loss._replace(name="huber")
    collapsed, strikes = np.zeros(count, bool), np.zeros(count, int)
    watch, secant = Watch(Y, prior, parameters), Secant(Y.shape)
    # A loss that redescends would drop the good rows too, if they all began beyond its scale.
    redescends = not SHAPES[loss.name].convex
    led = np.full(count, redescends and loss.scale is not None)
    members = np.flatnonzero(np.isfinite(weighted_sizes(fitted, prior)).all(axis=1))
    for step in range(MOST_REWEIGHTINGS):
        if not len(members):
            break
        rows: Any = slice(None) if len(members) == count else members
        own, old, floor = None if prior is None else prior[rows], fitted[rows], rounding[rows]
        with np.errstate(all="ignore"):
            sizes = weighted_sizes(Y[rows] - old, own)
            unit = scale[rows] = loss.measure(sizes, own)
            if loss.scale is None:
                unit = scale[rows] = np.maximum(unit, floor)
                signs = watch.symptoms(rows, old, sizes, unit)
                collapsed[rows] = is_ill = signs.missed | signs.flat
                strikes[rows] = (strikes[rows] + 1) * is_ill
                if redescends:
                    led[rows] = signs.starved
                if np.count_nonzero(is_ill):
                    hopeful = ~signs.flat & (strikes[rows] < PATIENCE)
                    if not len(members := members[hopeful]):
                        break
                    rows, own = members, None if own is None else own[hopeful]
                    sizes, old, unit, floor = (a[hopeful] for a in (sizes, old, unit, floor))
        weights = loss.weights(sizes, unit, own)
        if np.count_nonzero(is_led := led[rows]):
            weights[is_led] = huber.weights(sizes, unit, own)[is_led]
        new = refit(members, weights)
        with np.errstate(all="ignore"):
            # A row that has lost its weight counts for as little here.
            move = np.where(weights != 0, np.sqrt(weights) * (new - old), 0)
            change = np.maximum.reduce(abs(move), axis=1)
            done = _is_done(change, last[rows], unit, floor, remaining)
            if loss.scale is not None and redescends:
                arrived = done | (change <= LEADING_CHANGE * loss.scale) | (step >= MOST_LEADING)
                done &= ~is_led
                change[is_led] = np.nan  # It says nothing about the rate under the other loss.
                led[rows] = is_led & ~arrived
            good = np.logical_and.reduce(np.isfinite(weighted_sizes(new, own)), axis=1)
            good &= np.logical_or.reduce(weights, axis=1, dtype=bool)
            last[rows], converged[rows], going = change, done & good, good & ~done
            settled = going & (change < (SETTLED_CHANGE if step < JUMPING_STEPS else 0) * unit)
            jumps, ahead = secant.jumps(rows, settled, new, move / unit[:, None])
        if np.count_nonzero(good) == len(good):
            fitted[rows] = ahead
        else:
            fitted[members[good]] = ahead[good]
        last[members[jumps]] = np.nan
        members = members[going]
    return Reweighted(fitted, scale, converged & ~collapsed, collapsed)


def _is_done(change: Floats, last: Floats, scale: Floats, floor: Floats, remaining: float) -> Array:
    """Whether little change is forecast to remain, or a small one has ceased to shrink."""
    rate = np.where(change < last, change / (last - change), 1)
    forecast = change * np.minimum(np.maximum(rate, 1 / RATE_RANGE), RATE_RANGE)
    done = forecast <= remaining * scale + floor
    if np.count_nonzero(grew := change >= last):
        done |= grew & (change <= STALLED_CHANGE * scale + 64 * floor)
    return done


class Secant:
    """Extrapolates the last two reweightings of each problem to where they would change nothing.

    This is Anderson's acceleration, of depth one.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.fits, self.moves = np.full((2, *shape), np.nan)
        self.squares = np.full(shape[0], np.nan)  # of the moves

    def jumps(self, rows: Any, allowed: Array, new: Floats, move: Floats) -> tuple[Array, Floats]:
        """Which problems jump, and the fits to go on from, after a weighted `move` to `new`."""
        after, jumps, ahead = np.einsum("ij,ij->i", move, move), allowed, new
        if np.count_nonzero(allowed):
            before, both = self.squares[rows], np.einsum("ij,ij->i", self.moves[rows], move)
            share = (both - after) / (before - 2 * both + after)
            jumps = allowed & (after < before) & (abs(share) < LONGEST_JUMP)
            ahead = np.where(jumps[:, None], new + share[:, None] * (new - self.fits[rows]), new)
        self.fits[rows], self.moves[rows], self.squares[rows] = new, move, after
        return jumps, ahead


def _rounding(Y: Floats, prior: Floats | None) -> Floats:
    """The rounding of the responses, at which the scale stops where most rows fit exactly."""
    median, sizes = Loss("huber", None).measure, weighted_sizes(Y, prior)
    typical = median(sizes, prior)
    if (dark := (typical == 0) & sizes.any(axis=1)).any():
        typical[dark] = median(sizes[dark], sizes[dark])
    return 4 * limits.U * typical
