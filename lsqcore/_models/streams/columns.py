"""What a stream knows about its columns, as opposed to their sums."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core import limits, native
from ..._core.types import Array, Data, Floats
from ..._data.arrays import REAL
from ..._data.table import Table
from ..._rows.summary import Summary
from ..._solve.options import TOLERANCES, Options, Tolerance
from ..regression.sample import Sample, Size
from ..regression.totals import Totals

Names: TypeAlias = tuple[str, ...]


class Columns(NamedTuple):
    """A stream may ask for these after every row, so they are worked out once."""

    like: Totals  # of no rows, and with a summary of the responses alone
    options: Options  # for a solution without a basis, a penalty or constraints
    dtypes: frozenset[Any]  # of the inputs that can be added as they are

    @staticmethod
    def of(totals: Totals) -> Columns:
        like = totals.holding(Summary.zeros(0, totals.summary.k), Size(0, 0))
        precision = like.precision.tolist()
        least, most = min(precision, default=0.0), max(precision, default=0.0)
        tolerance = Tolerance(limits.RANK_TOL, most if least == most else like.precision)
        is_plain = like.basis is None and not like.design.clocks
        return Columns(like, Options(tolerance), _as_fine_as(least) if is_plain else frozenset())

    @staticmethod
    def of_arrays(A: Array, b: Data) -> Columns | None:
        """Those of two arrays of numbers, or None if they need the usual checks."""
        is_real = type(b) is np.ndarray and A.dtype in REAL
        return _of_shapes(A.shape[1:], b.shape[1:], A.dtype) if is_real else None

    @staticmethod
    def of_tables(X: Table, y: Table) -> Columns | None:
        """Those of two tables that are one array of numbers each, or None if they are wide."""
        if max(len(X.names), len(y.names)) >= limits.CACHED_INPUTS:
            return None
        return _of_names((*X.names,), X.named, X.matrix.dtype, (*y.names,), y.named, y.vector)

    def new_stream(self) -> native.kernels.Stream:
        like = self.like
        return native.kernels.Stream(like.design.n, len(like.responses), like.vector)

    def shared_with(self, other: Columns, rows: int, other_rows: int) -> Columns:
        """Those of the sum of two streams that have so many rows, or an error if they differ."""
        if self is other:
            return self
        mine = self.like.holding(self.like.summary, Size(rows, rows))
        theirs = other.like.holding(other.like.summary, Size(other_rows, other_rows))
        return Columns.of(mine + theirs)

    def are_finer_than(self, precision: Floats) -> bool:
        """Whether inputs with this precision raise the rank tolerance of any column."""
        own = self.like.precision
        return len(own) == len(precision) and bool(np.count_nonzero(own < precision))

    def coarsened(self, precision: Floats) -> Columns:
        return Columns.of(replace(self.like, precision=np.maximum(self.like.precision, precision)))


@lru_cache(maxsize=32)
def _of_shapes(inputs: tuple[int, ...], responses: tuple[int, ...], dtype: Any) -> Columns | None:
    is_narrow = all(0 < width < limits.CACHED_INPUTS for width in inputs + responses)
    if max(len(inputs), len(responses)) > 1 or not is_narrow:
        return None
    sample = Sample(np.empty((0, *inputs), dtype), np.empty((0, *responses)), names="Ab")
    return Columns.of(Totals.of(None, sample))


@lru_cache(maxsize=32)
def _of_names(
    inputs: Names, named: bool, dtype: Any, responses: Names, named_responses: bool, vector: bool
) -> Columns:
    X, y = Table.empty(list(inputs), named), Table.empty(list(responses), named_responses)
    X.matrix, y.vector = X.matrix.astype(dtype), vector
    return Columns.of(Totals.of(None, Sample(X, y, names="Ab")))


@lru_cache(maxsize=4)
def _as_fine_as(precision: float) -> frozenset[Any]:
    return frozenset(dtype for dtype in REAL if TOLERANCES[dtype].absolute <= precision)
