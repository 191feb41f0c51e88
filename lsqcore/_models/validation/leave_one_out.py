"""Leave-one-out errors from leverages, for one ridge value or for a path of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.capacity import require_output
from ..._core.threads import gather, slices
from ..._core.types import Floats, Indices
from ..._rows.rows import Rows
from ..regression.estimation import Settings
from ..regression.part import Part
from ..regression.regress import fit_sample
from ..regression.sample import Sample
from .folds import Scores, refit


def _chunks(sample: Sample, columns: int) -> list[slice]:
    return slices(sample.m, max(limits.BLOCK_ROWS, limits.BUILT_CHUNK_BYTES // (32 * columns + 32)))


def _alone(design: Design, sample: Sample, row: int, settings: Settings) -> tuple[Floats, ...]:
    absent = np.arange(sample.m) == row
    return refit(design, sample.without(absent), sample[row : row + 1], settings)


def _check(sample: Sample, settings: Settings) -> None:
    if settings.constraints is not None or settings.gcv:
        what = "ridge='gcv'" if settings.gcv else "constraints"
        raise ValueError(f"folds='loo' is not supported with {what}; give a count of folds")
    if sample.size().n < 2:
        raise ValueError("there are more folds than rows: leaving one out needs at least 2 rows")


def leave_one_out(design: Design, sample: Sample, settings: Settings) -> Scores:
    """Every fold's coefficients and errors, by the Sherman–Morrison formula.

    That cancels for a row that the fit rests on or that holds most of rss. Those few are refitted.
    """
    _check(sample, settings)
    require_output(sample.m, design.n, sample.k)
    (part,) = fit_sample(design, sample, settings, wide=True)
    n, root, penalty = part.design.n, part.geometry.root, part.geometry.penalty
    reported = part.reported_root()
    if penalty is not None:  # These are the penalty's gradient and its matrix, both whitened.
        products = part.geometry.times_penalty(np.hstack([part.X, root]))
        pull, stiffness = np.vsplit(
            pairs.matmul(pairs.transpose(products), root)[..., 0], [sample.k]
        )

    def task(chunk: slice) -> tuple[Floats, ...]:
        piece = sample[chunk]
        rows, Q, r = part.weighted_rows(piece)
        room = 1 - np.einsum("ij,ij->i", Q, Q)[:, None]
        e = r / np.maximum(room, limits.LEAST_ROOM)
        rss = part.rss - r * e
        if penalty is not None:
            bend = np.einsum("ij,ij->i", pairs.times(Q, stiffness), Q)[:, None]
            rss += e * (2 * pairs.times(Q, pull) - e * bend)
        params = (
            part.params
            - pairs.times(Q, reported)[:, :, None] * pairs.scale(e, part.shift)[:, None, :]
        )
        w = np.ones(len(rows)) if piece.weights is None else piece.weights[rows].astype(np.float64)
        rest = part.size.weight - w
        train = np.sqrt(np.maximum(rss, 0) / np.maximum(rest, limits.U * w)[:, None])
        train, test = (pairs.scale(v, part.shift) for v in (train, abs(e) / np.sqrt(w)[:, None]))
        doubtful = ((room < limits.LEAST_ROOM) | (rss < limits.LEAST_ROOM * part.rss)).any(axis=1)
        for i in np.flatnonzero(doubtful | (rest < limits.LEAST_ROOM * w)):
            params[i], train[i], test[i] = _alone(design, sample, chunk.start + rows[i], settings)
        return params, train, test, w

    return Scores(
        *map(np.concatenate, zip(*gather(task, _chunks(sample, n * sample.k)), strict=True))
    )


def ridge_path(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> tuple[Floats, Floats]:
    """The RMS of the whole fit and the leave-one-out RMS, for each of some scalar ridge values."""
    train, test = np.empty((2, len(ridges), sample.k))
    for own, part, Vt, keep, moves in _anchors(design, sample, ridges, settings):
        alone = [lambda row, r=r: _alone(design, sample, row, settings(r)) for r in ridges[own]]
        train[own], test[own] = _path_errors(part, sample, Vt, keep, moves, alone)
    return train, test


def ridge_residuals(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Iterator[tuple[int, Floats]]:
    """The index of each ridge value, with the unweighted residuals of rows left out in turn."""
    Y, w = sample.y.panels(), 1 if sample.weights is None else sample.weights[:, None]
    for own, part, Vt, keep, moves in _anchors(design, sample, ridges, settings):
        Q, r = pairs.times(part.orthogonalize(sample.X), Vt), part.residuals(sample.X, Y).T
        for i, move, room in zip(own, moves, (1 - w * pairs.times(Q**2, keep)).T, strict=True):
            e = (r + pairs.times(Q, move)) / np.maximum(room, limits.LEAST_ROOM)[:, None]
            e = pairs.scale(e, part.shift)
            for row in np.flatnonzero(room < limits.LEAST_ROOM):
                rest, left = sample.without(np.arange(sample.m) == row), sample[row : row + 1]
                (alone,) = fit_sample(design, rest, settings(ridges[i]).bare(), wide=True)
                e[row] = pairs.scale(alone.residuals(left.X, left.y.panels())[:, 0], alone.shift)
            yield i, e


def _anchors(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Iterator[tuple[Indices, Part, Floats, Floats, Floats]]:
    """Some ridge values, the fit that serves them, its rotation, and their shrinkage and moves.

    One fit serves as the anchor for the values just above its own. In its whitened coordinates a
    further penalty is diagonal after one rotation, whose error matters only far from the anchor.
    """
    _check(sample, settings(ridges[0]))
    todo = np.argsort(ridges)
    while len(todo):
        (part,) = fit_sample(
            design, sample, settings(float(ridges[todo[0]]))._replace(reported=False), wide=True
        )
        n = part.design.n
        B, coef = _penalized(part, settings(1.0))
        s, Vt = _spectrum(B)
        extra = ridges[todo] - ridges[todo[0]]
        with np.errstate(over="ignore", invalid="ignore"):
            near = (extra == 0) | (part.rank == n) & (
                extra * s[-1:].sum() ** 2 < limits.RIDGE_REACH
            )
        own, todo = todo[near], todo[~near]
        # A further penalty t·‖coef‖² moves the whitened coefficients by −t·(I + tBᵀB)⁻¹Bᵀcoef.
        t = extra[near, None]
        keep = 1 / (1 + (np.sqrt(t) * s) ** 2)
        pull = pairs.times(coef.T if t.any() else np.zeros(coef.T.shape), pairs.times(Vt, B))
        yield own, part, Vt, keep, (t * keep)[:, None, :] * pull


def _penalized(part: Part, settings: Settings) -> tuple[Floats, Floats]:
    """The products of the penalty's matrix with the root and with the scaled coefficients."""
    design, penalty = part.design, settings.carried(part.design).penalty
    X, exponents = np.hstack([part.geometry.root, part.X]), part.exponents[: design.n]
    if penalty is None:
        products = pairs.scale(X[..., 0], -exponents[:, None])[design.intercept :]
    else:
        rows = Rows([penalty.matrix], design.n)
        products = rows.residuals(exponents, -X)[..., 0].T
    return products[:, : -len(part.responses)], products[:, -len(part.responses) :]


