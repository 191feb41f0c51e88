"""A factored matrix with its scaled solutions, for the models that go on to infer from it."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import scipy.linalg

from .._core import native, pairs
from .._core.cancellation import THREADING
from .._core.capacity import require_room
from .._core.types import Array, Floats, Indices, Pairs
from .._rows.rows import Rows
from .._rows.summary import Summary
from .options import Options
from .statuses import require_solved


class Solved:
    """What the kernels export. Column j of [A b] has been divided by ``2**exponents[j]``.

    Below full rank the factor has as many unknowns as the rank. If the columns are "related" they
    belong to the kept ones, and if the SVD is "truncated" to combinations of them all.
    """

    rank: int
    dependence: Literal["full rank", "no columns", "related", "truncated"]
    exponents: Indices
    norms: Floats  # of the scaled columns of A
    order: Indices  # of related columns: the kept ones, then the others
    misfit: Floats = np.zeros(1)  # how far dependent unit columns are from the range of the rest
    cond = largest = 1.0  # κ and σ_max of the unit columns
    contraction = 0.0  # the relative error of the factor's inverse, in the energy norm

    X: Pairs  # the solutions of least norm
    basic: Pairs  # the same in the factor's unknowns
    rss: Floats
    route: str
    matrix: Any = None  # the geometry that later solutions with this factor share

    # Only the kernels read these.
    factor: tuple[Any, ...] | None = None
    relations: tuple[Any, ...]
    truncation: tuple[Any, ...]
    lengths: tuple[Any, ...] | None = None  # If these are given, the factor is that of Aᵀ.

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields

    @property
    def n(self) -> int:
        return len(self.norms)

    @property
    def kept(self) -> Indices:
        """The columns that the factor belongs to, unless it is truncated."""
        return self.order[: self.rank] if self.dependence == "related" else np.arange(self.rank)

    def expand(self, basic: Pairs) -> Pairs:
        """Solutions of minimum norm, from solutions in the factor's unknowns."""
        if self.dependence == "full rank":
            return basic
        return native.kernels.expand_solutions(self, np.ascontiguousarray(basic), THREADING)

    def root(self) -> Pairs:
        """L, n × rank, such that LLᵀ is the pseudoinverse of the scaled normal matrix."""
        return self.expand(native.kernels.inverse_factor(self, THREADING))

    def rotated(self) -> Pairs:
        """The fitted values in the orthonormal basis that the columns give, one by one."""
        return native.kernels.rotate_solutions(self, self.basic)

    def triangle(self) -> Floats:
        """In float64 and the user's units, rank × n, with the singular values of the matrix."""
        return native.kernels.triangle(self)

    def singular_values(self) -> Floats | None:
        """The kept ones of a truncated SVD, if that is in the user's units and none is scaled."""
        *_, values, _, free, is_least_norm = self.truncation
        if free or not is_least_norm or np.count_nonzero(self.exponents):
            return None
        has_entries = self.truncation[0].any(axis=0)
        kept: Floats = values * self.norms.max(where=has_entries, initial=0)
        return kept

    def scaled_null_vectors(self) -> Pairs:
        if self.dependence == "truncated":
            return pairs.of(complement(self.truncation[0]) / self.norms[:, None])
        if self.dependence != "related":
            return pairs.of(np.eye(self.n, self.n - self.rank))
        N = pairs.zeros(self.n, self.n - self.rank)
        N[self.order[: self.rank]] = -self.relations[0]
        N[self.order[self.rank :], np.arange(self.n - self.rank), 0] = 1
        return N

    @property
    def null_space(self) -> Floats:
        """An orthonormal basis of the null space in the user's units, if no column is free."""
        if self.dependence == "related":
            return orthonormal(native.kernels.null_rows(self))
        if self.dependence != "truncated":
            return np.eye(self.n, self.n - self.rank)
        columns = pairs.of((self.truncation[0] * self.norms).T)
        return complement(pairs.normalized(columns, self.exponents[: self.n])[0][..., 0].T)


def solve_scaled(source: Rows | Summary, options: Options, known: Solved | None = None) -> Solved:
    """Factor A itself, unless its factor is `known`, and solve for every response."""
    status, fields = native.kernels.solve_scaled(source, options, known, THREADING)
    require_solved(status, fields, options)
    if "summary" in fields and isinstance(source, Rows):  # Errors and later fits ask for it.
        source.known = Summary(*fields.pop("summary"))
    return Solved(fields)


def orthonormal(rows: Floats) -> Floats:
    """Orthonormal columns with the span of some independent rows."""
    Q: Floats = np.linalg.svd(rows.T, full_matrices=False)[0]
    return Q


def complement(rows: Floats) -> Floats:
    """Orthonormal columns that span all that is orthogonal to some independent rows."""
    require_room(rows.shape[1], rows.shape[1])
    Q: Array = scipy.linalg.qr(rows.T)[0] if len(rows) else np.eye(rows.shape[1])
    return Q[:, len(rows) :]
