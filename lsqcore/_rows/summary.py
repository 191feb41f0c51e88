"""The summary of a least-squares problem: all that one pass over the rows has to keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import run, slices
from .._core.types import Floats, Indices, Pairs

Positions: TypeAlias = Indices | Sequence[int]


@dataclass(slots=True, eq=False)
class Summary:
    """The products of the columns of √W·[A b], column j divided by ``2**exponents[j]``.

    Once made, a summary is never changed.

    Attributes
    ----------
    G : (n, n + k, words)
        AᵀW[A b]. Nothing below the diagonal is meaningful. One word is float64; two are
        double-double; a third keeps long sums from drifting.
    squares : (n + k, words)
        The diagonal of [A b]ᵀW[A b]; for the columns of A, only to float64.
    exponents : (n + k,)
    error : float
        A bound on the error of G, and of a Cholesky factor in its precision, relative to ‖G‖.
    """

    G: Floats
    squares: Floats
    exponents: Indices
    error: float

    @staticmethod
    def zeros(n: int, k: int, words: int = 2) -> Summary:
        G, exponents = np.empty((n, n + k, max(words, 1))), np.zeros(n + k, np.intc)
        # A fresh page that is read before it is written would fault twice.
        if G.nbytes < 2 * limits.FILLED_BYTES:
            G.fill(0)
        else:
            run(lambda part: G[part].fill(0), slices(n, limits.FILLED_BYTES // G[0].nbytes + 1))
        return Summary(G, pairs.zeros(n + k), exponents, native.kernels.summary_error(n, words))

    @property
    def n(self) -> int:
        return len(self.G)

    @property
    def k(self) -> int:
        return len(self.squares) - len(self.G)

    @property
    def precise(self) -> bool:
        return self.error < limits.U

    def __add__(self, other: Summary) -> Summary:
        return self.extended().absorb(other)

    def extended(self) -> Summary:
        """A copy with room for a long sum: a third word, unless one is all that it has."""
        G = np.zeros((*self.G.shape[:2], 1 if self.G.shape[2] == 1 else 3))
        squares = np.zeros((len(self.squares), 3))
        G[..., : self.G.shape[2]], squares[:, : self.squares.shape[1]] = self.G, self.squares
        return Summary(G, squares, self.exponents, self.error)

    def absorb(self, other: Summary) -> Summary:
        """The sum, built in this summary's arrays, which must be private and have as many words."""
        if self.exponents.tobytes() != other.exponents.tobytes():
            exponents = np.where(self.sizes() >= other.sizes(), self.exponents, other.exponents)
            self, other = self.rescaled(exponents), other.rescaled(exponents)
        if self.G.shape[2] == 1:
            np.add(self.G, other.G, out=self.G)
        else:
            native.kernels.accumulate(self.G, other.G, triangle=True)
        native.kernels.accumulate(self.squares[None], other.squares[None])
        return self

    def sizes(self) -> Floats:
        """The base-2 logarithms of the columns' lengths in the user's units."""
        with np.errstate(divide="ignore"):
            result: Floats = self.exponents + np.log2(self.squares[:, 0]) / 2
        return result

    def rescaled(self, exponents: Indices) -> Summary:
        shift = self.exponents - exponents
        if not np.count_nonzero(shift):
            return self
        G = pairs.ldexp(self.G, shift[: self.n, None] + shift)
        return Summary(G, pairs.ldexp(self.squares, 2 * shift), exponents, self.error)

    def with_penalty(self, ridge: Pairs | None) -> tuple[Summary, Pairs | None]:
        """This summary and a ridge penalty, under exponents that suit their sum."""
        if ridge is None:
            return self, None
        exponents = native.kernels.penalized_exponents(self, ridge)
        return self.rescaled(exponents), pairs.ldexp(ridge, -2 * exponents[: len(ridge)])

    def matrix(self, penalty: Pairs | None = None) -> Pairs:
        """A copy of G in pairs, with `penalty` added to the diagonal."""
        G = pairs.of_words(self.G)
        if penalty is not None:
            diagonal = G.reshape(-1, 2)[:: G.shape[1] + 1][: self.n]
            diagonal[:] = pairs.add(diagonal, penalty)
        return G

    def take(self, columns: Positions, responses: Positions) -> Summary:
        """The summary of some columns of A, with any columns of [A b] as the responses."""
        if isinstance(columns, list):
            chosen = np.array([*columns, *responses], np.intp)
        else:
            chosen = np.concatenate([columns, responses], dtype=np.intp)
        return Summary(*native.kernels.select_summary_columns(self, chosen, len(columns)))

    def transformed(self, B: Pairs, exponents: Indices) -> Summary:
        """The summary with the scaled columns of A replaced by AB, which have these exponents."""
        n = self.n
        G = self.take(np.arange(n), np.arange(n, n + self.k)).matrix()
        Bt = pairs.transpose(B)
        G = pairs.matmul(Bt, np.hstack([pairs.matmul(G[:, :n], B), G[:, n:]]))
        diagonal = np.maximum(np.diagonal(G[..., 0]), 0)
        squares = np.vstack([pairs.of(diagonal), pairs.of_words(self.squares[n:])])
        exponents = np.concatenate([exponents, self.exponents[n:]]).astype(np.intc)
        return Summary(G, squares, exponents, self.error)

    def rss(self, exponents: Indices, X: Pairs) -> Floats:
        """‖b − AX‖² by column, for scaled X, to about `error`·(‖b‖ + ‖X‖)²."""
        return native.kernels.summary_rss(self.rescaled(exponents), np.ascontiguousarray(X))
