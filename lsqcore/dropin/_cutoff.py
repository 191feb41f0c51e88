"""Least squares with singular values and a cutoff on them, as LAPACK's drivers offer it.

The solver ranks columns of unit length. The originals cut off the singular values of the matrix as
it is, so their answer is the solver's unless a singular value lies between the two rules.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg.lapack import zgesdd, zgesdd_lwork

from .._core import limits, native
from .._core.types import Array, Data, Floats
from .._data.complex import complex_columns, real_columns, real_matrix
from .._data.matching import row_index
from .._rows.rows import Rows
from .._solve.complex import solve_small_complex
from .._solve.options import DEFAULT_OPTIONS, Options, tolerance_for
from .._solve.problem import Problem
from .._solve.solution import Solution
from .._solve.solver import Extra, solve_unchecked
from ._blas import product, svd
from ._heavy_rows import relieved

Answer = tuple[Array, Any, int, Floats]  # x, rss, the rank and the singular values

FINEST = Options(tolerance_for(np.float64, 0))


def solve_with_cutoff(
    a: Data, b: Data, A: Array, B: Array, cutoff: float | None, default: float
) -> Answer:
    """Return x, rss, the rank and the singular values. `A` and `B` are the arrays of `a` and `b`.

    A `cutoff` is relative to the largest singular value, and is obeyed. Without one, what the
    original's `default` would discard stays, unless it is rounding that the fit does not need.
    The rss belongs to x only for a tall matrix of full rank.
    """
    m, n = A.shape
    options = DEFAULT_OPTIONS[A.dtype] if cutoff is None else FINEST
    extra: Extra | None = None
    if _factor_pays(A):
        # The singular values come from the factor, so it has to be accurate enough for them.
        slowest = limits.SINGULAR_VALUE_CONTRACTION if cutoff is None else 0
        options, extra = Options(options.tolerance, slowest=slowest), "triangle"
    core, solution = A, _solve(a, b, A, B, options, extra)
    x, rss, rank = solution.x, solution.rss, solution.rank
    needs_all_values = rank < min(m, n) and A.size < limits.LONE_ENTRIES // 4
    if extra and not needs_all_values:
        core = _triangle(solution, A)
    if cutoff is not None:
        cutoff = cutoff if 0 <= cutoff < 1 else limits.U
        if 0 < rank < min(m, n) and cutoff < limits.LEAST_RANK_TOL:
            # The factor lacks singular values that so fine a cutoff may keep.
            return _truncated(A, B, A, cutoff)
    s = None if needs_all_values else _truncated_values(solution, A)
    has_all_values = s is None and core is A
    s = _singular_values(core) if s is None else s
    if len(s) < min(m, n):
        s = np.append(s, np.zeros(min(m, n) - len(s)))

    if cutoff is None:
        if rank < len(s):
            may_keep_more = not has_all_values or s.item(rank) > default * s.item(0)
            if may_keep_more and (repaired := _past_heavy_rows(A, B, rank, default)):
                return repaired
            is_scaled = np.count_nonzero(solution.rel_error == np.inf)
            if is_scaled and (original := _unless_fit_suffers(A, B, x, rank, default)):
                return original
        if rank and s.item(rank - 1) <= default * s.item(0):
            x, rank = _without_rounding(A, B, default, s[0], x, rank)
    elif rank and s.item(rank - 1) <= cutoff * s.item(0):
        return _truncated(A, B, A if m < n else core, cutoff)
    return x, rss, rank, s


def _past_heavy_rows(A: Array, B: Array, rank: int, cutoff: float) -> Answer | None:
    """The answer of a higher rank that lighter rows give, if there is one."""
    if not (lighter := relieved(A, B, cutoff)):
        return None
    again = Problem(lighter[0]).solve(lighter[1])
    if again.rank <= rank:
        return None
    return again.x, _rss(A, B, again.x), again.rank, _singular_values(A)


def _unless_fit_suffers(A: Array, B: Array, x: Array, rank: int, cutoff: float) -> Answer | None:
    """The original's answer, unless x is shorter or fits better beyond chance and rounding.

    To save short columns the solver has truncated after scaling them, which can make x far longer.
    """
    from scipy.special import fdtrc

    original = _truncated(A, B, A, max(cutoff, limits.SVD_FLOOR))
    if abs(x).max() <= abs(original[0]).max():
        return None
    gained, left = max(rank - original[2], 1), len(A) - rank
    unit = abs(B).max()
    with np.errstate(all="ignore"):
        ours, theirs = (_rss(A, B / unit, z / unit) for z in (x, original[0]))
        rounding = (limits.RANK_TOL * np.linalg.norm(B / unit, axis=0)) ** 2
        ratio = np.maximum(theirs - ours - rounding, 0) / gained / (ours / left)
    return None if (fdtrc(gained, left, ratio) < limits.CHANCE_LEVEL).any() else original


def _rss(A: Array, B: Array, x: Array) -> Any:
    return (abs(product(A, x) - B) ** 2).sum(axis=0)


def _factor_pays(A: Array) -> bool:
    """Whether the singular values come quicker from the solver's factor than from A."""
    least = limits.DIRECT_COMPLEX_SVD_ENTRIES if A.dtype.kind == "c" else limits.DIRECT_SVD_ENTRIES
    return A.size > least and max(A.shape) > limits.DIRECT_SVD_RATIO * min(A.shape)


