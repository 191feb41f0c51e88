"""Sparse rows, scaled and handed to the compiled solver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import limits, native, pairs
from ..._core.cancellation import THREADING
from ..._core.capacity import physical_memory
from ..._core.record import cached_property
from ..._core.types import Array, Floats, Indices, Pairs
from ..._rows.rows import NotFinite
from ..options import Options

Progress = Callable[[int], object] | None


class Block(NamedTuple):
    """Rows in CSR form, as the kernels read them, with positive weights."""

    starts: Array
    columns: Array
    values: Floats
    weights: Floats | float

    @staticmethod
    def of(matrix: Any, weights: Floats | float = 1.0) -> Block:
        """From a canonical CSR array, whose own arrays are used if they have the right types."""
        if max(matrix.nnz, *matrix.shape) > limits.MOST_ENTRIES:
            raise ValueError(f"a sparse matrix may have at most {limits.MOST_ENTRIES} entries")
        starts, columns = (
            np.require(a, np.intc, ["C", "A"]) for a in (matrix.indptr, matrix.indices)
        )
        values = np.require(matrix.data, np.float64, ["C", "A"])
        return Block(starts, columns[: matrix.nnz], values[: matrix.nnz], weights)

    @property
    def m(self) -> int:
        return len(self.starts) - 1

    def matrix(self, n: int) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=(self.m, n))

    def residuals(self, b: Floats | None, X: Pairs) -> Pairs:
        """b − AX, without the weights."""
        return native.kernels.sparse_residuals(self, b, np.ascontiguousarray(X))


class Found(NamedTuple):
    """A solution for scaled columns and responses: x = X·2**(shift − exponents)."""

    X: Pairs
    shift: int
    responses: list[Any]
    objective: float  # the rss of all the blocks
    size: float  # ‖X‖ with unit columns
    error: float  # a bound on ‖A(X − X*)‖
    smallest: float
    largest: float


class System:
    """Blocks of rows above each other, or an operator, which is factored when first solved with."""

    needs_cond = False  # whether its condition number is to be estimated, where a bound would do

    def __init__(self, n: int, blocks: Sequence[Block], options: Options, operator: Any = None):
        self.n, self.blocks, self.options, self.operator = n, list(blocks), options, operator
        self.exponents: Any = 0  # Column j is divided by 2**exponents[j].
        self.row_exponents: list[Any] = [0] * max(1, len(blocks))
        self.solver = native.kernels.SparseSolver(n, self.blocks, operator, THREADING)
        if not self.solver.in_range:
            self._scale()
        self.is_prepared = False

    def _scale(self) -> None:
        """Move the powers of two in the weights into the rows, and divide each column by one."""
        if not all(np.isfinite(block.values).all() for block in self.blocks):
            raise NotFinite
        self.row_exponents = [np.frexp(block.weights)[1] // 2 for block in self.blocks]
        self.exponents, shifts = np.full(self.n, _LOWEST, np.intc), []
        for block, rows in zip(self.blocks, self.row_exponents, strict=True):
            shifts.append(np.repeat(np.broadcast_to(rows, block.m), np.diff(block.starts)))
            np.maximum.at(self.exponents, block.columns, _binades(block.values) + shifts[-1])
        self.exponents[self.exponents < _LOWEST // 2] = 0
        for i, (block, rows) in enumerate(zip(self.blocks, self.row_exponents, strict=True)):
            values = pairs.scale(block.values, shifts[i] - self.exponents[block.columns])
            weights = np.ldexp(block.weights, -2 * rows)
            self.blocks[i] = block._replace(values=values, weights=weights)
        self.solver = native.kernels.SparseSolver(self.n, self.blocks, None, THREADING)

    def prepare(self, progress: Progress = None, needs_factor: bool = False) -> System:
        if not self.is_prepared:
            room = limits.SPARSE_FACTOR_SHARE * physical_memory()
            self.solver.prepare(
                self.options, needs_factor, self.needs_cond, room, progress, THREADING
            )
            self.is_prepared = True
        return self

    @property
    def sizes(self) -> Floats:
        """The base-2 logarithms of the columns' lengths in the user's units."""
        with np.errstate(divide="ignore"):
            return np.log2(self.solver.squares) / 2 + self.exponents

    @cached_property
    def row_lengths(self) -> list[Floats]:
        """For each block, those of its weighted rows, with unit columns."""
        squares = self.solver.squares
        scales = 1 / np.where(squares > 0, squares, 1)
        return [np.sqrt(B.weights * (B.matrix(self.n).power(2) @ scales)) for B in self.blocks]

    @cached_property
    def held(self) -> Indices:
        """The columns that solutions leave at zero."""
        return self.solver.held

    @cached_property
    def dependent(self) -> Indices:
        """Those of them that are not empty."""
        held = self.held
        return held[self.solver.squares[held] > 0] if len(held) else held

    @cached_property
    def rank(self) -> int | None:
        if self.solver.is_singular or self.solver.is_doubtful or self.operator:
            return None
        return self.n - len(self.held)

    @property
    def is_unique(self) -> bool:
        """Whether a solve gives the solution of least norm by itself."""
        return not (len(self.dependent) or self.solver.is_singular)

    def solve(
        self, responses: Sequence[Floats | None], progress: Progress, start: Found | None = None
    ) -> Found:
        """Solve for a response of one word or two for each block; None is zero."""
        given = list(zip(responses, self.row_exponents, strict=False))
        tops = [_top_binade(b, rows) for b, rows in given if b is not None and b.size]
        shift = max(tops, default=0)
        shift = shift if shift > _LOWEST // 2 and abs(shift) > limits.RESCALE_BITS // 2 else 0
        shift = shift if start is None else start.shift
        scaled = [None if b is None else _times_power(b, rows - shift) for b, rows in given]
        X, *found = self.solver.solve(scaled, start and start.X, None, 0, progress, THREADING)
        return Found(X, shift, scaled, *found)

    def solve_linear(self, linear: Pairs, accuracy: float, progress: Progress) -> Found:
        """Solve AᵀWA·x = linear, to a relative `accuracy` in the energy norm."""
        if not np.isfinite(linear).all():
            raise NotFinite
        exponents = np.broadcast_to(-self.exponents, self.n)
        scaled, (shift,) = pairs.normalized(linear[:, None], exponents)
        X, *found = self.solver.solve([], None, scaled[:, 0], accuracy, progress, THREADING)
        return Found(X, int(shift), [None], *found)

    def null_vector(self, j: int, progress: Progress) -> Found:
        """The one that is 1 in a dependent column, and 0 in the others."""
        X = pairs.zeros(self.n)
        X[j, 0] = self.solver.squares[j] ** -0.5
        X, *found = self.solver.solve([], X, None, 0, progress, THREADING)
        return Found(X, 0, [], *found)

    def log_determinant(self) -> float:
        """That of the normal matrix of the columns that count, or NaN without its factor."""
        exponents = np.delete(self.exponents, self.held).sum() if np.ndim(self.exponents) else 0
        return self.solver.log_determinant() + float(np.log(4) * exponents)

    def unscaled(self, found: Found) -> Pairs:
        return _times_power(found.X, found.shift - self.exponents)

    def fitted(self, found: Found) -> Pairs:
        """AX for a system of one block without weights, in the user's units."""
        scaled = self.blocks[0].residuals(None, -found.X)
        return _times_power(scaled, found.shift - self.row_exponents[0])

    def rss(self, found: Found) -> float:
        """That of the first block, in the user's units."""
        if self.operator:
            rss = self.operator.rss(found.responses[0], found.X)
        elif len(self.blocks) == 1 and found.error < np.inf:
            rss = found.objective
        else:
            rss = self.solver.first_rss(found.responses[0], found.X, THREADING)
        is_exact = rss**0.5 <= found.error < np.inf
        return 0.0 if is_exact else float(pairs.scale(np.array(rss), np.array(2 * found.shift)))

    def finds_zero(self, found: Found) -> bool:
        """Whether the fit and its error are both lost in the rounding of the residual."""
        margin = limits.OPERATOR_ZERO * found.largest / found.smallest if self.operator else 1
        return found.size * found.largest + found.error <= margin * limits.U * found.objective**0.5

    def is_rough(self, found: Found, rss: float) -> bool:
        """Whether the error of a solution shows in the first digits that its rss is to have."""
        root = float(np.ldexp(rss**0.5, -found.shift))
        return not self.operator and found.error > limits.PENALIZED_RSS_ERROR * root


_LOWEST = -(2**20)


def _binades(values: Floats) -> Indices:
    return np.where(values != 0, np.frexp(values)[1], _LOWEST)


def _top_binade(b: Floats, exponents: Any) -> int:
    """That of the largest entry, once each is multiplied by a power of two."""
    high = b if b.ndim == 1 else b[:, 0]
    largest = np.maximum(high.max(), -high.min())
    if not np.isfinite(largest):
        raise NotFinite
    return int(np.max(_binades(high if np.ndim(exponents) else largest) + exponents))


def _times_power(values: Floats, exponents: Any) -> Floats:
    """For numbers of one word or two. It makes no copy if there is nothing to do."""
    exponents = np.asarray(exponents)
    return pairs.scale(values, exponents if values.ndim == 1 else exponents[..., None])
