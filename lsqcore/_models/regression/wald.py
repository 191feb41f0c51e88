"""Wald statistics, from hypotheses in the coordinates in which the columns are orthonormal.

A hypothesis is a matrix [Q D] in double-double. Q = C·root has a row for each restriction, and
D = C·X − r has a column for each response, so the classical covariance of D is σ²QQᵀ. Row
operations change no statistic. Making Q orthonormal by them costs κ(Q)·u², where a factor of QQᵀ
would cost κ(Q)²·u², and turns the rise in rss into a plain sum of the squares of D.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..._core import limits, native, pairs
from ..._core.types import Array, Floats, Pairs
from .part import Part

# Beyond so many rows, Gram–Schmidt is quicker as products of matrices.
FEW_ROWS = 32


class Wald(NamedTuple):
    """For each response, the F statistic and the rise in rss, in the part's scale."""

    df: int
    statistic: Floats
    squares: Floats


def of_restrictions(part: Part, system: Floats) -> Wald:
    """Test R·params = r, for independent rows [R r]."""
    R, n = pairs.of(system[:, :-1]), part.design.n
    Q, shift = part.whiten_contrasts(R)
    if part.geometry.is_deficient and np.isnan(Q).any():
        raise ValueError(
            "a restriction cannot be tested: the data does not determine that combination of the "
            "coefficients, as their columns are dependent"
        )
    C = part._internal(R)
    assert C is not None
    C = pairs.ldexp(C, -part.exponents[:n] - shift[:, None])
    r = pairs.ldexp(pairs.of(system[:, -1:]), -shift[:, None] - part.shift)
    D = -pairs.subtract_product(r, C, part.X)
    terms = np.einsum("ij,j->i", abs(C[..., 0]), pairs.row_lengths(part.geometry.root))
    rows = _orthonormal(np.concatenate([Q, D], axis=1), Q.shape[1], terms)
    if np.isnan(rows[:, : Q.shape[1]]).any() or not Q.shape[1]:
        raise ValueError(
            "a restriction cannot be tested: the constraints of the fit, or the other "
            "restrictions, already fix that combination of the coefficients"
        )
    return _statistic(part, rows, 0)


def of_columns(part: Part, tested: Sequence[int], removed: Sequence[int] = ()) -> Wald:
    """Test that the model without the `removed` columns can do without the `tested` ones too."""
    rows, estimable = _column_rows(part, [*removed, *tested])
    return _statistic(part, rows, int(estimable[: len(removed)].sum()))


def of_sequence(part: Part, groups: Sequence[Sequence[int]]) -> list[Wald]:
    """`of_columns` for each group of columns, once those of the earlier groups are removed."""
    rows, estimable = _column_rows(part, [j for group in groups for j in group])
    ends = [estimable[:end].sum() for end in accumulate(map(len, groups), initial=0)]
    return [_statistic(part, rows[:stop], int(start)) for start, stop in pairwise(ends)]


def _column_rows(part: Part, columns: list[int]) -> tuple[Pairs, Array]:
    """The orthonormal hypothesis that coefficients are zero, and which of them add a row to it.

    Where columns are dependent, a coefficient that a null vector can make zero adds nothing. It is
    eliminated from the later ones, which leaves combinations that the data determines.
    """
    geometry = part.geometry
    rank, width = geometry.root.shape[1], geometry.root.shape[1] + len(part.responses)
    blocks = geometry.root, part.X, geometry.null
    rows = np.concatenate([block.take(columns, axis=0) for block in blocks], axis=1)
    estimable = np.ones(len(rows), bool)
    for i, row in enumerate(rows if geometry.null.size else ()):
        along_null = row[None, width:, 0]
        if geometry.undetermined(row[None, :rank, 0], along_null)[0]:
            estimable[i], pivot = False, width + abs(along_null).argmax()
            ratios = pairs.divide(rows[i + 1 :, pivot], row[pivot])
            rows[i + 1 :] = pairs.subtract_product(rows[i + 1 :], ratios[:, None], row[None])
            rows[i + 1 :, pivot] = 0
    rows = rows[estimable, :width]
    return _orthonormal(rows, rank, pairs.row_lengths(rows[:, :rank])) if len(
        rows
    ) else rows, estimable


def of_squares(part: Part, df: int, squares: Floats) -> Wald:
    """The classical test of a rise in rss. An exact fit has no noise to test against."""
    if part.known:
        return Wald(df, pairs.scale(squares / df, 2 * part.shift), squares)
    return Wald(df, squares / (df * np.where(part.rss > 0, part.variance, np.nan)), squares)


def _statistic(part: Part, rows: Pairs, given: int) -> Wald:
    """Test orthonormal rows, of which the first are `given` to hold."""
    if given == len(rows):
        return Wald(0, np.full(len(part.responses), np.nan), np.zeros(len(part.responses)))
    width = rows.shape[1] - len(part.responses)
    Q, D = rows[:, :width], rows[:, width:]
    df, squares = len(rows) - given, np.einsum("ij,ij->j", D[given:, :, 0], D[given:, :, 0])
    if part.meats is None:
        return of_squares(part, df, squares)
    Q = np.ascontiguousarray(Q)
    z = pairs.matmul(pairs.transpose(Q), D)
    values = [meat.wald(Q, z[:, c], given) for c, meat in enumerate(part.meats)]
    return Wald(df, np.array(values) / df, squares)


def _orthonormal(rows: Pairs, width: int, terms: Floats) -> Pairs:
    """Gram–Schmidt on the first `width` entries of the rows, by halves, with the rest carried.

    A row is NaN if it cancels to rounding beside the size of its `terms`.
    """
    if len(rows) <= FEW_ROWS:
        rows = np.array(rows, order="C")
        native.kernels.orthonormalize(rows, width, limits.LEAST_VARIANCE_SHARE * terms)
        return rows
    half = len(rows) // 2
    upper, lower = _orthonormal(rows[:half], width, terms[:half]), rows[half:]
    basis = pairs.transpose(upper[:, :width])
    for _ in range(2):  # The lengths are 1 only to float64, and the second pass makes up for it.
        lower = pairs.subtract_product(lower, pairs.matmul(lower[:, :width], basis), upper)
    return np.vstack([upper, _orthonormal(lower, width, terms[half:])])
