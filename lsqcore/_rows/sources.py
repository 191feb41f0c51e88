"""The row source for a matrix and its responses."""

from functools import partial
from typing import Any

from .._core import limits
from .._core.types import Array
from .._data.arrays import is_sparse
from .complex import Embedded, summarize_embedded
from .correlated import CorrelatedRows
from .rows import Rows


def make_rows(A: Any, b: Any, weights: Any, weight_matrix: Array | None) -> Rows:
    m, n = A.shape
    # A small sparse matrix is quicker dense, and so is a wide one that is nearly full.
    if is_sparse(A) and (m * n < limits.DENSIFIED_ENTRIES or (m < n and not Rows([A], n).sparse)):
        A = A.toarray()
    if weight_matrix is not None and weight_matrix.size:
        return CorrelatedRows([A, b], n, weight_matrix)
    rows = Rows([A, b], n, weights)
    if isinstance(A, Embedded) and A.array.dtype.kind == "c" and n < limits.SHARED_SUMMARY_COLUMNS:
        rows.shortcut = partial(summarize_embedded, A.array, b.array, weights and weights.array)
    return rows