def _solve(a: Data, b: Data, A: Array, B: Array, options: Options, extra: Extra | None) -> Solution:
    if A.dtype.kind != "c":
        solution = solve_unchecked(A, B, None, options, extra=extra)
    else:
        solution = None if extra else solve_small_complex(A, B, None, options)
    if solution:
        return solution
    # As in the originals, rows are matched by position whatever their index.
    is_finest = options.tolerance == FINEST.tolerance
    problem = Problem(a if row_index(a) is None else A, rank_tol=0 if is_finest else None)
    problem.options, problem.extra = problem.options._replace(slowest=options.slowest), extra
    return problem.solve(b)


def _triangle(solution: Solution, A: Array) -> Array:
    """A small matrix with the singular values of A, and if A is tall its right singular vectors."""
    T: Array = vars(solution)["triangle"]
    if A.dtype.kind != "c":
        return T
    if solution.rank == A.shape[1] and not np.tril(T, -1).any():
        return complex_columns(T[:, ::2])  # The factor of an embedding embeds the factor.
    return (T[:, 0::2] - 1j * T[:, 1::2]) * 0.5**0.5


def _truncated_values(solution: Solution, A: Array) -> Floats | None:
    """The singular values that the solver has kept, if it has truncated the SVD of A as it is."""
    if solution.method != "truncated-svd":
        return None
    is_complex = A.dtype.kind == "c"
    s = (solution._matrix.real if is_complex else solution)._matrix.singular_values()
    return s[: 2 * solution.rank : 2] if is_complex and s is not None else s


def _singular_values(A: Array) -> Floats:
    if A.dtype.kind != "c" or not A.size:
        return native.kernels.singular_values(A.real)
    # The default workspace is the least, which rules out the blocked reduction.
    _, s, _, info = zgesdd(A, compute_uv=False, lwork=_workspace(*A.shape))
    if info:
        raise LinAlgError("the SVD did not converge")
    return s


@lru_cache(maxsize=16)
def _workspace(m: int, n: int) -> int:
    return max(int(zgesdd_lwork(m, n, compute_uv=False)[0].real), 2 * min(m, n) + max(m, n))


def _truncated(A: Array, B: Array, core: Array, cutoff: float) -> Answer:
    """`solve_with_cutoff` within the leading right singular vectors, which `core` shares with A."""
    kind = complex if A.dtype.kind == "c" else float
    U, s, Vh = svd(core.astype(kind, copy=False))
    rank = int(np.count_nonzero(s > cutoff * s[0]))
    W = Vh[:rank].conj().T / s[:rank]
    # The left singular vectors of A are AW, but as computed they are not quite orthonormal.
    c = product(U[:, :rank].conj().T, B) if core is A else Problem(product(A, W)).solve(B).x
    x = product(W, c)
    x = x.astype(complex if x.dtype.kind == "c" else float, copy=False)
    rss = _rss(A, B, x) if rank == A.shape[1] else np.nan
    return x, rss, rank, np.pad(s, (0, min(A.shape) - len(s)))


def _without_rounding(
    A: Array, B: Array, cutoff: float, largest: float, x: Array, rank: int
) -> tuple[Array, int]:
    """x and the rank, without the columns that the cutoff discards and the fit does not need."""
    from .._models.regression.coefficients import needed_coefficients
    from .._models.regression.rounding import short_columns
    from .._models.regression.sample import Sample

    Y, is_complex = B.reshape(len(B), -1), "c" in (A.dtype.kind, B.dtype.kind)
    is_short = cutoff >= np.finfo(np.float32).eps
    if is_complex:
        A, Y = real_matrix(A), real_columns(Y)
    sizes = Rows([A], 0).summarize().sizes()
    cutoff *= limits.CUTOFF_MARGIN * 2 ** (np.log2(largest) - sizes.max())
    suspects = short_columns(sizes, len(A), cutoff, bool(is_short))
    if not Y.size or not (len(suspects) or len(A) > A.shape[1]):
        return x, rank
    _, X, rank, _ = needed_coefficients(Sample(A, Y), False, suspects)
    if is_complex:
        X, rank = complex_columns(X), -(-rank // 2)
    return X.reshape(x.shape), rank
