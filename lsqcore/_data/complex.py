"""Complex problems as real ones of twice the size.

An entry a + ib of a matrix becomes the block [[a, −b], [b, a]], and one of a vector becomes (a, b).
Lengths, singular values and minimum norms carry over.
"""

from typing import Any

import numpy as np

from .._core.types import Array
from .arrays import is_operator, is_sparse


def real_matrix(A: Any) -> Any:
    if is_operator(A):
        return _real_operator(A)
    if is_sparse(A):
        from scipy.sparse import csr_array, kron

        turn = np.array([[0, -1], [1, 0]], np.int8)
        return csr_array(kron(A.real, abs(turn)[::-1], "coo") + kron(A.imag, turn, "coo"))
    *stack, m, n = A.shape
    blocks = np.empty((*stack, m, 2, n, 2), A.real.dtype)
    blocks[..., 0, :, 0] = blocks[..., 1, :, 1] = A.real
    blocks[..., 1, :, 0] = A.imag
    blocks[..., 0, :, 1] = -A.imag if A.dtype.kind == "c" else 0
    return blocks.reshape(*stack, 2 * m, 2 * n)


def _real_operator(A: Any) -> Any:
    from scipy.sparse.linalg import LinearOperator

    def embedded(product: Any) -> Any:
        return lambda x: real_columns(np.asarray(product(x[0::2] + 1j * x[1::2]), np.complex128))

    shape = 2 * A.shape[0], 2 * A.shape[1]
    return LinearOperator(shape, embedded(A.matvec), embedded(A.rmatvec), dtype=np.float64)


def real_columns(b: Array) -> Array:
    """The embedding of a vector, or of the columns of a matrix or a stack."""
    if b.ndim == 1 and b.dtype.kind == "c":
        return np.ascontiguousarray(b).view(b.real.dtype)
    axis = max(0, b.ndim - 2)
    parts = np.stack([b.real, b.imag], axis + 1)
    return parts.reshape(*b.shape[:axis], 2 * b.shape[axis], *b.shape[axis + 1 :])


def complex_columns(x: Array) -> Array:
    if x.ndim == 1:
        return x.view(np.complex128)
    result = np.empty(x[..., 0::2, :].shape, np.complex128)
    result.real, result.imag = x[..., 0::2, :], x[..., 1::2, :]
    return result


def twice(values: Array) -> Array:
    return values.repeat(2, axis=-1)
