"""Rows times a matrix of pairs, with each entry rounded once."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import run
from .._core.types import Floats, Indices, Pairs
from .rows import Rows, cut


def multiply_rows(rows: Rows, exponents: Indices, X: Pairs, norms: Floats) -> Floats:
    """AX for rows without responses. `norms` are about the lengths of their scaled columns."""
    if rows.sparse or X.shape[1] < limits.TILED_PRODUCTS:
        return rows.residuals(exponents, -X)[..., 0].T
    result, columns = np.empty((X.shape[1], rows.m)), pairs.transpose(X)

    def task(part: slice) -> None:
        native.kernels.multiply_chunk(rows.chunk(part), exponents, columns, norms, result[:, part])

    run(task, rows.cut(rows.n * X.shape[1]))
    return result.T


def multiply_csr(A: Any, X: Pairs, constants: Pairs) -> Floats:
    """AX plus a row of constants, for a CSR array."""
    m, k = A.shape[0], X.shape[1]
    table, result = native.kernels.new_table(len(X) + 1, 2, k), np.empty((m, k))
    table[:-1, :, :k], table[-1, :, :k] = X.swapaxes(1, 2), constants.T

    def task(part: slice) -> None:
        starts = A.indptr[part.start : part.stop + 1].astype(A.indices.dtype, copy=False)
        own = slice(starts[0], starts[-1])
        values = A.data[own].astype(np.float64, copy=False)
        native.kernels.multiply_csr(starts, A.indices[own], values, table, result[part])

    run(task, cut(m, limits.SPARSE_COST * (1 + A.nnz / max(m, 1)) * (1 + k / 8)))
    return result
