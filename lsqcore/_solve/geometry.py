"""The rank, the condition number and the null space, found only when they are asked for."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .._core import native
from .._core.cancellation import THREADING
from .._core.record import cached_property
from .._core.types import Floats, Indices
from .._rows.rows import Rows
from .._rows.summary import Summary
from .options import Options
from .solved import Solved, complement
from .statuses import require_solved


def describe_matrix(kind: str, found: Any, source: Any, options: Options, copies: bool) -> Any:
    """An object with the attributes that a solution lacks, from what its route has `found`."""
    if kind == "dependence":
        return Solved(found)
    if kind == "row space":
        return RowSpace(found)
    if kind == "summary":
        return Unfactored(Summary(*found), options)
    A: Any
    A, weights = (source.panels[0], source.weights) if isinstance(source, Rows) else source[::2]
    return Unfactored((A.copy(), copy.copy(weights)) if copies else (A, weights), options)


class RowSpace:
    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @property
    def null_space(self) -> Floats:
        return complement(self.rows)


class Unfactored:
    """A summary, or a copy of A and the weights, to be factored without any constraints."""

    def __init__(self, data: Summary | tuple[Any, Any], options: Options) -> None:
        self.data, self.options = data, options

    @cached_property
    def source(self) -> Any:
        if isinstance(self.data, Summary):
            return self.data.take(np.arange(self.data.n), np.arange(0))
        A, weights = self.data
        return Rows([A], A.shape[1], weights)

    @cached_property
    def found(self) -> dict[str, Any]:
        status, fields = native.kernels.solve(
            self.source, self.options, None, None, None, "factor", THREADING
        )
        require_solved(status, fields, self.options)
        return fields

    @property
    def rank(self) -> int:
        return self.found["_rank"]

    @property
    def cond(self) -> float:
        if self.found["_route"] != "dual":
            return self.found["_cond"]
        return _wide_cond(self.source, self.options.ridge, self.rank)

    @property
    def null_space(self) -> Floats:
        solved, rows = Solved(self.found["factor"]), self.source
        if self.found["_route"] != "dual":
            return solved.null_space
        if self.rank == rows.n:
            return np.zeros((rows.n, 0))
        present = np.arange(rows.m) if rows.weights is None else np.flatnonzero(rows.weights)
        return complement(_unweighted(rows, present[solved.kept]))


def _unweighted(rows: Rows, chosen: Indices) -> Floats:
    A: Any = rows.panels[0]
    return Rows([A[chosen]], rows.n).dense(np.zeros(rows.n, np.intc), slice(0, len(chosen)))


def _wide_cond(rows: Rows, ridge: Any, rank: int) -> float:
    """κ of the unit columns of a wide matrix, from SVDs of its own size."""
    sizes = rows.measure().sizes()
    if ridge is not None:
        log_ridge = np.log2(ridge[:, 0] if np.ndim(ridge) == 2 else ridge)
        sizes = np.logaddexp2(2 * sizes, log_ridge) / 2
    sizes = np.where(sizes > -np.inf, sizes, 0)
    exponents = sizes.astype(np.intc)
    unit = rows.dense(exponents, slice(0, rows.m)) * np.exp2(exponents - sizes)
    s = native.kernels.singular_values(unit)
    if ridge is None:
        return float(s[0] / s[rank - 1])
    # The weakest direction lies mostly in the m + 1 columns that are penalized least. The others
    # are eliminated, which leaves σ_min too large by at most √2.
    share = np.exp2(log_ridge / 2 - sizes)
    weak, others = np.split(np.argsort(share), [rows.m + 1])
    eliminated = np.hstack([np.eye(rows.m), unit[:, others] / share[others]])
    Q, t, _ = np.linalg.svd(eliminated, full_matrices=False)
    reduced = np.vstack([(Q / t).T @ unit[:, weak], np.diag(share[weak])])
    least = native.kernels.singular_values(reduced)[-1]
    return float(max(np.hypot(s[0], share.min()), 1) / max(least, share.min()))
