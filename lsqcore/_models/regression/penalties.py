"""The penalty and the constraints of a model, in the columns in which it is fitted."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import pairs
from ..._core.types import Data, Pairs
from ..._data import checks
from ..._data.arrays import is_sparse
from ..._data.constraints import Constraints, as_constraints
from ..._data.penalties import read_penalty, require_ridge, wants_gcv
from ..._rows.penalized import Penalty


def read_model_penalty(
    design: Design, ridge: Data, penalty: Data
) -> tuple[Any, Penalty | None, bool]:
    """`read_penalty` for the coefficients after the intercept, with L on all the columns."""
    free = design.intercept
    if isinstance(penalty, str):
        checks.require_choice("penalty", penalty, ("curvature",))
        return _read_curvature(design, ridge)
    value, L, gcv = read_penalty(ridge, penalty, design.n - free, design.names[free:])
    return value, None if L is None else Penalty(_after(L, free), value), gcv


def _read_curvature(design: Design, ridge: Data) -> tuple[Any, Penalty, bool]:
    terms = design.curvature()
    if not terms:
        raise ValueError(
            "penalty='curvature' needs a smooth term: a Spline, or in a formula bs(x, df=...)"
        )
    blocks, gcv = [L for own in terms for L in own], wants_gcv(ridge)
    value = values = None
    if not gcv:
        count = len(blocks) if np.shape(ridge) == (len(blocks),) else len(terms)
        if np.ndim(ridge) and np.shape(ridge) != (count,):
            raise ValueError(
                f"ridge must be a number, or one for each of the {len(blocks)} curvature "
                f"penalties, not of shape {np.shape(ridge)}"
            )
        value = values = checks.as_ridge(ridge, count)
        require_ridge(value is not None)
        if isinstance(value, np.ndarray) and count < len(blocks):
            values = np.repeat(value, list(map(len, terms)))
    return value, Penalty(np.vstack(blocks), values, tuple(map(len, blocks))), gcv


def _after(L: Any, count: int) -> Any:
    """A matrix with some columns of zeros in front."""
    if not is_sparse(L):
        return np.hstack([np.zeros((len(L), count), L.dtype), L])
    return type(L)((L.data, L.indices + count, L.indptr), shape=(L.shape[0], L.shape[1] + count))


def carry_penalty(penalty: Penalty, M: Pairs) -> Penalty:
    """The same penalty on c, where the reported coefficients are Mc."""
    L = penalty.matrix.toarray() if is_sparse(penalty.matrix) else penalty.matrix
    return penalty._replace(matrix=pairs.matmul(pairs.of(L), M))


def carry_constraints(constraints: Constraints, M: Pairs) -> Constraints:
    """The same for constraints, rounded to float64. Bounds on the powers become inequalities."""
    N, lower, upper = constraints[:3]
    n = len(M)
    rows = np.vstack([M, pairs.matmul(pairs.of(N), M)])[..., 0]
    is_box = (M[..., 0] == np.eye(n)).all(axis=1)
    is_row = np.append(~is_box, np.ones(len(N), bool))
    is_equality = is_row & (lower == upper)
    above, below = (is_row & ~is_equality & np.isfinite(end) for end in (upper, lower))
    return as_constraints(
        n,
        (np.where(is_box, lower[:n], -np.inf), np.where(is_box, upper[:n], np.inf)),
        (rows[is_equality], upper[is_equality]),
        (np.vstack([rows[above], -rows[below]]), np.append(upper[above], -lower[below])),
    )
