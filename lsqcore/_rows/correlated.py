"""Rows under a full weight matrix."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy.linalg

from .._core import limits, native, pairs
from .._core.types import Array, Floats, Indices, Pairs
from .panels import Panel
from .rows import Rows
from .summary import Summary


class CorrelatedRows(Rows):
    """The rows of [A b] with the objective rᵀWr, for a symmetric positive definite W.

    Whitening by a rounded factor of W would change the problem, so the summary and the gradient
    multiply by W itself, in double-double. The data is copied: W is larger anyway.
    """

    def __init__(self, panels: Sequence[Panel], n: int, W: Array) -> None:
        diagonal = np.diagonal(W).astype(np.float64)
        if not (diagonal > 0).all():
            raise _indefinite()
        powers = np.frexp(diagonal)[1] // 2
        ulp = np.finfo(W.dtype if W.dtype.kind == "f" else np.float64).eps
        self.W = pairs.of(W)
        if np.count_nonzero(powers):
            with np.errstate(over="ignore"):
                self.W *= np.exp2(-powers)[:, None, None]
                self.W *= np.repeat(np.exp2(-powers), 2).reshape(-1, 2)
        self.root = self.W[..., 0].copy()
        spread = scipy.linalg.norm(self.root.T, 1, check_finite=False)
        if not spread < 4 * len(W):
            raise _indefinite()
        if not scipy.linalg.issymmetric(self.root):  # A computed inverse is only nearly so.
            skew = abs(self.root - self.root.T)
            if skew.max() > max(ulp, limits.U) ** 0.5:
                i, j = np.unravel_index(skew.argmax(), skew.shape)
                raise ValueError(
                    f"weight_matrix is not symmetric: entry [{i}, {j}] is not [{j}, {i}]"
                )
            self.W = pairs.add(self.W, pairs.transpose(self.W)) / 2
            self.root = self.W[..., 0].copy()
        if not native.drivers.cholesky(self.root):
            raise _indefinite()
        self.log_det = 2 * float(np.log(np.diagonal(self.root)).sum() + np.log(2) * powers.sum())

        self.uncorrelated = Rows(panels, n, diagonal)
        self.exponents = self.uncorrelated.measure().exponents
        data = Rows(panels, n).as_pairs(slice(0, len(W)))
        self.data = pairs.ldexp(data, powers[:, None] - self.exponents)
        super().__init__([self.data], n)
        self.weighted = pairs.transpose(pairs.matmul(pairs.transpose(self.data), self.W))
        self.squares = pairs.column_dots(self.data, self.weighted)
        # Products with W cancel where the data lies along its small eigenvectors.
        bounds = (self.data[..., 0] ** 2).sum(axis=0) * spread
        loss = np.max(bounds / np.where(bounds > 0, abs(self.squares[:, 0]), 1), initial=1)
        self.noise = float(4 * limits.U**2 * loss)

    @property
    def is_weighted(self) -> bool:
        return True

    def weight_range(self) -> tuple[float, float]:
        return self.uncorrelated.weight_range()

    def equally_weighted(self) -> Rows:
        return self.uncorrelated.equally_weighted()

    def take(self, columns: Indices, responses: Indices) -> Self:
        taken, chosen = copy.copy(self), np.concatenate([columns, responses])
        taken.data, taken.weighted = self.data[:, chosen], self.weighted[:, chosen]
        taken.squares, taken.exponents = self.squares[chosen], self.exponents[chosen]
        taken.known, taken.uncorrelated = None, self.uncorrelated.take(columns, responses)
        Rows.__init__(taken, [taken.data], len(columns))
        return taken

    def _summarize(self, words: int) -> Summary:
        G = pairs.matmul(pairs.transpose(self.data[:, : self.n]), self.weighted)
        error = native.kernels.summary_error(self.n + self.m // 32) + self.noise
        return Summary(G, self.squares, self.exponents, error)

    def gradient(self, exponents: Indices, X: Pairs | None, words: int) -> Floats:
        X = pairs.zeros(self.n, self.k) if X is None else X
        n, k = X.shape[:2]
        exponents = exponents - self.exponents
        r = Rows([self.data], n).residuals(exponents, X, words=2)
        weighted = pairs.transpose(pairs.matmul(r, self.W))
        sums = Rows([self.data[:, :n], weighted], n).gradient(
            np.append(exponents[:n], np.zeros(k, np.intc)), np.zeros_like(X), words
        )
        sums[n, :, :2], sums[n, :, 2] = pairs.column_dots(pairs.transpose(r), weighted), 0
        return sums

    def dense(self, exponents: Indices, part: slice, out: Floats | None = None) -> Floats:
        data = np.ldexp(self.data[..., 0], self.exponents - exponents)
        whitened = native.drivers.product(np.triu(self.root[part], part.start), data)
        return whitened if out is None else np.positive(whitened, out=out)


def _indefinite() -> ValueError:
    return ValueError("weight_matrix is not positive definite")
