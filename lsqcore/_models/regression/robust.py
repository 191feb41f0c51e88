"""Covariances that allow for unequal or correlated errors.

Each is L·meat·Lᵀ, where the meat sums products of the scores wᵢ·rᵢ·aᵢL. Whitening the rows by L in
double-double first makes float64 enough for the rest. The sums for adjacent blocks of rows merge by
addition, so threads and Dask use the same code.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..._basis.basis import as_count
from ..._core import limits, pairs
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats
from ..._data.checks import require_choice
from ..._data.labels import factorize
from ..._rows.rows import Rows
from .part import Part
from .sample import Sample


class HAC:
    """Newey–West errors, for rows in time order whose errors are correlated.

    The weights are Bartlett's, and there is no small-sample correction.

    Parameters
    ----------
    lags : int
    """

    def __init__(self, lags: int) -> None:
        self.lags = as_count("lags", lags, 0)

    def __repr__(self) -> str:
        return f"HAC({self.lags})"


class Cluster:
    """Errors that allow any correlation within a cluster, and none between clusters.

    For G clusters the correction is G/(G − 1)·(n − 1)/df_resid, and tests have G − 1 degrees of
    freedom.

    Parameters
    ----------
    ids : (m,) array_like
        A label for each row.
    """

    def __init__(self, ids: Data) -> None:
        self.ids = ids

    def __repr__(self) -> str:
        return "Cluster(...)"


CovType = str | HAC | Cluster


def is_robust(cov_type: CovType) -> bool:
    if not isinstance(cov_type, HAC | Cluster):
        require_choice("cov_type", cov_type, ("classical", "known", "hc0", "hc1", "hc2", "hc3"))
    return cov_type not in ("classical", "known")


def _products(U: Floats) -> Floats:
    """UᵀU for each response, from scores of shape (rows, responses, r)."""
    result = np.zeros((U.shape[1], U.shape[2], U.shape[2]))
    for c in range(U.shape[1] if U.size else 0):
        summary = Rows([U[:, c]], U.shape[2]).summarize()
        G = pairs.scale(summary.G[..., 0], np.add.outer(summary.exponents, summary.exponents))
        result[c] = np.triu(G) + np.triu(G, 1).T
    return result


@dataclass(frozen=True)
class Moving:
    """Products of the sums of lags + 1 adjacent scores, and the scores at both ends."""

    lags: int
    inner: Floats
    head: Floats
    tail: Floats

    @staticmethod
    def of(U: Floats, lags: int) -> Moving:
        sums = U
        if lags:
            running = np.cumsum(np.concatenate([np.zeros((1, *U.shape[1:])), U]), axis=0)
            sums = running[lags + 1 :] - running[: -lags - 1]
        return Moving(lags, _products(sums), U[:lags].copy(), U[max(0, len(U) - lags) :].copy())

    def __add__(self, other: Moving) -> Moving:
        lags, seam = self.lags, Moving.of(np.concatenate([self.tail, other.head]), self.lags)
        head = np.concatenate([self.head, other.head])[:lags]
        tail = np.concatenate([self.tail, other.tail])
        return Moving(
            lags, self.inner + seam.inner + other.inner, head, tail[max(0, len(tail) - lags) :]
        )

    def meats(self) -> Floats:
        edge = Moving.of(np.zeros((self.lags, *self.head.shape[1:])), self.lags)
        return (edge + self + edge).inner / (self.lags + 1)


@dataclass(frozen=True)
class Clustered:
    """The sum of the scores in each cluster."""

    ids: Array
    sums: Array

    @staticmethod
    def of(U: Floats, ids: Array) -> Clustered:
        levels, codes = factorize("ids", ids)
        columns = U.reshape(len(U), U.shape[1] * U.shape[2]).T
        sums = np.array([np.bincount(codes, column, len(levels)) for column in columns])
        return Clustered(levels, sums.T.reshape(len(levels), *U.shape[1:]))

    def __add__(self, other: Clustered) -> Clustered:
        if not (len(self.ids) and len(other.ids)):
            return self if len(self.ids) else other
        return Clustered.of(np.concatenate([self.sums, other.sums]), np.append(self.ids, other.ids))


def sum_scores(part: Part, cov_type: CovType, sample: Sample, ids: Any) -> Moving | Clustered:
    """One pass over a sample that holds the part's responses."""

    def task(rows: slice) -> Moving | Clustered:
        present, Q, r = part.weighted_rows(sample[rows])
        if cov_type in ("hc2", "hc3"):  # A row of leverage 1 has no residual to inflate.
            room = 1 - np.einsum("ij,ij->i", Q, Q)[:, None]
            r = r / np.where(room > 1e-13, room, np.inf) ** (0.5 if cov_type == "hc2" else 1)
        U = r[:, :, None] * Q[:, None, :]
        if isinstance(cov_type, Cluster):
            return Clustered.of(U, ids[rows][present])
        return Moving.of(U, cov_type.lags if isinstance(cov_type, HAC) else 0)

    # Merging neighbours of like size keeps the cost of many clusters near linear.
    stack: list[tuple[int, Any]] = []

    def collect(sums: Any, level: int = 0) -> None:
        while stack and stack[-1][0] == level:
            sums, level = stack.pop()[1] + sums, level + 1
        stack.append((level, sums))

    height = limits.BUILT_CHUNK_BYTES // (8 * (1 + part.design.n) * sample.k)
    height = max(height, limits.BLOCK_ROWS, getattr(cov_type, "lags", 0))
    run(task, slices(sample.m, height) or [slice(0, 0)], collect)
    return reduce(add, [sums for _, sums in stack])


def with_scores(part: Part, cov_type: CovType, sums: Moving | Clustered) -> Part:
    n, spare = part.size.n, max(part.df_resid, 1)
    if isinstance(sums, Moving):
        return replace(part, meats=list(sums.meats() * (n / spare if cov_type == "hc1" else 1)))
    count = len(sums.ids)
    if count < 2:
        raise ValueError("Cluster needs at least two clusters")
    meats = _products(sums.sums) * (count / (count - 1) * (n - 1) / spare)
    return replace(part, meats=list(meats), quantile_freedom=count - 1)
