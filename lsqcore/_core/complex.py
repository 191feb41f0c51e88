"""Complex problems as real ones of twice the size.

An entry a + ib of a matrix becomes the block [[a, −b], [b, a]], and one of a vector becomes (a, b).
Lengths, singular values and minimum norms carry over.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .checks import is_sparse
from .types import Array


def real_matrix(A: Any) -> Any:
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


def real_columns(b: Array) -> Array:
    *stack, m, k = b.shape
    return np.stack([b.real, b.imag], axis=-2).reshape(*stack, 2 * m, k)


def complex_columns(x: Array) -> Array:
    return np.asarray(x[..., 0::2, :] + 1j * x[..., 1::2, :])


def twice(values: Array) -> Array:
    return np.repeat(values, 2, axis=-1)


@dataclass(frozen=True)
class Embedded:
    """A panel that builds its real rows only as they are read."""

    array: Array
    embed: Callable[[Array], Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return (2 * len(self.array), *self.embed(self.array[:0]).shape[1:])

    def __getitem__(self, rows: slice) -> Array:
        built = self.embed(self.array[rows.start // 2 : (rows.stop + 1) // 2])
        return built[rows.start % 2 :][: rows.stop - rows.start]
