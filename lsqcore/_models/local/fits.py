"""Many small regressions at once: what `rolling` and `grouped` share."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from ..._basis.design import Design
from ..._core import limits
from ..._core.record import Record
from ..._core.threads import slices
from ..._core.types import Array, Data, Floats, Indices
from ..._data.distributed import in_memory
from ..._data.output import Backend
from ..._data.table import Table
from ..._rows.panels import ones
from ..._solve.solved import solve_scaled
from ..regression.constant import constant_of, may_span_constant
from ..regression.estimation import Settings
from ..regression.fit import RankWarning
from ..regression.regress import warn
from ..regression.sample import Sample
from .batches import Subsets, fit_subsets, require_finite, subtract_fitted
from .frames import RowLabels, frame_of_fits
from .keys import Keys, split_keys

ESTIMATES = ("params", "stderr", "sigma", "r2")


class Fits(Record):
    """A regression for each row of the result. Several responses add a last axis.

    Attributes
    ----------
    names : tuple of str
    params, stderr : (fits, parameters) ndarray
        Below full rank the parameters have least norm, and those that cannot be estimated have a
        standard error of NaN.
    sigma, r2 : (fits,) ndarray
        `sigma` is NaN when no degrees of freedom are left, and `r2` when y is constant.
    n, rank : (fits,) ndarray of int
        A fit with too few rows is all NaN, with rank 0.
    """

    names: tuple[str, ...]
    params: Floats
    stderr: Floats
    sigma: Floats
    r2: Floats
    n: Indices
    rank: Indices
    _design: Design
    _responses: list[str]
    _lenient: bool  # whether missing values give missing residuals
    _corrections: Floats | None  # to `params`, where their rounding would show in the residuals

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        """The same as the constructor, in a third of its time."""
        fits = object.__new__(cls)
        fits.__setstate__(fields)
        return fits

    def _residuals(self, X: Data, y: Data, rows: Indices) -> Floats:
        """The residuals of observations that belong to the given rows of the result, or to −1."""
        sample = Sample(self._design.read(X), Table("y", y).matched(self._responses))
        if sample.m != len(rows):
            raise ValueError(f"y must have {len(rows)} rows, not {sample.m}")
        params = self.params if self.params.ndim == 3 else self.params[..., None]
        source, result = sample.rows(self._design), np.empty((sample.m, sample.k))
        if not self._lenient:
            with sample.explaining(self._design):
                source.measure()
        for part in slices(sample.m, 1 + limits.BUILT_CHUNK_BYTES // (16 * (source.n + source.k))):
            data = source.as_pairs(part)
            result[part] = subtract_fitted(data, params, rows[part], self._corrections)[..., 0]
        result[rows < 0] = np.nan
        return result if self.params.ndim == 3 else result[:, 0]

    def _frame(self, labels: dict[str, Any], backend: Backend, index: Any = None) -> Any:
        given = {name: getattr(self, name, None) for name in (*ESTIMATES, "n", "rank")}
        fields = {name: values for name, values in given.items() if values is not None}
        return frame_of_fits(fields, self.names, self._responses, labels, index, backend)


class RollingFit(Fits):
    """The result of `rolling`: a `Fits` with a row for the window that ends at each observation.

    With a half-life there is no `stderr` and no `sigma`.
    """

    _labels: RowLabels

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return each observation's residual under the window that ends there."""
        X, y = in_memory(X=X, y=y)
        return self._residuals(X, y, np.arange(len(self.params)))

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a frame with a row for each observation, labelled as that was.

        The labels are the groups, the times and the index of the data. They are the index of a
        pandas frame, and the first columns of any other. Then come the parameters, their errors
        as `<name>_stderr`, `sigma`, `r2`, `n` and `rank`. Several responses get a row each.
        """
        return self._frame(self._labels.columns(), backend, self._labels.index)


class NoNoiseEstimate(ValueError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and tools that inspect a result work."""


class _Withheld:
    """A field that a fit with exponential weights neither keeps nor gives."""

    def __get__(self, fit: object, owner: type | None = None) -> Any:
        if fit is None:
            return self
        raise NoNoiseEstimate(
            "a fit with a halflife has no stderr or sigma: its weights forget old rows, "
            "and do not measure noise"
        )

    def __set__(self, fit: object, value: object) -> None:
        pass


