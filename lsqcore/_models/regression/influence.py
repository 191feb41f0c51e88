"""How much each row moves a fit."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ..._core import limits, pairs
from ..._core.record import Record
from ..._core.threads import run, slices
from ..._core.types import Floats
from ..._data.output import Backend, response_frame
from .estimation import Settings, estimate
from .part import Part
from .robust import leverages, one_less
from .sample import Sample
from .statistics import Statistics


class Influence(Record):
    """Diagnostics for each row of a fit. Several responses add a last axis.

    They use the classical estimate of σ, whatever the type of covariance. A row that the fit left
    out is NaN. So is all but the leverage h where that is 1, or where the fit is exact.

    Attributes
    ----------
    leverage : ndarray
        The diagonal of the hat matrix.
    standardized : ndarray
        √w·r / (σ√(1 − h)).
    studentized : ndarray
        The same with the σ of the fit without that row. It has Student's t distribution with
        `df_resid` − 1 degrees of freedom.
    cooks_distance : ndarray
        standardized² · h / ((1 − h)·rank).
    """

    leverage: Floats
    standardized: Floats
    studentized: Floats
    cooks_distance: Floats
    _responses: list[str] | None
    _index: Any

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return the four attributes as a data frame. In pandas it has the data's index."""
        columns = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        frame = response_frame({}, columns, self._responses, backend)
        if backend == "pandas" and self._index is not None:
            frame.index = self._index[np.arange(len(frame)) % len(self._index)]
        return frame


def require_supported(fit: Statistics) -> None:
    if any(part.absorbed for part in fit._parts):
        raise ValueError(
            "influence is not supported with absorbed effects, whose leverage the fit does not "
            "know; fit them as dummies"
        )
    if any(part.is_instrumented for part in fit._parts):
        raise ValueError("influence is not supported with instruments")
    if fit._parts[0].scale is not None:
        raise ValueError("influence is not supported with a robust loss")
    fit._require_ordinary("influence")
    fit._require_noise(even_if_known=True)


def measure(fit: Statistics, sample: Sample, residuals: Floats, index: Any) -> Influence:
    """`residuals` are unweighted, with a column for each response, and NaN in incomplete rows."""

    def diagnose(part: Part) -> Floats:
        r = residuals if len(part.responses) == sample.k else residuals[:, part.responses]
        r = pairs.scale(r, -part.shift)
        absent = np.asarray(np.isnan(r).any(axis=1))
        if sample.weights is not None:
            absent |= ~(sample.weights > 0)
        own = sample.responses(part.responses.tolist())
        if not np.count_nonzero(absent):
            return _diagnostics(part, own, r)
        table, rows = np.full((4, *r.shape), np.nan), np.flatnonzero(~absent)
        table[:, rows] = _diagnostics(part, own[rows], r[rows])
        return table

    leverage, standardized, studentized, distance = fit._collect(diagnose)
    return Influence(leverage, standardized, studentized, distance, fit._response_axis, index)


@np.errstate(divide="ignore", invalid="ignore")
def _diagnostics(part: Part, sample: Sample, r: Floats) -> Floats:
    """The four measures for rows that are all present, and whose scaled residuals are r."""
    if sample.weights is not None:
        r = r * np.sqrt(sample.weights, dtype=np.float64)[:, None]
    _require_same_rss(part, r)
    leverage, room = _leverages(part, sample)
    table = np.empty((4, *r.shape))
    table[0], (standardized, studentized, distance) = leverage, table[1:]
    deleted = r / np.sqrt(room)
    deleted[:, part.rss <= 0] = np.nan
    np.divide(deleted, np.sqrt(part.variance), out=standardized)
    np.multiply(np.square(standardized), leverage / (room * part.rank), out=distance)

    # Where one row holds nearly all of rss the subtraction cancels, so that row is left out in
    # earnest. At most about as many rows as parameters can be like that.
    remaining = part.rss - np.square(deleted)
    if part.df_resid <= 1:
        remaining[:] = np.nan
    for i in set((remaining < limits.FLOAT_ROOM * part.rss).nonzero()[0].tolist()):
        remaining[i] = _rss_without(part, sample, i)
    remaining /= part.df_resid - 1
    np.divide(deleted, np.sqrt(remaining, out=remaining), out=studentized)
    return table


def _require_same_rss(part: Part, r: Floats) -> None:
    rounding = limits.RESPONSE_ROUNDING**2 * (part.rotated[..., 0] ** 2).sum(axis=0)
    is_same = abs(np.square(r).sum(axis=0) - part.rss) <= limits.SAME_SQUARES * part.rss + rounding
    if len(r) != part.size.n or not is_same.all():
        _refuse_rows(part, f"these {len(r)} do not give its rss")


def _refuse_rows(part: Part, reason: str) -> NoReturn:
    raise ValueError(
        f"influence needs the {part.size.n} rows of the fit with their weights, but {reason}; "
        "a weight_matrix is not supported"
    )


def _leverages(part: Part, sample: Sample) -> tuple[Floats, Floats]:
    """The columns h and 1 − h, each without cancellation. The second is NaN where it is zero."""
    leverage, room = np.empty((2, sample.m))

    def task(rows: slice) -> None:
        w = None if sample.weights is None else pairs.of(sample.weights[rows])
        h = leverages(part.multiply_precisely(sample.X[rows], part.geometry.root), w)
        leverage[rows], room[rows] = h[:, 0], one_less(h)

    height = limits.BUILT_CHUNK_BYTES // (16 + 16 * part.design.n)
    run(task, slices(sample.m, max(height, limits.BLOCK_ROWS)))
    if abs(leverage.sum() - part.rank) > (limits.SAME_SQUARES + part.geometry.noise) * part.rank:
        _refuse_rows(part, "their leverages do not sum to its rank")
    if part.geometry.noise > limits.U and (room < limits.FLOAT_ROOM).any():
        # A float64 factor cannot tell how near to 1 a leverage is, so a precise one is made.
        precise = _refit(part, sample)
        if precise.rank == part.rank and precise.geometry.noise < part.geometry.noise:
            return _leverages(precise, sample)
    is_one = room <= max(limits.LEAST_VARIANCE_SHARE, part.geometry.noise)
    leverage[is_one], room[is_one] = 1, np.nan
    return leverage[:, None], room[:, None]


def _refit(part: Part, sample: Sample) -> Part:
    settings = Settings.of(part.design, sample.X.precision()).bare().precise()
    return estimate(part.design, sample.rows(part.design), sample.size(), settings)[0]


def _rss_without(part: Part, sample: Sample, row: int) -> Floats:
    other = _refit(part, sample.without(np.arange(sample.m) == row))
    if other.rank != part.rank:  # As under a coarse `rank_tol`, that is another model.
        return np.full_like(part.rss, np.nan)
    return pairs.scale(other.rss, 2 * (other.shift - part.shift))
