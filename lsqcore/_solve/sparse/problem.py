"""A large sparse problem or an operator, from its checked parts to a `Solution`."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._core import limits, native, pairs
from ..._core.cancellation import gather_cancellable
from ..._core.capacity import require_output
from ..._core.record import cached_property
from ..._core.types import Array, Floats, Pairs
from ..._data.arrays import is_sparse
from ..._rows.rows import NotFinite
from ..options import Options
from ..penalized import require_unconstrained
from ..separate import join_solutions
from ..solution import Solution
from ..solved import orthonormal
from . import freedom, least_norm
from .equalities import Equalities
from .least_norm import Estimate
from .operators import OperatorRows
from .system import Block, Progress, System


class SparseProblem:
    """A real CSR array or operator with its weights and penalty. It keeps the factors it makes."""

    is_private = False  # whether its matrices are copies that nobody will change
    needs_factor = False  # whether an iteration has been tried, and has failed

    def __init__(self, A: Any, weights: Array | None, options: Options, penalty: Any) -> None:
        """The `penalty` is a CSR array, or None for the identity. The options have its ridge."""
        self.given = A, weights, options, penalty
        self.n, self.options = A.shape[1], options._replace(ridge=None)
        self.present: Array | None = None
        if weights is not None:
            weights = np.require(weights, np.float64, ["C", "A"])
            if not ((weights >= 0) & (weights < np.inf)).all():
                raise NotFinite
            self.present = None if weights.all() else weights > 0
        if not is_sparse(A):
            self.blocks: list[Block] = []
            rows = OperatorRows(A, weights, penalty, options.ridge)
            self.primal = System(self.n, [], self.options, rows)
            return
        L, ridge = _penalty_rows(self.n, options.ridge, penalty)
        if self.present is not None and weights is not None:
            A, weights = A[self.present], weights[self.present]
        self.blocks = [Block.of(A, 1.0 if weights is None else weights)]
        self.blocks += [] if L is None else [Block.of(L, ridge)]
        self.primal = System(self.n, self.blocks, self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy factors again."""
        return SparseProblem, self.given, {"is_private": self.is_private}

    @cached_property
    def description(self) -> SparseMatrix:
        return SparseMatrix(self.given)

    @cached_property
    def dual(self) -> System:
        return least_norm.transposed(self.n, self.blocks, self.options)

    @cached_property
    def row_space(self) -> System:
        """The dual without the rows that are too short to count in the rank of the columns."""
        return self._dual_of_rows_above(self.options.tolerance.relative)

    def _dual_of_rows_above(self, length: float) -> System:
        counts = [lengths > length for lengths in self.primal.row_lengths]
        pieces = list(zip(self.blocks, counts, strict=True))
        if not any(np.diff(block.starts)[~kept].any() for block, kept in pieces):
            return self.dual
        blocks = [Block.of(block.matrix(self.n)[kept]) for block, kept in pieces]
        return least_norm.transposed(self.n, blocks, self.options)

    @cached_property
    def ridge_dual(self) -> System | None:
        """The m × m system of wide, unweighted rows under one ridge, which gives them full rank.

        In the null space of A only the ridge acts, so a small one slows the columns' iteration.
        """
        A, weights, options, penalty = self.given
        is_plain = self.blocks and weights is penalty is None and isinstance(options.ridge, float)
        if not (is_plain and A.shape[0] < self.n and np.ndim(self.primal.exponents) == 0):
            return None
        squares = self.primal.solver.squares
        if not options.ridge < limits.DUAL_RIDGE_SHARE * squares.mean():
            return None
        tolerance = max(options.tolerance.relative * self.n**0.5, options.tolerance.most)
        if not tolerance < limits.CLEAR_ROW_RANK * (options.ridge / squares.max()) ** 0.5:
            return None
        return least_norm.transposed_with_ridge(self.n, self.blocks[0], options.ridge, self.options)

    @cached_property
    def null_vectors(self) -> Pairs:
        return least_norm.null_vectors(self.primal, None).columns

    @cached_property
    def row_relations(self) -> least_norm.NullVectors | None:
        """Those of unweighted rows, if they are few and exact, and no scaling could add to them."""
        dual, is_plain = self.dual, len(self.blocks) == 1 and self.given[1] is None
        if not (is_plain and dual.rank and 0 < len(dual.dependent) <= limits.FEW_ROW_RELATIONS):
            return None
        spread = least_norm.spread(dual.sizes) * least_norm.spread(self.primal.sizes)
        cond, tolerance = dual.solver.cond * spread, self.options.tolerance
        if not cond * max(tolerance.relative, tolerance.most) < limits.CLEAR_ROW_RANK:
            return None
        relations = least_norm.null_vectors(dual, None)
        return relations if relations.error * cond < limits.NORMWISE_ERROR else None

    def prepare(self, progress: Progress) -> System:
        """Factor the rows of a wide matrix if nearly all are independent, or else the columns."""
        if self.blocks and sum(block.m for block in self.blocks) < self.n:
            dual = self.dual.prepare(progress, self.needs_factor)
            if not dual.solver.is_doubtful and (dual.is_unique or self.row_relations):
                return dual
        is_new = not self.primal.is_prepared
        self.primal.prepare(progress, self.needs_factor)
        if is_new and self.primal.solver.is_singular and self._has_faint_rows:
            system = System(self.n, self.blocks, self.options)
            self.primal = system.prepare(progress, needs_factor=True)
        if self._projects_by_dual:
            self.row_space.prepare(progress, self.needs_factor)
        elif not self.primal.is_unique:
            self.null_vectors  # noqa: B018  (Threads then share them.)
        return self.primal

    @property
    def _has_faint_rows(self) -> bool:
        lengths = np.concatenate(self.primal.row_lengths)
        return bool(
            np.any((lengths > self.options.tolerance.relative) & (lengths < limits.FAINT_ROW))
        )

    @cached_property
    def _hides_faint_directions(self) -> bool:
        """Whether faint rows alone fix some direction, which a singular iteration would miss."""
        if not (
            self.primal.is_prepared and self.primal.solver.is_singular and self._has_faint_rows
        ):
            return False
        strong = self._dual_of_rows_above(limits.FAINT_ROW).prepare(None)
        return not least_norm.spans(strong, self.row_space, self.n)

    @property
    def _has_passed_over_factor(self) -> bool:
        systems = [vars(self).get(name) for name in ("primal", "dual", "row_space")]
        return any(s and s.is_prepared and s.solver.route == "quick iteration" for s in systems)

    @property
    def _projects_by_dual(self) -> bool:
        count = len(self.primal.dependent)
        is_many = count > limits.FEW_NULL_VECTORS and count * self.n > limits.NULL_ENTRIES
        return is_many or self.primal.solver.is_singular

    def solve(
        self, B: Array, eq: tuple[Any, Floats] | None, shows_progress: bool, gcv: bool = False
    ) -> Solution:
        """Solve for the columns of B. A solution that falls short says why in `_failure`."""
        require_output(self.n, B.shape[1])
        if gcv:
            require_unconstrained(eq)
            parts = [self._solve_by_gcv(b) for b in B.T]
            joined = join_solutions([s.as_vector() for s in parts]) if parts[1:] else parts[0]
            return joined.replace(_failure=max(part._failure for part in parts))
        if eq is None and B.shape[1] > 1 and not self.primal.is_prepared:
            self.primal.options = self.options = self.options._replace(later_responses=B.shape[1])
        with _progress_bar(shows_progress) as progress:
            if eq is None and (solution := self._solve_by_ridge_dual(B, progress)):
                return solution
            if eq is None:
                system = self.prepare(progress)
                estimates = gather_cancellable(
                    lambda c: self._solve_one(system, self._response(B[:, c]), progress),
                    range(B.shape[1]),
                    parallel=bool(self.blocks),  # An operator may not be safe for threads.
                )
            else:
                method = Equalities(self.primal, self.blocks, *eq)
                found = [method.solve(self._response(b), progress) for b in B.T]
                estimates, system = [estimate for estimate, _ in found], found[-1][1]
        solution = self._report(estimates, system, system.rank, eq is not None)
        is_doubtful = system.solver.is_doubtful or self._hides_faint_directions
        if is_doubtful or not all(e.rel_error < 1 or e.is_zero for e in estimates):
            if eq is None and not self.needs_factor and self._has_passed_over_factor:
                again = SparseProblem(*self.given)
                again.needs_factor = True
                return again.solve(B, eq, shows_progress)
            advice = _ADVICE[system.solver.route.endswith("iteration")]
            return solution.replace(rel_error=np.full(B.shape[1], np.inf), _failure=advice)
        return solution

    def _solve_by_ridge_dual(self, B: Array, progress: Progress) -> Solution | None:
        """None if there is no such system, or if it does not give the last digits."""
        dual, ridge = self.ridge_dual, self.given[2].ridge
        if dual is None or dual.prepare(progress).rank != dual.n:
            return None
        estimates = gather_cancellable(
            lambda b: least_norm.solve_ridge_dual(
                self.primal, dual, self._response(b), ridge, progress
            ),
            list(B.T),
        )
        is_settled = all(e.rel_error <= limits.SETTLED_ERROR for e in estimates)
        return self._report(estimates, dual, self.n, False) if is_settled else None

    def _solve_by_gcv(self, b: Array) -> Solution:
        A, weights, options, penalty = self.given
        rows = Block.of(_penalty_rows(self.n, 1.0, penalty)[0])
        ridge = freedom.choose_ridge(
            self.n, [self.blocks[0], rows], self.options, self._response(b)
        )
        chosen = SparseProblem(A, weights, options._replace(ridge=ridge), penalty)
        return chosen.solve(b[:, None], None, False)

    def _response(self, b: Array) -> Floats:
        if self.present is not None:
            b = b[self.present] if self.blocks else np.where(self.present, b, 0)
        is_long = b.dtype.itemsize >= 8 and b.dtype != np.float64 and self.blocks
        return pairs.of(b) if is_long else np.require(b, np.float64, ["C", "A"])

    def _solve_one(self, system: System, b: Floats, progress: Progress) -> Estimate:
        if system is not self.primal:
            return least_norm.solve_dual(self.primal, system, b, self.row_relations, progress)
        found = system.solve([b], progress)
        rss = system.rss(found)
        for _ in range(limits.RSS_PASSES if self.given[2].ridge is not None else 0):
            # Beside a penalty, the data's rss has an error of the first order in that of x.
            if found.error < np.inf and system.is_rough(found, rss):
                found = system.solve([b], progress, found)
                rss = system.rss(found)
        x, error = system.unscaled(found), found.error / found.smallest
        cond = found.largest / found.smallest
        is_zero = system.finds_zero(found)
        if system.is_unique or is_zero or not (np.isfinite(x).all() and error < np.inf):
            rel_error = native.kernels.bound_relative_error(error, found.size)
            return Estimate(x, rss, rel_error if error < np.inf else error, cond, None, is_zero)
        if not self._projects_by_dual:
            x, log_error = least_norm.without_null_part(x, self.null_vectors)
        else:
            dual = self.row_space
            x, log_error = least_norm.in_row_space(x, dual, progress)
            ranks = {dual.rank, system.rank} - {None}
            log_error = np.inf if len(ranks) > 1 or dual.solver.is_doubtful else log_error
        before = np.log2(error + 1e-300) + found.shift
        rel_error = least_norm.relative_error(before, log_error, x, system.sizes)
        return Estimate(x, rss, rel_error if found.size else 0.0, cond)

    def _report(
        self, estimates: list[Estimate], system: System, rank: int | None, constrained: bool
    ) -> Solution:
        x = np.stack([estimate.x[:, 0] for estimate in estimates], axis=1)
        if not np.isfinite(x).all():
            raise ValueError("the solution overflows float64; rescale A or b")
        rss, rel_error, cond = np.array([estimate[1:4] for estimate in estimates]).T
        rank, route = None if constrained else rank, system.solver.route
        is_known = system is self.primal and not system.solver.is_bounded
        known = float(cond.max()) if is_known and not constrained else None
        ridge = self.given[2].ridge
        matrix: Any = None
        if not self.blocks:  # An operator cannot be copied, and must not be kept.
            matrix = UNKNOWN
        elif rank != self.n or ridge is not None:
            matrix = (
                self.description if self.is_private else SparseMatrix(copy.deepcopy(self.given))
            )
        solution = Solution(x, rss.copy(), rank, rel_error.copy(), f"sparse {route}", known)
        changes = {"_matrix": matrix, "_route": route}
        if ridge is not None:
            changes |= {"ridge": ridge, "_freedom": matrix}
        if constrained:
            own = np.array([estimate.multipliers for estimate in estimates]).T
            multipliers = np.vstack([np.zeros_like(x), own])
            active = np.vstack([np.zeros(x.shape, np.int8), np.ones(own.shape, np.int8)])
            changes |= {"_multipliers": multipliers, "_active": active, "_equalities": len(own)}
        return solution.replace(**changes)