def _spectrum(B: Floats) -> tuple[Floats, Floats]:
    """The singular values of B in ascending order, to √u·‖B‖, and its right vectors as rows."""
    size = abs(B).max(initial=0)
    if not size:
        return np.zeros(B.shape[1]), np.eye(B.shape[1])
    squares, Vt = native.drivers.eigh(pairs.times(B.T / size, B.T / size))
    return size * np.sqrt(np.maximum(squares, 0)), Vt


def _path_errors(
    part: Part,
    sample: Sample,
    Vt: Floats,
    keep: Floats,
    moves: Floats,
    alone: list[Any],
) -> tuple[Floats, Floats]:
    root, solved, rows = part.geometry.root, part.geometry.solved, sample.rows(part.design)
    if solved.rank and solved.cond < limits.FLOAT_WHITENING_COND:
        rotated = pairs.times(root[..., 0], Vt).T[..., None]
    else:
        rotated = pairs.transpose(pairs.matmul(root, pairs.of(Vt.T)))
    arrays = [np.ascontiguousarray(a) for a in (part.X, rotated, keep, moves)]

    def task(chunk: slice) -> Floats:
        X, rotated, keep, moves = arrays
        sums, doubts = native.kernels.sum_path(
            rows.chunk(chunk), part.exponents, X, rotated, keep, moves, limits.LEAST_ROOM
        )
        for i, j in np.argwhere(doubts) if doubts.any() else ():
            w = 1 if sample.weights is None else float(sample.weights[chunk.start + j])
            sums[1, i] += w * pairs.scale(alone[i](chunk.start + j)[2], -part.shift) ** 2
        return sums

    cost = rows.n * (rows.n + len(keep) * (1 + rows.k)) / 2
    squares = sum(gather(task, rows.cut(cost)))
    train, test = pairs.scale(np.sqrt(squares) / np.sqrt(part.size.weight), part.shift)
    return train, test
