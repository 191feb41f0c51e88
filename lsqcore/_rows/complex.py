"""The rows of a large complex problem, made real only as they are read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core import pairs
from .._core.types import Array
from .rows import Rows
from .summary import Summary


@dataclass(frozen=True)
class Embedded:
    """A panel that builds its real rows only as they are read."""

    array: Array
    embed: Callable[[Array], Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return (2 * len(self.array), *self.embed(self.array[:0]).shape[1:])

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(2 * len(self.array))
        built = self.embed(self.array[start // 2 : (stop + 1) // 2])
        return built[start % 2 :][: stop - start]


def summarize_embedded(A: Array, b: Array, weights: Array | None) -> Summary | None:
    """The summary of an embedded problem, at half the cost, or None if it needs scaling.

    Each of its entries is a sum or a difference of two products of real and imaginary parts.
    """
    (_, n), k = A.shape, b.shape[1]
    order, panels = np.arange(2 * (n + k)), [A.real, A.imag, b.real, _imaginary(b)]
    if A.strides[1] == A.itemsize:  # Whole rows are packed faster.
        order[: 2 * n], panels[:2] = order[: 2 * n].reshape(n, 2).T.flat, [A.view(A.real.dtype)]
    parts = Rows(panels, 2 * n, weights).summarize()
    if parts.exponents.any():
        return None
    whole = parts.take(order[: 2 * n], order[2 * n :])
    re, im = np.r_[:n, 2 * n : 2 * n + k], np.r_[n : 2 * n, 2 * n + k : 2 * (n + k)]
    top, bottom = np.split(whole.matrix(), 2)
    real, imaginary = pairs.add(top[:, re], bottom[:, im]), pairs.add(top[:, im], -bottom[:, re])
    G = np.empty((2 * n, 2 * n + k, 2))
    G[0::2, 0 : 2 * n : 2] = G[1::2, 1 : 2 * n : 2] = real[:, :n]
    G[1::2, 0 : 2 * n : 2], G[0::2, 1 : 2 * n : 2] = imaginary[:, :n], -imaginary[:, :n]
    G[0::2, 2 * n :], G[1::2, 2 * n :] = real[:, n:], imaginary[:, n:]
    squares = pairs.add(whole.squares[re], whole.squares[im]).repeat([2] * n + [1] * k, axis=0)
    return Summary(G, squares, np.zeros(2 * n + k, np.intc), parts.error)


def _imaginary(b: Array) -> Array:
    return b.imag if b.dtype.kind == "c" else np.broadcast_to(0.0, b.shape)