class DecayedFit(RollingFit):
    """A `RollingFit` with exponential weights."""

    stderr = sigma = _Withheld()
    _shown = ("names", "params", "r2", "n", "rank")


class GroupedFit(Fits):
    """The result of `grouped`: a `Fits` with a row for each of the labels in `groups`.

    They are sorted, or if they are ordered categories, in their own order. With several keys each
    label is a tuple, and the first key varies slowest.
    """

    groups: Array
    _keys: Keys

    def residuals(self, X: Data, y: Data, groups: Data) -> Floats:
        """Return each observation's residual under the fit of its group."""
        X, y, groups = in_memory(X=X, y=y, groups=groups)
        X, keys = split_keys("groups", groups, X)
        return self._residuals(X, y, self._keys.find(keys, self._lenient))

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a frame like that of `RollingFit.to_frame`, labelled by the keys of the groups."""
        return self._frame(self._keys.columns(np.arange(len(self.groups))), backend)


def fit_all(
    whole: Sample,
    design: Design,
    ridge: Data,
    penalty: Data,
    missing: str,
    subsets: Subsets,
    least: int,
    decays: bool = False,
) -> dict[str, Any]:
    """The fields of `Fits`, for the sets that have at least `least` rows.

    Their summaries show any bad entry, which spares a pass over the rows.
    """
    if not design.n:
        raise ValueError("there is nothing to fit: X has no columns, and there is no intercept")
    settings = Settings.of(design, whole.X.precision(), ridge, penalty=penalty)
    if decays:  # Rows that have faded below the rank tolerance are meant to be forgotten.
        settings = settings._replace(options=settings.options._replace(trusts_weights=True))
    columns, pieces, checks_first = [], [], not design.intercept
    for own, sample in whole.complete(None, missing)[1]:
        if checks_first:
            require_finite(sample, design)
        centred = bool(design.intercept) or _spans_constant(design, sample, settings)
        columns.append(own)
        pieces.append(fit_subsets(sample, design, settings, subsets, least, centred, checks_first))

    estimated = ("params", "r2") if decays else ESTIMATES
    fields: dict[str, Any] = {
        "names": tuple(design.names),
        "_design": design,
        "_responses": whole.y.names,
        "_lenient": missing == "drop",
    }
    if whole.y.vector:
        (only,) = pieces
        fields |= {name: getattr(only, name)[..., 0] for name in estimated}
        return fields | {"n": only.counts, "rank": only.rank, "_corrections": only.corrections}

    def join(arrays: list[Array]) -> Array:
        if len(arrays) == 1:
            return arrays[0]
        return np.concatenate(arrays, -1)[..., np.argsort(np.concatenate(columns))]

    fields |= {name: join([getattr(p, name) for p in pieces]) for name in estimated}
    fields["n"] = join([np.broadcast_to(p.counts[:, None], p.sigma.shape) for p in pieces])
    fields["rank"] = join([np.broadcast_to(p.rank[:, None], p.sigma.shape) for p in pieces])
    is_corrected = any(p.corrections is not None for p in pieces)
    fields["_corrections"] = join([p.keep_corrections() for p in pieces]) if is_corrected else None
    return fields


def _spans_constant(design: Design, sample: Sample, settings: Settings) -> bool:
    """Whether the columns fit a constant on all the rows, and so in every window or group."""
    if not (settings.seeks_constant(design) and may_span_constant(design, sample)):
        return False
    rows = design.rows(sample.X, [ones(sample.m)], sample.weights)
    return constant_of(solve_scaled(rows, settings.options), settings.options.tolerance) is not None


def warn_of_rank(fits: Fits, least: int, what: str, labels: Array | None) -> None:
    short = fits.rank < len(fits.names)
    if not np.count_nonzero(short):
        return
    short &= fits.n >= least
    if np.count_nonzero(short):
        found = np.flatnonzero(short.reshape(len(short), -1).any(axis=1))
        first = (found[:5] if labels is None else labels[found[:5]]).tolist()
        more = f" and {len(found) - 5} more" if len(found) > 5 else ""
        warn(
            f"some coefficients cannot be estimated in {what} {first}{more}; see .rank",
            RankWarning,
        )