_ADVICE = {
    True: "the iteration did not converge, and no factor is at hand: A is an operator, or its "
    "factor would not fit in memory; add a ridge or a penalty to make it better conditioned",
    False: "A is too close to singular for a sparse factor to find its rank; add a ridge or a "
    "penalty, or raise rank_tol",
}


def _penalty_rows(n: int, ridge: Any, penalty: Any) -> tuple[Any, Floats | float]:
    """The rows of a penalty that count, and their weights."""
    from scipy.sparse import eye_array

    if ridge is None:
        return None, 0.0
    L = eye_array(n, format="csr") if penalty is None else penalty
    return (L, ridge) if isinstance(ridge, float) else (L[ridge > 0], ridge[ridge > 0])


@contextmanager
def _progress_bar(is_shown: bool) -> Iterator[Progress]:
    if not is_shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(desc="lstsq", unit=" steps", delay=0.5) as bar:
        yield bar.update


class SparseMatrix:
    """The rank, condition number and null space of a copy of a problem, found on request."""

    def __init__(self, given: tuple[Any, ...]) -> None:
        self.given = given

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self.given,)

    @cached_property
    def problem(self) -> SparseProblem:
        problem = SparseProblem(*self.given)
        problem.primal.needs_cond = True
        return problem

    @property
    def rank(self) -> int | None:
        return self.problem.prepare(None).rank

    @property
    def cond(self) -> float:
        """For independent rows, it is that of the matrix with unit rows."""
        return self.problem.prepare(None).solver.cond

    @property
    def edf(self) -> float:
        return freedom.hat_trace(self.problem.n, self.problem.blocks, self.problem.options)

    @property
    def null_space(self) -> Floats:
        if self.given[2].ridge is not None and self.rank == self.problem.n:
            return np.zeros((self.problem.n, 0))
        problem = SparseProblem(*self.given)
        system = problem.primal.prepare(None, needs_factor=True)
        if system.rank is None:
            raise ValueError("the null space needs a sparse factor, and none fits or is clear")
        require_output(4, system.n, system.n - system.rank)
        empty = np.flatnonzero(system.solver.squares == 0)
        units = np.zeros((system.n, len(empty)))
        units[empty, np.arange(len(empty))] = 1
        return np.hstack([orthonormal(problem.null_vectors[..., 0].T), units])


class _Unknown:
    rank = None

    @property
    def edf(self) -> float:
        raise ValueError("the edf of an operator is not known")

    @property
    def null_space(self) -> Floats:
        raise ValueError("the null space of an operator is not known")


UNKNOWN = _Unknown()
