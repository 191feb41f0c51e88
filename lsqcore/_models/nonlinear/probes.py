"""What values of f near a point show: how noisy f is, and whether `jac` is its derivative."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._core.types import Array, Floats

Evaluate = Callable[[Floats], Floats]
Box = tuple[Floats, Floats]

# Noise is looked for with steps of these sizes, relative to the parameters.
NOISE_STEPS = 10.0 ** np.arange(-8, -1)
# A relative roughness above this belongs to the shape of f.
MOST_ROUNDOFF = 2.0**-10
# The relative step of the first check of a Jacobian, and those of the closer look at a column.
QUICK_STEP, CLOSE_STEPS = 1e-5, 10.0 ** np.arange(-12, -0.5, 0.5)
# Where f is evaluated in such a look, in units of the step. The second serves beside a bound.
BOTH_SIDES, ONE_SIDE = np.array([-1, -0.37, 0.37, 1]), np.array([0.21, 0.59, 0.37, 1])
# A Jacobian may be off by this share. Slopes that scatter by more than the second prove nothing.
JACOBIAN_ERROR, MOST_SCATTER = 1e-3, 0.1


def measure_roundoff(
    evaluate: Evaluate, points: Floats, lower: Floats, upper: Floats, weights: Floats | None
) -> Floats:
    """The unit roundoff that would explain the noise near each point: a power of two, or 0.

    A fourth difference of a smooth function falls steeply with the step. That of noise stays level.
    """
    direction = _direction(points, (lower, upper), 4 * NOISE_STEPS[-1])
    roots = 1.0 if weights is None else np.sqrt(weights)

    def norms(rows: Floats) -> Floats:
        return np.sum(np.where(roots != 0, abs(rows) * roots, 0), axis=1)

    centre, levels = evaluate(points.copy()), []
    for step in NOISE_STEPS:
        a, b, c, d = (
            evaluate(np.clip(points + k * step * direction, lower, upper)) for k in range(1, 5)
        )
        levels.append(norms(centre - 4 * a + 6 * b - 4 * c + d))
    # The difference multiplies noise by √70, and rounding errors average a third of their bound.
    shares = np.array(levels) * (3 / 70**0.5) / norms(centre)
    low, high = np.minimum(shares[1:], shares[:-1]), np.maximum(shares[1:], shares[:-1])
    level = np.where((high <= 2 * low) & (high <= MOST_ROUNDOFF), high, 0).max(axis=0)
    return np.exp2(np.ceil(np.log2(level)))


def wrong_column(
    evaluate: Evaluate, columns: Floats, rows: Array, theta: Floats, box: Box
) -> int | None:
    """The first parameter whose derivatives, in the chosen rows, are wrong beyond doubt.

    Usually one directional difference clears them all.
    """
    centre, free = evaluate(theta.copy())[rows], np.flatnonzero(box[0] < box[1])
    columns = columns[:, rows]

    def rise(step: Floats) -> Floats:
        return evaluate(np.clip(theta + step, *box))[rows] - centre

    step = QUICK_STEP * _direction(theta, box, 2 * QUICK_STEP)
    effects = abs(columns[free]).sum(axis=1) * abs(step[free])
    error = 2 * rise(step) - rise(2 * step) / 2 - step[free] @ columns[free]
    if abs(error).sum() <= JACOBIAN_ERROR * effects.min(initial=np.inf):
        return None
    return next((j for j in free.tolist() if _is_wrong(rise, columns[j], j, theta, box)), None)


def _is_wrong(rise: Evaluate, column: Floats, j: int, theta: Floats, box: Box) -> bool:
    """Whether a column lies outside the slopes of three parabolas, where those agree best.

    Two are one-sided, so that a kink spoils only one, and the third errs the other way. Noise,
    curvature and kinks all scatter the slopes, and so widen what is accepted.
    """
    unit, looks = np.arange(len(theta)) == j, []
    above, below = box[1][j] - theta[j], theta[j] - box[0][j]
    for length in CLOSE_STEPS * (abs(theta[j]) or 1):
        if length > max(above, below):
            break
        shares = BOTH_SIDES if length <= min(above, below) else np.copysign(ONE_SIDE, above - below)
        offsets = ((theta[j] + length * shares) - theta[j])[:, None]
        chords = np.array([rise(offset * unit) for offset in offsets]) / offsets
        a, b = [0, 2, 0], [1, 3, 3]
        slopes = (chords[a] * offsets[b] - chords[b] * offsets[a]) / (offsets[b] - offsets[a])
        low, high, size = slopes.min(axis=0), slopes.max(axis=0), abs(slopes).mean(axis=0).sum()
        scatter = (high - low).sum() / size
        if scatter <= MOST_SCATTER:
            looks.append((scatter, abs(column - np.clip(column, low, high)).sum() / size))
    if not looks:
        return False
    scatters, errors = np.transpose(looks)
    best = scatters <= max(2 * scatters.min(), JACOBIAN_ERROR)
    return bool((errors > 2 * scatters + JACOBIAN_ERROR)[best].all())


def _direction(theta: Floats, box: Box, reach: float) -> Floats:
    """A different share of each parameter, of which `reach` times stays within the bounds."""
    shares = 1 / np.sqrt(1 + np.arange(theta.shape[-1]) / theta.shape[-1])
    lengths = np.where(theta != 0, abs(theta), 1) * shares
    above, below = (box[1] - theta) / reach, (theta - box[0]) / reach
    return np.where(above >= below, np.minimum(lengths, above), -np.minimum(lengths, below))
