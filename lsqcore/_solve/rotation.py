"""Fewer columns for a wide matrix, with the same AAᵀ. A plain ridge cannot tell them apart."""

from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from .._core.types import Floats
from .._data.arrays import is_sparse
from .._rows.rows import Rows
from .options import Options
from .solved import Solved, solve_scaled


class Rotated(NamedTuple):
    matrix: Floats
    has_units: bool  # whether its short columns are known to more digits than the long ones show


def rotate_columns(A: Any) -> Rotated:
    """At most m columns, or else at most m for each group of columns that are alike in length.

    The rank of the rows is decided by the longest columns. Where those hide what the short ones
    add, as a timestamp does, each group is rotated by itself.
    """
    m, n = A.shape
    whole = _factor_rows(A)
    if whole.rank == 0 or (whole.rank == m and whole.cond < limits.ROTATION_COND):
        return Rotated(whole.triangle().T, False)
    sizes = Rows([A], n).measure().sizes()
    (filled,) = np.isfinite(sizes).nonzero()
    groups = (sizes.max() - sizes[filled]) // np.log2(limits.PLAIN_GCV_SPREAD)
    if not groups.any():
        return Rotated(whole.triangle().T, False)
    parts = [_fewer_columns(A[:, filled[groups == group]]) for group in np.unique(groups)]
    return Rotated(np.hstack(parts, dtype=np.float64), True)


def _fewer_columns(A: Any) -> Any:
    if A.shape[1] > A.shape[0]:
        return _factor_rows(A).triangle().T
    return A.toarray() if is_sparse(A) else A


def _factor_rows(A: Any) -> Solved:
    """Nothing refines the triangle of this factor, so it must be accurate."""
    rows = Rows([A], A.shape[1]).transposed(None)
    return solve_scaled(rows, Options(slowest=limits.INFERENCE_CONTRACTION, rough_subspace=True))
