"""A problem as the user states it, checked and made real.

The modules for penalties and sparse matrices load when first needed, so that importing is quick.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits
from .._core.capacity import require_room
from .._core.types import Array, Data
from .._data import checks
from .._data.arrays import as_array, as_matrix, as_operator, is_operator, is_sparse
from .._data.complex import real_columns, real_matrix, twice
from .._data.constraints import Constraints
from .._data.distributed import computed
from .._data.matching import by_name, require_same_index
from .._data.penalties import read_penalty
from .._data.table import table_if_named
from .._rows.complex import Embedded
from .._rows.rows import NotFinite
from .._rows.sources import make_rows
from .complex import as_complex, join_parts
from .options import METHODS, Options, Tolerance, tolerance_for
from .solution import Solution
from .solved import Solved
from .solver import Extra, solve, solve_unchecked
from .stack import Stack, solve_stack
from .statuses import ConvergenceError


class Problem:
    """A matrix with its weights and options, checked."""

    known: Solved | None = None  # its factor, once it is prepared
    sparse: Any = None  # or the `SparseProblem` that has it
    is_preparing = progress = False
    extra: Extra | None = None  # what its solutions are to carry besides

    def __init__(
        self,
        A: Data,
        weights: Data = None,
        weight_matrix: Data = None,
        ridge: Data = 0.0,
        method: str = "auto",
        refine: bool = True,
        rank_tol: float | None = None,
        penalty: Data = None,
    ) -> None:
        checks.require_choice("method", method, METHODS)
        table, self.row_index = None, None
        if not (type(A) is np.ndarray and weights is weight_matrix is None):
            A, weights, weight_matrix = computed(A=A, weights=weights, weight_matrix=weight_matrix)
            self.row_index = require_same_index(A=A, weights=weights, weight_matrix=weight_matrix)
            table = table_if_named("A", A)
        if is_operator(A):
            self.A, A = as_operator(A), 0  # It has no entries to be found at fault.
        else:
            self.A = as_matrix("A", A) if table is None else table.as_matrix()
        self.names = table.names if table else None
        self.given = (self.A if table else A), weights
        if self.A.ndim < 2:
            raise ValueError(
                f"A must have at least 2 dimensions, but has shape {self.A.shape}; "
                "for one column, pass A[:, None]"
            )
        m, n = self.A.shape[-2:]
        if isinstance(self.A, np.ndarray):
            require_room(min(m, n), min(m, n))
        self.weights = checks.as_weights(weights, self.A.shape[:-1])
        self.weight_matrix = checks.as_weight_matrix(weight_matrix, weights, self.A.shape[:-1])
        # The ridge multiplies ‖Lx‖² for the matrix `penalty`, and is None if `gcv` is to choose it.
        ridge, self.penalty, self.gcv = read_penalty(ridge, penalty, n, self.names)
        tolerance = tolerance_for(self.A.dtype, rank_tol)
        if table and table.matrix is None and rank_tol is None and self.A.dtype.kind != "c":
            # Each column keeps the tolerance of its own type.
            tolerance = tolerance._replace(absolute=table.precision())
        self.options = Options(tolerance, ridge, method, bool(refine))

    def solve(self, b: Data, constraints: Constraints | None = None, x0: Data = None) -> Solution:
        if type(b) is not np.ndarray:
            (b,) = computed(b=b)
            require_same_index(A=self, b=b)
            table = table_if_named("b", b)
            b = b if table is None else table.as_matrix()
        array, shape = as_array("b", b), self.A.shape[:-1]
        vector = array.shape == shape
        if not vector and array.shape[:-1] != shape:
            axes = ", ".join(map(str, shape))
            raise ValueError(
                f"A has shape {self.A.shape}, so b must have shape {shape} or ({axes}, k), "
                f"not {array.shape}"
            )
        if constraints is not None and self.options.method in ("qr", "svd"):
            raise ValueError(f"method={self.options.method!r} is not supported with constraints")
        k = 1 if vector else array.shape[-1]
        start = None if x0 is None else self.as_start(x0, k, vector)
        is_real = not (constraints and (constraints.is_complex or is_sparse(constraints.N)))
        is_real = is_real and not (constraints and self.weight_matrix is not None)
        if is_real and start is None and self.A.ndim == 2 and self.penalty is None and not self.gcv:
            matrix = self.A, array, self.weights, self.options, constraints
            if solution := solve_unchecked(
                *matrix, None, self.known, self.extra, self.weight_matrix
            ):
                return solution
        array = array[..., None] if vector else array
        try:
            solution = self._solve_complex(array, constraints, start)
        except NotFinite:
            checks.require_finite({"A": self.given[0], "b": b}, self.given[1])
            raise
        solution = solution.as_vector() if vector else solution
        if solution._failure:
            raise ConvergenceError(solution._failure, solution)
        return solution

    def prepare(self) -> Solution:
        """Solve for b = 0, and keep the factor unless it is as quick to factor again."""
        m, n = self.A.shape[-2:]
        self.extra = "factor" if m * n * min(m, n) >= limits.REFACTOR_WORK else None
        self.is_preparing = True
        solution = self.solve(np.zeros(self.A.shape[:-1]))
        self.extra, self.is_preparing = None, False
        if "factor" in vars(solution):
            self.known = Solved(vars(solution)["factor"])
            if self.A.dtype.kind != "c" and self.weight_matrix is None:
                self.known.matrix = solution._matrix
        return solution

    def as_start(self, x0: Data, k: int, vector: bool) -> Array:
        x0 = by_name("x0", x0, self.names) if self.names and np.ndim(x0) < 2 else x0
        start, (*stack, _, n) = as_array("x0", x0), self.A.shape
        if start.shape not in ((n,), (*stack, n), (*stack, n, k)):
            shape = (*stack, n) if vector else (*stack, n, k)
            raise ValueError(f"x0 must have the shape of x, {shape}, not {start.shape}")
        checks.require_finite({"x0": x0})
        start = start if start.ndim == len(stack) + 2 else start[..., None]
        return np.array(np.broadcast_to(start.real, (*stack, n, k)), np.float64, order="C")

    def _solve_complex(self, b: Array, constraints: Constraints | None, x0: Any) -> Solution:
        A, weights, W, options = self.A, self.weights, self.weight_matrix, self.options
        is_real = A.dtype.kind != "c" and (W is None or W.dtype.kind != "c")
        if is_real and b.dtype.kind != "c" and not (constraints and constraints.is_complex):
            return self._solve_real(Stack(A, b, weights, W, options, constraints, x0), self.penalty)
        if is_real and constraints is None and not self.gcv:
            parts = np.ascontiguousarray(b).view(b.real.dtype)
            return join_parts(self._solve_real(Stack(A, parts, weights, W, options), self.penalty))

        lazy = isinstance(A, np.ndarray) and A.ndim == 2 and W is None
        lazy = lazy and len(A) >= 2 * A.shape[1] and A.nbytes > limits.BUILT_CHUNK_BYTES // 16
        embed: Any = Embedded if lazy else lambda array, function: function(array)
        (relative, absolute), ridge = options[:2]
        absolute, ridge = (twice(v) if type(v) is np.ndarray else v for v in (absolute, ridge))
        embedded = Stack(
            embed(A, real_matrix),
            embed(b, real_columns),
            None if weights is None else embed(weights, twice),
            None if W is None else real_matrix(W),
            Options(Tolerance(relative, absolute), ridge, *options[2:]),
            None if constraints is None else constraints.embedded(),
        )
        penalty = None if self.penalty is None else real_matrix(self.penalty)
        solution = as_complex(self._solve_real(embedded, penalty))
        return solution if self.gcv or ridge is None else solution.replace(ridge=options.ridge)

    def _solve_real(self, real: Stack, penalty: Any) -> Solution:
        """Solve a stack with any number of leading axes, or none."""
        if len(real.A.shape) == 2 and (solution := self._solve_sparse(real, penalty)):
            return solution
        if real.constraints is not None:
            real = real._replace(constraints=real.constraints.dense())
        if penalty is not None or self.gcv:
            from .penalized import solve_penalized

            return solve_penalized(real, penalty, self.gcv, self.known, self.extra)
        if len(real.A.shape) > 2:
            return solve_stack(real.A.shape[:-2], real)
        return solve(make_rows(*real[:4]), *real[4:], self.known, self.extra)

    def _solve_sparse(self, real: Stack, penalty: Any) -> Solution | None:
        is_dense = not (is_sparse(real.A) or is_sparse(penalty) or is_operator(real.A))
        if is_dense or self.known is not None or self.extra == "triangle":
            return None
        from .sparse.choice import solve_sparse, sparse_problem

        if self.is_preparing:
            options = real.options._replace(
                slowest=limits.SLOWEST_CONTRACTION, later_responses=limits.LATER_RESPONSES
            )
            real = real._replace(options=options)
        prepared = self.sparse if real.b.size else None
        problem = prepared or sparse_problem(real, penalty, self.gcv)
        if problem and self.is_preparing:
            problem.is_private = True
        solution = solve_sparse(problem, real, self.gcv, self.progress) if problem else None
        if solution and self.is_preparing:
            self.sparse = problem
        return solution
