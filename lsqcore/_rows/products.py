"""Rows times a matrix of pairs, with each entry rounded once."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import run, slices, spare_threads
from .._core.types import Array, Floats, Indices, Pairs
from .rows import Chunk, Rows, cut


def multiply_rows(
    rows: Rows, exponents: Indices, X: Pairs, norms: Floats, words: int = 1
) -> Floats:
    """(AX)ᵀ, with a last axis of `words`, for rows without responses or weights.

    `norms` are about the lengths of their scaled columns.
    """
    if rows.sparse or X.shape[1] * words < limits.TILED_PRODUCTS:
        return rows.residuals(exponents, -X, words)
    result, columns = _new_products(X, rows.m, words), pairs.transpose(X)

    def task(part: slice) -> None:
        native.kernels.multiply_chunk(rows.chunk(part), exponents, columns, norms, result[:, part])

    run(task, rows.cut(rows.n * X.shape[1]))
    return result


def multiply_chunk(chunk: Chunk, exponents: Indices, X: Pairs, norms: Floats, words: int) -> Floats:
    """The same for the first columns of one dense chunk."""
    result = _new_products(X, chunk.rows, words)
    if result.size:
        native.kernels.multiply_chunk(chunk, exponents, pairs.transpose(X), norms, result)
    return result


def _new_products(X: Pairs, m: int, words: int) -> Floats:
    """The kernel writes each word of a column in one piece."""
    return np.empty((words, X.shape[1], m)).transpose(1, 2, 0)


def multiply_arrays(arrays: list[Array], X: Pairs) -> Floats:
    """AX for arrays that stand side by side.

    If X has one row too many, the first holds constants that are added.
    """
    m, (n, k, _) = len(arrays[0]), X.shape
    result, X = np.empty((k, m)), np.ascontiguousarray(X)
    if m * n * k < limits.LONE_ENTRIES:
        native.kernels.multiply_arrays(arrays, X, result, 1)
        return result.T
    cost = n * (limits.GRADIENT_COST * k + limits.PACK_COST)
    for part in slices(m, min(1 + int(limits.SHORT_PASS_WORK / cost), limits.SHORT_PASS_ROWS)):
        own = [array[part] for array in arrays]
        native.kernels.multiply_arrays(own, X, result[:, part], spare_threads())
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
