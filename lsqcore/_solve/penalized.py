"""Dense problems with a penalty matrix, or with a ridge that GCV is to choose."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits, pairs
from .._core.record import frozen
from .._core.types import Array, Floats
from .._data.arrays import has_long_integers, is_sparse
from .._data.constraints import Constraints
from .._rows.penalized import Penalty
from .._rows.rows import Rows
from .._rows.sources import make_rows
from .._rows.summary import Summary
from .appended import as_penalized, solve_appended, subtract_penalty, without_ridge
from .gcv import choose_ridges
from .options import Options
from .rotation import rotate_columns
from .separate import join_solutions
from .solution import Solution
from .solved import Solved, solve_scaled
from .solver import Extra, solve
from .stack import Stack, solve_stack


def solve_penalized(
    real: Stack, L: Any, gcv: bool, known: Solved | None = None, extra: Extra | None = None
) -> Solution:
    """Solve a stack with any number of leading axes, or none. Its ridge multiplies ‖Lx‖²."""
    shape = real.A.shape[:-2]
    if shape and (gcv or real.weight_matrix is not None) and 0 not in shape:
        members = [solve_penalized(real.member(index), L, gcv) for index in np.ndindex(shape)]
        return join_solutions(members, shape)
    if shape:
        return _solve_stack(real, np.zeros((0, real.A.shape[-1])) if L is None else L)
    if not gcv and (solution := _solve_small(real, L, known, extra)):
        return solution
    rows = make_rows(*real[:4])
    if gcv:
        m = rows.m if real.weights is None else int(np.count_nonzero(real.weights[: rows.m]))
        return solve_by_gcv(rows, m, L, real.options, real.constraints)
    return solve_with_penalty(rows, _sparse_if_thin(L), *real[4:], known, extra)


def solve_source(
    data: Summary, m: int, L: Any, gcv: bool, options: Options, constraints: Constraints | None
) -> Solution:
    """Solve from the summary of m rows, with any kind of penalty or none."""
    if gcv:
        return solve_by_gcv(data, m, L, options, constraints)
    return solve_with_penalty(data, L, options, constraints)


def solve_with_penalty(
    data: Rows | Summary,
    L: Any,
    options: Options,
    constraints: Constraints | None = None,
    start: Floats | None = None,
    known: Solved | None = None,
    extra: Extra | None = None,
) -> Solution:
    """`solve` for the penalty options.ridge·‖Lx‖², where None stands for the identity."""
    if L is None:
        return solve(data, options, constraints, start, known, extra)
    penalty, options = Penalty(L, options.ridge), without_ridge(options)
    whole = penalty.below(data)
    solution = solve(
        whole, options, constraints, start, known, "pairs" if constraints else "factor"
    )
    rss, is_doubtful = subtract_penalty(solution, penalty)
    if is_doubtful.any() and options.refine:
        if constraints:
            exponents = (whole.summarize() if isinstance(whole, Rows) else whole).exponents
            shifts = exponents[: data.n, None] - exponents[data.n :]
            X = pairs.ldexp(vars(solution)["pairs"], shifts)
        else:
            solved = solve_scaled(whole, options, _factor_of(solution, whole))
            exponents, X = solved.exponents, solved.X
        rss = pairs.scale(data.rss(exponents, X), 2 * exponents[data.n :])
    return as_penalized(solution, frozen(rss), penalty, extra)


def _factor_of(solution: Solution, source: Rows | Summary) -> Solved | None:
    """The factor behind a solution, where it saves a pass over the rows."""
    factored = vars(solution).get("factor")
    return Solved(factored) if factored and isinstance(source, Rows) else None


def solve_by_gcv(
    data: Rows | Summary, m: int, L: Any, options: Options, constraints: Constraints | None
) -> Solution:
    """Solve for each response at a ridge of its own."""
    require_unconstrained(constraints)
    if not data.k:
        raise ValueError("ridge='gcv' needs at least one right-hand side")
    most_rows = data.n / limits.ROTATED_GCV_RATIO
    if L is None and isinstance(data, Rows) and data.is_viewed and 0 < m <= data.m < most_rows:
        ridges = _ridges_for_wide_rows(data, m)
    else:
        summary = data.summarize() if isinstance(data, Rows) else data
        ridges = choose_ridges(summary, m, None if L is None else Penalty(L, 1.0).blocks())[:, 0]
        options = options._replace(slowest=0)  # The precise summary is at hand.
    solutions = [
        solve_with_penalty(single_response(data, c), L, options._replace(ridge=ridge))
        for c, ridge in enumerate(ridges.tolist())
    ]
    return join_solutions([s.as_vector() for s in solutions]) if data.k > 1 else solutions[0]


def require_unconstrained(constraints: object) -> None:
    if constraints is not None:
        raise ValueError("ridge='gcv' is not supported with constraints; give ridge a number")


def single_response(data: Rows | Summary, c: int) -> Rows | Summary:
    """A source with one of the responses, which keeps the summary if that has been made."""
    if data.k == 1:
        return data
    chosen = np.arange(data.n), np.array([data.n + c])
    if isinstance(data, Summary):
        return data.take(*chosen)
    single = data.responses(slice(c, c + 1))
    single.known = data.known and data.known.take(*chosen)
    return single


def _ridges_for_wide_rows(wide: Rows, m: int) -> Floats:
    """GCV on rotated columns, which leave ‖x‖ as it is. Of the rows, m are present."""
    A: Any = wide.panels[0]
    present = np.arange(wide.m) if wide.weights is None else np.flatnonzero(wide.weights[: wide.m])
    rotated, has_units = rotate_columns(A if m == wide.m else A[present])
    padded = np.zeros((wide.m, rotated.shape[1]))
    padded[present] = rotated
    rows = Rows([padded, *wide.panels[1:]], rotated.shape[1], wide.weights)
    return choose_ridges(rows.summarize(), m, None, has_units or wide.is_weighted)[:, 0]


def _solve_small(real: Stack, L: Any, known: Solved | None, extra: Extra | None) -> Solution | None:
    if real.weight_matrix is not None or L.shape[0] * L.shape[1] > limits.APPENDED_ENTRIES:
        return None
    A, b, weights, _, options, constraints, start = real
    return solve_appended(A, b, weights, _dense(L), options, constraints, start, known, extra)


def _solve_stack(real: Stack, L: Any) -> Solution:
    """Append L to each member. Doubtful ones are solved again for their rss."""
    shape, ridge = real.A.shape[:-2], real.options.ridge or 1.0
    solution = solve_stack(shape, _appended(real, L))
    rss, is_doubtful = subtract_penalty(solution, Penalty(_dense(L), ridge))
    for index in map(tuple, np.argwhere(is_doubtful.any(axis=-1))):
        member = real.member(index)
        rss[index] = solve_with_penalty(make_rows(*member[:4]), L, *member[4:]).rss
    return solution.replace(rss=rss, ridge=ridge)


def _appended(real: Stack, L: Any) -> Stack:
    """Problems without a penalty that have the same solutions."""
    p, ridge = L.shape[0], np.array(real.options.ridge or 1.0)
    if real.weights is None:
        weights = np.empty((*real.A.shape[:-2], real.A.shape[-2] + p))
        weights[...], weights[..., real.A.shape[-2] :] = 1, ridge
    else:
        weights = _above(real.weights[..., None], ridge, p)[..., 0]
    return Stack(
        _above(real.A, _dense(L), p),
        _above(real.b, np.zeros(1), p),
        weights,
        None,
        real.options._replace(ridge=None),
        *real[5:],
    )


def _above(upper: Array, lower: Array, count: int) -> Array:
    """Each matrix of a stack above the same `count` rows, in a type that rounds neither."""
    *shape, m, n = upper.shape
    kind = np.longdouble if _is_long(upper) or _is_long(lower) else np.float64
    joined = np.empty((*shape, m + count, n), kind)
    joined[..., :m, :], joined[..., m:, :] = upper, lower
    return joined


def _is_long(array: Array) -> bool:
    return array.dtype.char != "d" and (array.dtype.char == "g" or has_long_integers(array))


def _sparse_if_thin(L: Any) -> Any:
    """A large penalty is often a band, even if it is given whole."""
    if type(L) is not np.ndarray or L.dtype != np.float64 or L.size < limits.DENSIFIED_ENTRIES:
        return L
    is_filled = L != 0
    if np.count_nonzero(is_filled) > limits.THIN_PENALTY_SHARE * L.size:
        return L
    from scipy.sparse import csr_array

    places = np.divmod(np.flatnonzero(is_filled), L.shape[1])
    return csr_array((L[places], places), shape=L.shape)


def _dense(L: Any) -> Array:
    return L.toarray() if is_sparse(L) else L
