"""A problem as the user states it: checked, made real, and sent down the right route."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any, Literal

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.types import Array, Data
from .._data import checks
from .._data.arrays import as_array, as_matrix
from .._data.distributed import computed
from .._data.matching import by_name, require_same_index
from .._data.table import table_if_named
from .._rows import complex as embedding
from .._rows.rows import NotFinite
from . import working_set
from .active_set import solve_constrained
from .constraints import Constraints
from .factors import Factor, PreciseCholesky
from .ladder import direct_limits
from .options import METHODS, TOLERANCES, Options, tolerance_for
from .solution import Solution
from .stack import solve_stack
from .system import System, geometry, make_rows


def solve_direct(
    A: Data,
    b: Data,
    weights: Data,
    ridge: Any,
    tolerance: Any,
    constraints: Constraints | None,
    factor: Factor | None = None,
) -> Solution | Literal[False] | None:
    """The first rung, in one compiled call: None if it was not tried, and False if in doubt."""
    if type(A) is not np.ndarray or A.ndim != 2:
        return None
    kernels, work, threads, (m, n) = native.kernels, limits.DIRECT_WORK, 1, A.shape
    if m * n > limits.LONE_ENTRIES and type(b) is np.ndarray:
        work, threads = direct_limits(m, n, b.size // m, weights is not None, factor is not None)
    if m < n and type(ridge) is not np.ndarray:
        found = None
        if constraints is None:
            found = kernels.solve_direct_wide(A, b, weights, ridge, tolerance, work, threads)
        elif ridge is None and not len(constraints.N):
            found = kernels.solve_direct_bounded(
                A, b, weights, tolerance, limits.DIRECT_WORK, work, constraints
            )
        if found and found["method"] != "guess":
            late = partial(_geometry, A.copy(), ridge, weights=copy(weights), tolerance=tolerance)
            found["_cond"], found["_null_space"] = (
                partial(late, "cond"),
                partial(late, "null_space"),
            )
            if constraints is not None:
                found["_rank"] = partial(late, "rank")
            return Solution.of(found)
        if found and working_set.suits(m, n):
            return False
    if m < n:  # The allowance was for the m × m equations.
        work = min(work, limits.DIRECT_WORK)
    if constraints is not None:
        found = kernels.solve_direct_constrained(
            A, b, weights, ridge, tolerance, work, threads, constraints
        )
    else:
        found = kernels.solve_direct(A, b, weights, ridge, tolerance, work, threads, False, factor)
    if found:
        return Solution.of(found)
    if A.dtype.kind == "c" and constraints is None and 4 * m * n * min(m, n) < limits.DIRECT_WORK:
        return _solve_direct_complex(A, b, weights, ridge, tolerance)
    return None if found is None else False


def _solve_direct_complex(
    A: Array, b: Data, weights: Data, ridge: Any, tolerance: Any
) -> Solution | Literal[False] | None:
    if type(b) is not np.ndarray or b.dtype.kind not in "fc" or b.ndim not in (1, 2):
        return None
    if weights is not None and np.ndim(weights) != 1:
        return None
    weights, ridge = (embedding.twice(v) if type(v) is np.ndarray else v for v in (weights, ridge))
    real = solve_direct(
        embedding.real_matrix(A), embedding.real_columns(b), weights, ridge, tolerance, None
    )
    return real and _as_complex(real)


def _geometry(
    A: Array,
    ridge: float | None,
    attribute: str,
    weights: Array | None = None,
    tolerance: Any = TOLERANCES,
) -> Any:
    penalty = None if ridge is None else pairs.of(np.full(A.shape[1], ridge))
    tolerance = tolerance[A.dtype] if isinstance(tolerance, dict) else tolerance
    return geometry(A, weights, Options(tolerance, penalty), attribute)


class Problem:
    """A matrix with its weights and options, checked. It keeps the factors that it makes."""

    factor: Factor | None = None  # one that the first rung can use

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
        checks.require_choice("method", method, METHODS)
        table, self.row_index = None, None
        if not (type(A) is np.ndarray and weights is weight_matrix is None):
            A, weights, weight_matrix = computed(A=A, weights=weights, weight_matrix=weight_matrix)
            self.row_index = require_same_index(A=A, weights=weights, weight_matrix=weight_matrix)
            table = table_if_named("A", A)
        self.A = as_matrix("A", A) if table is None else table.as_matrix()
        self.names = table.names if table else None
        self.given = (self.A if table else A), weights
        if self.A.ndim < 2:
            raise ValueError(
                f"A must have at least 2 dimensions, but has shape {self.A.shape}; "
                "for one column, pass A[:, None]"
            )
        m, n = self.A.shape[-2:]
        require_room(min(m, n), min(m, n))
        self.weights = checks.as_weights(weights, self.A.shape[:-1])
        self.weight_matrix = checks.as_weight_matrix(weight_matrix, weights, self.A.shape[:-1])
        self.ridge = checks.as_ridge(by_name("ridge", ridge, table.names) if table else ridge, n)
        tolerance = tolerance_for(self.A.dtype, rank_tol)
        self.direct = method == "auto" and refine and weight_matrix is None
        if table and table.matrix is None and rank_tol is None and self.A.dtype.kind != "c":
            precision = table.precision()
            # Each column keeps the tolerance of its own type. The compiled call takes only one.
            if (precision != tolerance.most).any():
                tolerance, self.direct = tolerance._replace(absolute=precision), False
        self.options = Options(tolerance, None, method, bool(refine))
        self.system: System | None = None

    def solve(self, b: Data, constraints: Constraints | None = None, x0: Data = None) -> Solution:
        if type(b) is not np.ndarray:
            (b,) = computed(b=b)
            require_same_index(A=self, b=b)
            table = table_if_named("b", b)
            b = b if table is None else table.as_matrix()
        array, shape = as_array("b", b), self.A.shape[:-1]
        if x0 is None and (solution := self._first_rung(array, constraints)):
            return solution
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
        if start is not None and not self._gains_from_start(k, constraints):
            return self.solve(b, constraints)
        array = array[..., None] if vector else array
        try:
            solution = self._solve_complex(array, constraints, start)
        except NotFinite:
            checks.require_finite({"A": self.given[0], "b": b}, self.given[1])
            raise
        return solution.as_vector() if vector else solution

    def prepare(self) -> Solution:
        """Solve for b = 0, and keep a factor for the first rung unless that is as quick without."""
        (m, n), direct = self.A.shape[-2:], self.direct
        self.direct &= self.A.ndim > 2 or m < n or m * n * n < limits.REFACTOR_WORK
        solution = self.solve(np.zeros(self.A.shape[:-1]))
        self.direct, solved = direct, self.system and self.system.solved
        if solved and solved.dependence is None and not solved.exponents.any():
            self.factor = solved.factor if isinstance(solved.factor, PreciseCholesky) else None
        if solved and self.factor is None and m * n * n > 4 * limits.PYTHON_COST:
            self.direct = False  # It would factor again each time.
        return solution

    def _first_rung(self, b: Array, constraints: Constraints | None) -> Any:
        A, tolerance = self.A, self.options.tolerance
        if not self.direct or (constraints is not None and constraints.is_complex):
            return None
        if type(A) is not np.ndarray and A.shape[0] * A.shape[1] < limits.DENSIFIED_ENTRIES:
            A = A.toarray()
        return solve_direct(A, b, self.weights, self.ridge, tolerance, constraints, self.factor)

    def _gains_from_start(self, k: int, constraints: Constraints | None) -> bool:
        """Whether a guess can save more than it costs to leave the first rung."""
        if constraints is None:
            return False
        n = self.A.shape[-1]
        work = k * native.kernels.active_set_work(n, len(constraints.lower))
        is_small = work < limits.COLD_START_SHARE * limits.DIRECT_WORK
        return not (is_small and self.direct and self.A.ndim == 2)

    def as_start(self, x0: Data, k: int, vector: bool) -> Array:
        x0 = by_name("x0", x0, self.names) if self.names and np.ndim(x0) < 2 else x0
        start, (*stack, _, n) = as_array("x0", x0), self.A.shape
        if start.shape not in ((n,), (*stack, n), (*stack, n, k)):
            shape = (*stack, n) if vector else (*stack, n, k)
            raise ValueError(f"x0 must have the shape of x, {shape}, not {start.shape}")
        checks.require_finite({"x0": x0})
        start = start if start.ndim == len(stack) + 2 else start[..., None]
        return np.broadcast_to(start.real, (*stack, n, k))

    def _solve_complex(self, b: Array, constraints: Constraints | None, x0: Any) -> Solution:
        A, weights, W, ridge = self.A, self.weights, self.weight_matrix, self.ridge
        real_matrix = A.dtype.kind != "c" and (W is None or W.dtype.kind != "c")
        if real_matrix and b.dtype.kind != "c" and not (constraints and constraints.is_complex):
            return self._solve_real(A, b, weights, W, ridge, constraints, x0, tried=True)
        if real_matrix and constraints is None:
            parts = np.ascontiguousarray(b).view(b.real.dtype)
            return _join_parts(self._solve_real(A, parts, weights, W, ridge, None, None))

        lazy = isinstance(A, np.ndarray) and A.ndim == 2 and W is None
        lazy = lazy and len(A) >= A.shape[1] and A.nbytes > limits.BUILT_CHUNK_BYTES // 16
        embed: Any = embedding.Embedded if lazy else lambda array, function: function(array)
        real = self._solve_real(
            embed(A, embedding.real_matrix),
            embed(b, embedding.real_columns),
            None if weights is None else embed(weights, embedding.twice),
            None if W is None else embedding.real_matrix(W),
            embedding.twice(ridge) if isinstance(ridge, np.ndarray) else ridge,
            None if constraints is None else constraints.embedded(),
            None,
        )
        return _as_complex(real)

    def _solve_real(
        self,
        A: Any,
        b: Any,
        weights: Any,
        W: Any,
        ridge: Any,
        constraints: Any,
        x0: Any,
        tried: bool = False,
    ) -> Solution:
        """`tried` says that these very arguments have been offered to the first rung."""
        tolerance, stacked = self.options.tolerance, len(A.shape) > 2
        if stacked:

            def solve_member(i: tuple[int, ...]) -> Solution:
                w, matrix, start = (None if part is None else part[i] for part in (weights, W, x0))
                return self._solve_real(A[i], b[i], w, matrix, ridge, constraints, start)

            cold = constraints is None or x0 is None
            automatic = self.options.method == "auto" and self.options.refine
            first_rung = tolerance if automatic and cold else None
            return solve_stack(A, b, weights, ridge, first_rung, solve_member, constraints, W)

        untried = self.direct and x0 is None and not tried
        if untried and (solution := solve_direct(A, b, weights, ridge, tolerance, constraints)):
            return solution
        penalty = None if ridge is None else pairs.of(np.broadcast_to(ridge, A.shape[1]))
        if np.ndim(tolerance.absolute) and len(tolerance.absolute) < A.shape[1]:  # It is embedded.
            tolerance = tolerance._replace(absolute=embedding.twice(tolerance.absolute))
        options = self.options._replace(ridge=penalty, tolerance=tolerance)
        if constraints is not None:
            boxed = W is None and ridge is None and not len(constraints.N)
            if boxed and options.method == "auto" and 0 < A.shape[0] < A.shape[1] and b.size:
                return working_set.solve_wide(A, b, weights, options, constraints, x0)
            return solve_constrained(make_rows(A, b, weights, W), options, constraints, x0)
        system = self.system or System(A, weights, W, options)
        if self.A.ndim == 2:
            self.system = system
        return system.solve(b)


def _join_parts(real: Solution) -> Solution:
    """The solution for complex b, from those for its real and imaginary parts."""
    x = np.ascontiguousarray(real.x).view(np.complex128)
    rss = real.rss[..., 0::2] + real.rss[..., 1::2]
    rel_error = np.maximum(real.rel_error[..., 0::2], real.rel_error[..., 1::2])
    return real.replace(x=x, rss=rss, rel_error=rel_error)


def _as_complex(real: Solution) -> Solution:
    changes: dict[str, Any] = {"x": embedding.complex_columns(real.x), "_rank": real.rank // 2}
    if real._multipliers is not None and real._active is not None:
        changes["_multipliers"] = embedding.complex_columns(real._multipliers)
        changes |= {"_active": real._active[..., ::2, :], "_equalities": real._equalities // 2}
    if real._null_space is not None:
        changes["_null_space"] = partial(_complex_null, real)
    return real.replace(**changes)


def _complex_null(real: Solution) -> Array:
    def convert(N: Array) -> Array:
        vectors = embedding.complex_columns(N)
        return np.linalg.svd(vectors, full_matrices=False)[0][:, : (N.shape[1] + 1) // 2]

    spaces = real.null_space
    return np.vectorize(convert, [object])(spaces) if spaces.dtype == object else convert(spaces)
