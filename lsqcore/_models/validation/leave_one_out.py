"""Leave-one-out errors from leverages, for one ridge value or for a path of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.capacity import require_output
from ..._core.threads import gather, slices
from ..._core.types import Floats, Indices
from ..._rows.rows import Rows
from ..regression.coefficients import compressed
from ..regression.estimation import Settings
from ..regression.part import Part
from ..regression.regress import fit_sample
from ..regression.robust import one_less_leverage
from ..regression.sample import Sample
from .folds import Scores, refit
from .wide import wide_path


def _chunks(sample: Sample, columns: int) -> list[slice]:
    return slices(sample.m, max(limits.BLOCK_ROWS, limits.BUILT_CHUNK_BYTES // (32 * columns + 32)))


def _alone(design: Design, sample: Sample, row: int, settings: Settings) -> tuple[Floats, ...]:
    absent = np.arange(sample.m) == row
    return refit(design, sample.without(absent), sample[row : row + 1], settings)


def _resting_errors(
    design: Design, sample: Sample, settings: Settings, rows: Indices, shift: Indices
) -> Floats:
    """The errors of some rows that the fit rests on, each by a fit of the others.

    They are unweighted, over ``2**shift``, and come from one precise fit. They are NaN where
    1 − leverage cancels too far even so, as it does to zero for a row that the rank depends on.
    """
    (part,) = fit_sample(design, sample, settings.precise()._replace(reported=False), wide=True)
    geometry, piece = part.geometry, sample[rows]
    w = pairs.of(np.ones(len(rows)) if piece.weights is None else piece.weights)
    Q = part.multiply_precisely(piece.X, geometry.root)
    room, whitened = one_less_leverage(Q, w), Q[..., 0].T * np.sqrt(w[:, :1])
    # An error E in the Gram matrix changes the leverage of a row a by vᵀEv, for v = G⁻¹a.
    reach = (abs(pairs.times(whitened, geometry.root[..., 0])) * geometry.norms).sum(axis=1)
    error = (
        native.kernels.summary_error(part.design.n) * reach**2 + limits.U**2 * geometry.solved.cond
    )
    is_sure = (error < limits.FOLD_ERROR * room) & (part.rank == part.design.n)
    r = part.residuals(piece.X, piece.y.panels()).T
    return pairs.scale(r / np.where(is_sure, room, np.nan)[:, None], part.shift - shift)


def _left_out_errors(
    design: Design, sample: Sample, settings: Settings, rows: Indices, shift: Indices
) -> Floats:
    """Those errors, with a fit of its own for each row that needs one."""
    errors = _resting_errors(design, sample, settings, rows, shift)
    for i in np.flatnonzero(np.isnan(errors[:, 0])):
        rest, left = sample.without(np.arange(sample.m) == rows[i]), sample[rows[i : i + 1]]
        rest_design = design.recentred(rest.X, rest.present)
        (alone,) = fit_sample(rest_design, rest, settings.bare(), wide=True)
        r = alone.residuals(left.X, left.y.panels())[:, 0]
        errors[i] = pairs.scale(r, alone.shift - shift)
    return errors


def _check(sample: Sample, settings: Settings) -> None:
    if settings.constraints is not None or settings.gcv:
        what = "ridge='gcv'" if settings.gcv else "constraints"
        raise ValueError(f"folds='loo' is not supported with {what}; give a count of folds")
    if sample.size().n < 2:
        raise ValueError("there are more folds than rows: leaving one out needs at least 2 rows")


def leave_one_out(design: Design, sample: Sample, settings: Settings) -> Scores:
    """Every fold's coefficients and errors, by the Sherman–Morrison formula.

    That cancels for a row that the rank rests on or that holds most of rss. Those are refitted.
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
        w = np.ones(len(rows)) if piece.weights is None else piece.weights[rows].astype(np.float64)
        room = 1 - np.einsum("ij,ij->i", Q, Q)[:, None]
        e = r / np.maximum(room, limits.LEAST_ROOM)
        is_resting = room[:, 0] < limits.LEAST_ROOM
        if is_resting.any():
            resting = chunk.start + rows[is_resting]
            exact = _resting_errors(design, sample, settings, resting, part.shift)
            e[is_resting] = exact * np.sqrt(w[is_resting, None])
        rss, terms = part.rss - r * e, abs(r * e)
        if penalty is not None:
            bend = np.einsum("ij,ij->i", pairs.times(Q, stiffness), Q)[:, None]
            pulled = 2 * e * pairs.times(Q, pull)
            rss, terms = rss + (pulled - e**2 * bend), terms + abs(pulled) + e**2 * bend
        params = (
            part.params
            - pairs.times(Q, reported)[:, :, None] * pairs.scale(e, part.shift)[:, None, :]
        )
        rest = part.size.weight - w
        train = np.sqrt(np.maximum(rss, 0) / np.maximum(rest, limits.U * w)[:, None])
        train, test = (pairs.scale(v, part.shift) for v in (train, abs(e) / np.sqrt(w)[:, None]))
        # The terms have the relative error of e, which is u/room.
        doubt = np.maximum(part.rss, terms / np.maximum(room, limits.U))
        doubtful = ~(rss >= limits.LEAST_ROOM * doubt).all(axis=1)
        for i in np.flatnonzero(doubtful | (rest < limits.LEAST_ROOM * w)):
            params[i], train[i], test[i] = _alone(design, sample, chunk.start + rows[i], settings)
        return params, train, test, w

    return Scores(
        *map(np.concatenate, zip(*gather(task, _chunks(sample, n * sample.k)), strict=True))
    )


