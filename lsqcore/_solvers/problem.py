"""A problem as the user states it: checked, made real, and sent down the right route."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._core import complex as embedding
from .._core import limits, native, pairs
from .._core.checks import (
    as_array,
    as_matrix,
    as_ridge,
    as_weights,
    require_choice,
    require_finite,
    require_room,
)
from .._core.rows import NotFinite
from .._core.types import Array, Data
from .options import METHODS, Options, Tolerance, tolerance_for
from .solution import Solution
from .stack import solve_stack
from .system import System


def solve_direct(
    A: Data, b: Data, weights: Data, ridge: Any, tolerance: Tolerance | dict[Any, Tolerance]
) -> Solution | None:
    """The first rung in one compiled call, or None if the problem is not one for it."""
    found = native.kernels.solve_direct(A, b, weights, ridge, tolerance, limits.DIRECT_WORK)
    if found is None:
        return None
    solution = Solution.__new__(Solution)  # The arrays are read-only already, and time is short.
    solution.__dict__.update(found)
    return solution


class Problem:
    """Everything but the right-hand side, checked. It keeps the factors of its matrix."""

    def __init__(
        self,
        A: Data,
        weights: Data = None,
        weight_matrix: Data = None,
        ridge: Data = 0.0,
        method: str = "auto",
        refine: bool = True,
        rank_tol: float | None = None,
    ) -> None:
        require_choice("method", method, METHODS)
        self.given = A, weights
        self.A = as_matrix("A", A)
        if self.A.ndim < 2:
            raise ValueError(
                f"A must have at least 2 dimensions, but has shape {self.A.shape}; "
                "for one column, pass A[:, None]"
            )
        *stack, m, n = self.A.shape
        require_room(min(m, n), min(m, n))
        self.weights = as_weights(weights, (*stack, m))
        self.weight_matrix = None
        if weight_matrix is not None:
            if weights is not None:
                raise ValueError("give weights or weight_matrix, not both")
            self.weight_matrix = as_array("weight_matrix", weight_matrix)
            if self.weight_matrix.shape != (*stack, m, m):
                raise ValueError(
                    f"weight_matrix must have shape {(*stack, m, m)}, "
                    f"not {self.weight_matrix.shape}"
                )
            require_finite({"weight_matrix": weight_matrix})
        self.ridge = as_ridge(ridge, n)
        self.options = Options(tolerance_for(self.A.dtype, rank_tol), None, method, bool(refine))
        self.direct = method == "auto" and refine and weight_matrix is None
        self.system: System | None = None

    def solve(self, b: Data) -> Solution:
        array, shape = as_array("b", b), self.A.shape[:-1]
        vector = array.shape == shape
        if not vector and array.shape[:-1] != shape:
            axes = ", ".join(map(str, shape))
            raise ValueError(
                f"A has shape {self.A.shape}, so b must have shape {shape} or ({axes}, k), "
                f"not {array.shape}"
            )
        try:
            solution = self._solve_complex(array[..., None] if vector else array)
        except NotFinite:
            require_finite({"A": self.given[0], "b": b}, self.given[1])
            raise
        return solution.as_vector() if vector else solution

    def _solve_complex(self, b: Array) -> Solution:
        A, weights, W, ridge = self.A, self.weights, self.weight_matrix, self.ridge
        if A.dtype.kind != "c" and (W is None or W.dtype.kind != "c"):
            if b.dtype.kind != "c":
                return self._solve_real(A, b, weights, W, ridge)
            parts = np.ascontiguousarray(b).view(b.real.dtype)
            return _join_parts(self._solve_real(A, parts, weights, W, ridge))

        lazy = isinstance(A, np.ndarray) and A.ndim == 2 and W is None
        lazy = lazy and len(A) >= A.shape[1] and A.nbytes > limits.BUILT_CHUNK_BYTES
        embed: Any = embedding.Embedded if lazy else lambda array, function: function(array)
        real = self._solve_real(
            embed(A, embedding.real_matrix),
            embed(b, embedding.real_columns),
            None if weights is None else embed(weights, embedding.twice),
            None if W is None else embedding.real_matrix(W),
            embedding.twice(ridge) if isinstance(ridge, np.ndarray) else ridge,
        )
        x = embedding.complex_columns(real.x)
        return real.replace(x=x, rank=real.rank // 2, _null_space=partial(_complex_null, real))

    def _solve_real(self, A: Any, b: Any, weights: Any, W: Any, ridge: Any) -> Solution:
        tolerance = self.options.tolerance

        def prepare(A: Any, weights: Any, W: Any) -> System:
            penalty = None if ridge is None else pairs.of(np.broadcast_to(ridge, A.shape[1]))
            return System(A, weights, W, self.options._replace(ridge=penalty))

        def solve_member(i: tuple[int, ...]) -> Solution:
            w = None if weights is None else weights[i]
            return prepare(A[i], w, None if W is None else W[i]).solve(b[i])

        if len(A.shape) > 2:
            return solve_stack(
                A, b, weights, ridge, tolerance if self.direct else None, solve_member
            )
        if self.direct and (solution := solve_direct(A, b, weights, ridge, tolerance)):
            return solution
        self.system = self.system or prepare(A, weights, W)
        return self.system.solve(b)


def _join_parts(real: Solution) -> Solution:
    """The solution for complex b, from those for its real and imaginary parts."""
    x = np.ascontiguousarray(real.x).view(np.complex128)
    rss = real.rss[..., 0::2] + real.rss[..., 1::2]
    rel_error = np.maximum(real.rel_error[..., 0::2], real.rel_error[..., 1::2])
    return real.replace(x=x, rss=rss, rel_error=rel_error, _null_space=partial(_null_of, real))


def _null_of(real: Solution) -> Array:
    return real.null_space


def _complex_null(real: Solution) -> Array:
    def convert(N: Array) -> Array:
        vectors = embedding.complex_columns(N)
        return np.linalg.svd(vectors, full_matrices=False)[0][:, : (N.shape[1] + 1) // 2]

    spaces = real.null_space
    return np.vectorize(convert, [object])(spaces) if spaces.dtype == object else convert(spaces)
