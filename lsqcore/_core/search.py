"""The minimum of a smooth function of one positive number, such as a score for each ridge."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

# A filter factor σ²/(σ² + ridge) falls from 0.9 to 0.1 over two decades, so the valleys of a score
# that is made of such factors are wider than this step in the logarithm.
GRID_STEP = math.log(10)
# This one also tells apart shallow dips within one valley, for a score that is cheap.
FINE_STEP = GRID_STEP / 2
# The minimizer is found to this relative error, and so the minimum to about its square.
TOLERANCE = 1e-4
# The lowest valleys on the grid are searched, up to this number.
MOST_VALLEYS = 3
GOLDEN_SECTION = (3 - math.sqrt(5)) / 2


class Point(NamedTuple):
    score: float
    log: float


def minimize_on_log_scale(
    score: Callable[[float], float],
    low: float,
    high: float,
    scores: Callable[[list[float]], list[float]] | None = None,
    step: float = GRID_STEP,
) -> float:
    """Return the value in [low, high] with the least score, for 0 < low ≤ high.

    `score` takes the value itself, not its logarithm, and may return NaN or inf where it has no
    answer. It is called once for each `step` of the logarithm, and about eight more times in each
    promising valley. Of values with equal scores, the greatest is returned. `scores` does the same
    as `score` for a list of values, where that is quicker.
    """
    if not 0 < low <= high < math.inf:
        raise ValueError(f"the range must have 0 < low ≤ high < inf, not {low} and {high}")
    first, last = math.log(low), math.log(high)

    def value_at(log: float) -> float:
        return low if log <= first else high if log >= last else math.exp(log)

    def point_of(found: float, log: float) -> Point:
        return Point(math.inf if math.isnan(found) else float(found), log)

    def evaluate(log: float) -> Point:
        return point_of(score(value_at(log)), log)

    steps = max(2, math.ceil((last - first) / step))
    logs = [first + (last - first) * i / steps for i in range(steps)] + [last]
    values = list(map(value_at, logs))
    grid = list(map(point_of, scores(values) if scores else map(score, values), logs))
    best = min(reversed(grid), key=lambda point: point.score)
    for left, middle, right in _valleys(grid)[:MOST_VALLEYS]:
        # A convex function falls below the middle by no more than it rises beside it.
        if 2 * middle.score - max(left.score, right.score) < best.score:
            found = _descend(evaluate, left, middle, right)
            best = found if found.score < best.score else best
    return value_at(best.log)


def _valleys(grid: list[Point]) -> list[tuple[Point, Point, Point]]:
    """The local minima between their neighbours, lowest first. An end is its own neighbour."""
    triples = zip([grid[0], *grid[:-1]], grid, [*grid[1:], grid[-1]], strict=True)
    valleys = [
        (left, middle, right)
        for left, middle, right in triples
        if middle.score <= min(left.score, right.score) and middle.score < math.inf
    ]
    return sorted(valleys, key=lambda valley: valley[1].score)


def _descend(evaluate: Callable[[float], Point], left: Point, best: Point, right: Point) -> Point:
    """Narrow a bracket by parabolas through the three lowest points, as in Brent's method.

    A golden section replaces a step that leaves the bracket or does not shrink quickly enough.
    """
    others = [left, right]
    last_step = step_before = 2 * (right.log - left.log)
    while max(best.log - left.log, right.log - best.log) > 2 * TOLERANCE:
        far_side = max(left.log - best.log, right.log - best.log, key=abs)
        step = _parabolic_step(best, *others)
        if best.log in (left.log, right.log):
            step = 0.0  # At an end of the range, one short step shows whether the score falls.
        elif not (abs(step) < abs(step_before) / 2 and left.log < best.log + step < right.log):
            step, last_step = GOLDEN_SECTION * far_side, far_side
        if abs(step) < TOLERANCE:
            step = math.copysign(TOLERANCE, far_side)
        step_before, last_step = last_step, step
        point = evaluate(best.log + step)
        if point.score < best.score:
            best, point = point, best
        left, right = (point, right) if point.log < best.log else (left, point)
        others = sorted({*others, point} - {best})[:2]
        others = others if len(others) == 2 else [left, right]
    return best


def _parabolic_step(best: Point, second: Point, third: Point) -> float:
    """The step from the best point to the vertex of the parabola through all three, or NaN."""
    a, b = second.log - best.log, third.log - best.log
    rise_a, rise_b = second.score - best.score, third.score - best.score
    denominator = 2 * (b * rise_a - a * rise_b)
    return (b * b * rise_a - a * a * rise_b) / denominator if denominator else math.nan
