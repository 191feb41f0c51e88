"""Bounds on a sparse matrix or an operator, as a sequence of problems without bounds.

This is the scheme of Moré and Toraldo (SIAM J. Optim. 1, 1991). Steps along the projected gradient
choose a face of the box, and the solver finds the minimum on that face. No step raises the cost.
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2
from scipy.sparse import diags_array, eye_array
from scipy.sparse.linalg import aslinearoperator

from .._core import limits
from .._core.types import Array, Floats, Indices
from .._data.arrays import is_sparse
from .._solve.problem import Problem
from .._solve.solution import Solution
from .._solve.statuses import ConvergenceError


def best_solution(A: Any, b: Floats) -> Solution:
    """The solution without bounds, even if an iteration has left it short of the last digit."""
    try:
        return Problem(A).solve(b)
    except ConvergenceError as error:
        return error.solution


class FaceSearch:
    """A feasible x with its residuals Ax − b, and the steps that improve it.

    They are scaled by powers of two, so that b and the columns of A have lengths near 1.
    """

    def __init__(self, A: Any, b: Floats, lower: Floats, upper: Floats, start: Floats) -> None:
        start, columns = np.clip(start, lower, upper), _column_exponents(A)
        size = np.frexp(max(dnrm2(b), dnrm2(A @ start)))[1]
        self.A, self.b = _times(A, diags_array(np.ldexp(1.0, -columns))), np.ldexp(b, -size)
        self.At, self.shift = self.A.T, columns - size
        with np.errstate(over="ignore"):
            self.x, self.lower, self.upper = np.ldexp([start, lower, upper], self.shift)
        self.residuals = self.A @ self.x - self.b
        self.rounds = 0

    @property
    def solution(self) -> Floats:
        return np.ldexp(self.x, -self.shift)

    def run(self, most_rounds: int) -> bool:
        """Return whether the minimum was reached within so many rounds in all."""
        while self.rounds < most_rounds:
            self.rounds += 1
            self._choose_face()
            free = (self.lower < self.x) & (self.x < self.upper)
            step, is_exact = self._step_on_face(free)
            target = self.x + step
            if not ((self.lower <= target) & (target <= self.upper)).all():
                self._search(step)
                continue
            self.x, self.residuals = target, self.A @ target - self.b
            if is_exact and not self._descent()[~free].any():
                return True
        return False

    def _descent(self) -> Floats:
        """The steepest direction that the bounds allow, without what may be rounding."""
        pull = -(self.At @ self.residuals)
        blocked = np.where(pull < 0, self.x == self.lower, self.x == self.upper)
        noise = limits.FACE_GRADIENT_NOISE * (dnrm2(self.b) + dnrm2(self.x))
        return np.where(blocked | (abs(pull) <= noise), 0, pull)

    def _choose_face(self) -> None:
        """Follow the projected gradient until the bounds that hold stay the same."""
        for _ in range(limits.FACE_GRADIENT_STEPS):
            held = (self.x == self.lower) | (self.x == self.upper)
            direction = self._descent()
            image = self.A @ direction
            if not image.any():
                return
            self._search(direction * (-(image @ self.residuals) / (image @ image)))
            if np.array_equal(held, (self.x == self.lower) | (self.x == self.upper)):
                return

    def _step_on_face(self, free: Array) -> tuple[Floats, bool]:
        """The shortest step to the minimum over the free variables, and whether it is exact."""
        step = np.zeros(len(free))
        if not free.any():
            return step, True
        columns = _times(self.A, eye_array(len(free), format="csr")[:, free])
        solution = best_solution(columns, -self.residuals)
        step[free] = solution.x
        return step, not solution._failure

    def _search(self, step: Floats) -> None:
        """Halve a step until its projection gains enough, but go at least to the first bound."""
        room = np.where(step < 0, self.lower, self.upper) - self.x
        with np.errstate(over="ignore"):
            reach = np.divide(room, step, out=np.full(len(step), np.inf), where=step != 0)
        first, length = reach.min(initial=1.0, where=reach > 0), 1.0
        while True:
            x = np.clip(self.x + length * step, self.lower, self.upper)
            x = np.where(reach <= length, np.where(step < 0, self.lower, self.upper), x)
            change = self.A @ (x - self.x)
            slope = change @ self.residuals
            if length <= first or change @ change / 2 <= -(1 - limits.FACE_LEAST_GAIN) * slope:
                break
            length = max(length / 2, first)
        self.x, self.residuals = x, self.A @ x - self.b


def _column_exponents(A: Any) -> Indices:
    """The binary exponents of the columns' lengths, estimated by products with random vectors."""
    probes = np.random.default_rng(0).standard_normal((A.shape[0], limits.LENGTH_PROBES))
    return np.frexp(abs(A.T @ probes).mean(axis=1))[1]


def _times(A: Any, M: Any) -> Any:
    """AM for a sparse M, of the same kind as A."""
    return A @ (M if is_sparse(A) else aslinearoperator(M))