def ridge_path(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Floats:
    """The RMS of the whole fit and the leave-one-out RMS, of shape (2, ridges, responses)."""
    _check(sample, settings(ridges[0]))
    errors = np.full((2, len(ridges), sample.k), np.nan)
    if design.is_linear and settings(1.0).penalty is None:
        errors = wide_path(sample, bool(design.intercept), ridges)
    todo = np.isnan(errors[1, :, 0])
    errors[:, todo] = _anchored_path(design, sample, ridges[todo], settings)
    return errors


def linear_ridge_path(sample: Sample, intercept: bool, ridges: Floats) -> Floats:
    """`ridge_path` for the columns of a matrix, in memory that grows with its shorter side."""
    errors = wide_path(sample, intercept, ridges)
    if (todo := np.isnan(errors[1, :, 0])).any():
        sample = compressed(sample)
        design = sample.design(None, intercept)
        settings = partial(Settings.of, design, sample.X.precision())
        _check(sample, settings(ridges[0]))
        errors[:, todo] = _anchored_path(design, sample, ridges[todo], settings)
    return errors


def _anchored_path(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Floats:
    """`ridge_path` from a few fits."""
    errors = np.empty((2, len(ridges), sample.k))
    for own, part, Vt, keep, moves in _anchors(design, sample, ridges, settings):
        squares, doubts = _path_squares(part, sample, Vt, keep, moves)
        for i, rows in doubts.items():
            exact = _left_out_errors(
                design, sample, settings(float(ridges[own[i]])), rows, part.shift
            )
            w = 1 if sample.weights is None else sample.weights[rows, None]
            squares[1, i] += (w * exact**2).sum(axis=0)
        errors[:, own] = pairs.scale(np.sqrt(squares) / np.sqrt(part.size.weight), part.shift)
    return errors


def ridge_residuals(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Iterator[tuple[int, Floats]]:
    """The index of each ridge value, with the unweighted residuals of rows left out in turn."""
    _check(sample, settings(ridges[0]))
    Y, w = sample.y.panels(), 1 if sample.weights is None else sample.weights[:, None]
    for own, part, Vt, keep, moves in _anchors(design, sample, ridges, settings):
        Q, r = part.orthogonalize(sample.X), part.residuals(sample.X, Y).T
        Q = Q if Vt is None else pairs.times(Q, Vt)
        for i, move, room in zip(own, moves, (1 - w * pairs.times(Q**2, keep)).T, strict=True):
            e = (r + pairs.times(Q, move)) / np.maximum(room, limits.LEAST_ROOM)[:, None]
            if len(rows := np.flatnonzero(room < limits.LEAST_ROOM)):
                e[rows] = _left_out_errors(design, sample, settings(ridges[i]), rows, part.shift)
            yield i, pairs.scale(e, part.shift)


def _anchors(
    design: Design, sample: Sample, ridges: Floats, settings: Callable[[float], Settings]
) -> Iterator[tuple[Indices, Part, Floats | None, Floats, Floats]]:
    """Some ridge values, the fit that serves them, its rotation, and their shrinkage and moves.

    One fit serves as the anchor for the values just above its own. In its whitened coordinates a
    further penalty is diagonal after one rotation, whose error matters only far from the anchor.
    A fit that serves only itself has no rotation.
    """
    todo = np.argsort(ridges)
    while len(todo):
        (part,) = fit_sample(
            design, sample, settings(float(ridges[todo[0]]))._replace(reported=False), wide=True
        )
        n, rank = part.design.n, part.geometry.solved.rank
        if len(todo) == 1 or _is_quicker_alone(part, len(todo)):
            yield todo[:1], part, None, np.ones((1, rank)), np.zeros((1, sample.k, rank))
            todo = todo[1:]
            continue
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
        pull = pairs.times(pairs.times(coef.T if t.any() else np.zeros(coef.T.shape), B.T), Vt)
        yield own, part, Vt, keep, (t * keep)[:, None, :] * pull


def _is_quicker_alone(part: Part, count: int) -> bool:
    """Whether so many fits, each with its pass over the rows, take less than one rotation."""
    n = part.design.n
    if n < limits.LEAST_FACTORED_ROWS or part.geometry.solved.cond >= limits.FLOAT_WHITENING_COND:
        return False
    return (count - 1) * (part.size.n + limits.FIT_ROWS * n) < limits.ROTATION_ROWS * n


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


def _path_squares(
    part: Part, sample: Sample, Vt: Floats | None, keep: Floats, moves: Floats
) -> tuple[Floats, dict[int, Indices]]:
    """The sums of `sum_path`, and for each ridge value that has any, the rows that they lack."""
    root, solved, rows = part.geometry.root, part.geometry.solved, sample.rows(part.design)
    if solved.rank and solved.cond < limits.FLOAT_WHITENING_COND:
        rotated = (root[..., 0] if Vt is None else pairs.times(root[..., 0], Vt)).T[..., None]
    else:
        rotated = pairs.transpose(root if Vt is None else pairs.matmul(root, pairs.of(Vt.T)))
    # The error of the rotation rises with the growth of the normal matrix, which is 1/keep.
    least_room = limits.LEAST_ROOM * np.maximum(1, 0.1 / keep.min(axis=1, initial=1))
    arrays = [np.ascontiguousarray(a) for a in (part.X, rotated, keep, moves)]

    def task(chunk: slice) -> tuple[Floats, Indices]:
        X, rotated, keep, moves = arrays
        sums, doubts = native.kernels.sum_path(
            rows.chunk(chunk), part.exponents, X, rotated, keep, moves, least_room
        )
        return sums, np.argwhere(doubts if doubts.any() else doubts[:0]) + np.array(
            [0, chunk.start]
        )

    cost = rows.n * (rows.n + len(keep) * (1 + rows.k)) / 2
    sums, doubts = zip(*gather(task, rows.cut(cost)), strict=True)
    values, lacking = np.concatenate(doubts).T
    return reduce(np.add, sums), {i: lacking[values == i] for i in set(values.tolist())}
