"""Fitting every window or group from its summary, and from its rows where that falls short.

A summary gives rss only to about 1e-29·‖y‖². Where the noise is smaller than that allows, as in
timestamps with a little jitter, a second pass fits what a nearby fit leaves of y. That changes no
residual, but removes what dwarfed them. Where the columns are too close for the coefficients to
keep their digits, the same pass whitens them by the factor of nearby rows. What is still in doubt
after that is left to the general solver.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.capacity import require_output
from ..._core.threads import run
from ..._core.types import Array, Floats, Indices, Pairs
from ..._data.arrays import pick
from ..._rows.rows import Chunk, Rows, cut
from ..regression.estimation import Settings
from ..regression.regress import fit_sample
from ..regression.sample import Sample

# The rank of a fit that the kernel leaves to the general solver.
UNSOLVED = -1
# The bits by which it says that a fit's rss, or its coefficients, may lack digits.
DOUBTFUL: int = native.kernels.LIMITS["DOUBTFUL"]
INEXACT: int = native.kernels.LIMITS["INEXACT"]
STATISTICS: int = native.kernels.LIMITS["STATISTICS"]


class Subsets(Protocol):
    """Sets of rows, each of which gets a fit: windows or groups."""

    @property
    def size(self) -> int: ...

    def members(self, sample: Sample, i: int, /) -> Sample: ...

    def counts(self, present: Array | None) -> Indices: ...

    def covers_rows(self, least: int) -> bool:
        """Whether each row is sure to be in some set of at least so many."""

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        """Give batches the summary of each set. `read` takes some rows, or None for all."""

    def revisit(self, chosen: Indices) -> Revisit:
        """The rows for a second pass over some of the sets."""


class Revisit(NamedTuple):
    """Runs of rows, one after another. The sets within a run have nearly the same fit."""

    rows: Indices
    starts: Indices  # of each run in `rows`, and then their end
    references: Indices  # for each run, one of its sets
    runs: Indices  # for each chosen set, its run
    subsets: Subsets  # the chosen ones, of `rows`


def join_ranges(begins: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """The integers of some ranges one after another, and where each range starts among them."""
    starts = np.append(0, np.cumsum(ends - begins))
    return np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins), starts


def take_chunk(chunk: Chunk, rows: slice | Indices) -> Chunk:
    """Some rows of a dense chunk."""

    def take(array: Array) -> Array:
        if isinstance(rows, slice):
            return array[rows]
        return pick(array, rows) if array.strides[0] else array[: len(rows)]

    panels = list(map(take, chunk.panels))
    weights = None if chunk.weights is None else take(chunk.weights)
    return Chunk(len(panels[0]), panels, None, weights, chunk.place)


class Estimates:
    """The fits of all the sets. All but `counts`, `rank` and `doubts` have an axis of responses.

    Attributes
    ----------
    stderr : the kernel's are for σ or for its rounding, whichever is greater
    statistics : σ, R², and then those that the kernels keep for a second pass
    corrections : to `params`, where their rounding would show in the residuals
    """

    corrections: Floats | None = None

    def __init__(self, counts: Indices, n: int, k: int) -> None:
        size = len(counts)
        require_output(2, size, n, k)
        both = np.empty((2, size, n, k))
        self.params, self.stderr = both[0], both[1]
        self.statistics = np.empty((STATISTICS, size, k))
        self.sigma, self.r2 = self.statistics[0], self.statistics[1]
        self.counts = counts
        self.rank, self.doubts = np.zeros(size, np.intp), np.zeros(size, np.uint8)

    def keep_corrections(self) -> Floats:
        if self.corrections is None:
            self.corrections = np.zeros(self.params.shape)
        return self.corrections


def require_finite(sample: Sample, design: Design) -> None:
    """Read the rows, and name the first entry that cannot be fitted."""
    with sample.explaining(design):
        sample.rows(design).measure()


def fit_subsets(
    sample: Sample,
    design: Design,
    settings: Settings,
    subsets: Subsets,
    least: int,
    centred: bool,
    are_checked: bool = True,
) -> Estimates:
    """Fit each set that has at least `least` rows. R² is about the mean if it is `centred`.

    Unless the rows `are_checked`, each must be in some set.
    """

    def read(rows: Any) -> Rows:
        return (sample if rows is None else sample[rows]).rows(design)

    found = Estimates(subsets.counts(sample.present), design.n, sample.k)
    penalty, needs_rows = _penalty_for_kernel(settings, design.n)
    subsets.feed(read, partial(native.kernels.Batch, settings.options, penalty, least, found))
    lowest_rank = np.minimum.reduce(found.rank, initial=1)
    # The kernel solves no set with a bad entry, but it does not judge those that are too small.
    if lowest_rank == 0 and sample.weights is None:
        are_checked = are_checked or subsets.covers_rows(least)
    if lowest_rank <= 0 and not are_checked:
        require_finite(sample, design)
    needs_centring = not design.intercept
    if needs_rows:
        found.rank[found.counts >= least] = lowest_rank = UNSOLVED
    elif np.count_nonzero(found.doubts):
        needs_centring |= bool(np.count_nonzero(found.doubts & DOUBTFUL))
        _settle_doubts(found, subsets, read, settings)
        lowest_rank = found.rank.min()
    if lowest_rank == UNSOLVED:
        # A constant that the columns span only in one set must not change the meaning of R².
        alone = settings._replace(reported=False) if settings.ordinary else settings
        for i in np.flatnonzero(found.rank == UNSOLVED).tolist():
            _fit_alone(found, i, subsets.members(sample, i), design, alone)
    if needs_centring and centred and settings.ordinary:
        _centre_r2(found, sample, subsets, least)
    return found


def _penalty_for_kernel(settings: Settings, n: int) -> tuple[Pairs | None, bool]:
    """The penalty's normal matrix, and whether each set has to be fitted by itself instead.

    That is so under GCV, and for a penalty that needs scaling, which the kernel does not do.
    """
    if settings.gcv or settings.penalty is None:
        return None, settings.gcv
    if np.count_nonzero(settings.penalty.rows().measure().exponents):
        return None, True
    return settings.penalty.normal_matrix(np.zeros(n, np.intc)), False


def _settle_doubts(
    found: Estimates, subsets: Subsets, read: Callable[[Any], Rows], settings: Settings
) -> None:
    """Refine the suspect fits by a second pass, or else mark them as unsolved."""
    (suspects,) = found.doubts.nonzero()
    suspects = suspects[found.rank[suspects] > 0]
    is_inexact = found.doubts[suspects] >= INEXACT
    # Only a unique fit can gain digits, and a shift of y would change what a penalty does.
    is_fit = ~is_inexact | (found.rank[suspects] == found.params.shape[1])
    is_fit &= settings.ordinary
    found.rank[suspects[~is_fit]] = UNSOLVED
    if not len(chosen := suspects[is_fit]):
        return
    revisit = subsets.revisit(chosen)
    fits, whitens = found.params[revisit.references], np.zeros(len(revisit.references), np.uint8)
    whitens[revisit.runs[is_inexact[is_fit]]] = True
    reduced, factors = _reduce_runs(read(revisit.rows), revisit.starts, fits, whitens)
    again = Estimates(found.counts[chosen], reduced.n, reduced.k)
    again.keep_corrections()

    def read_reduced(rows: Any) -> Rows:
        if rows is None:
            return reduced
        weights = None if reduced.weights is None else reduced.weights[rows]
        return Rows([reduced.panels[0][rows]], reduced.n, weights)

    batch = partial(native.kernels.Batch, settings.options, None, 1, again)
    revisit.subsets.feed(read_reduced, batch)
    found.keep_corrections()
    run(
        lambda part: native.kernels.adopt_second_fits(
            found, again, chosen, revisit.runs, fits, factors, part.start, part.stop
        ),
        cut(len(chosen), limits.MEMBER_COST * reduced.k),
    )


def _reduce_runs(source: Rows, starts: Indices, fits: Floats, whitens: Array) -> tuple[Rows, Pairs]:
    """The rows less the fits of their runs, and divided by factors, which are returned too."""
    n, k = source.n, source.k
    chunk, columns = source.chunk(slice(0, source.m)), np.empty((n + k, source.m, 2))
    factors = np.empty((len(fits), n + 1, n + k, 2))
    run(
        lambda part: native.kernels.reduce_runs(
            chunk, starts[part.start :], fits[part], whitens[part], columns, factors[part]
        ),
        cut(len(fits), limits.MEMBER_COST + 8 * n * (n + k) * source.m / len(fits), unit=1),
    )
    return Rows([columns.swapaxes(0, 1)], n, source.weights), factors


def subtract_fitted(
    data: Pairs, params: Floats, which: Indices, corrections: Floats | None = None
) -> Pairs:
    """y − Ax for rows [A y] in pairs, where row i has the coefficients params[which[i]]."""
    n = params.shape[1]
    residuals = data[:, n:]
    for j in range(n):
        x = pairs.of(-params[which, j])
        if corrections is not None:
            x = pairs.add(x, pairs.of(-corrections[which, j]))
        residuals = pairs.multiply_add(data[:, j, None], x, residuals)
    return residuals


def _fit_alone(
    found: Estimates, i: int, sample: Sample, design: Design, settings: Settings
) -> None:
    parts = fit_sample(design, sample, settings, wide=True)
    found.rank[i] = min(part.rank for part in parts)
    for part in parts:
        own = slice(None) if len(parts) == 1 else part.responses
        shifts = part.shift - part.exponents[: design.n, None]
        found.params[i][:, own] = part.params
        found.keep_corrections()[i][:, own] = pairs.scale(part.X[..., 1], shifts)
        with np.errstate(divide="ignore", invalid="ignore"):
            found.stderr[i][:, own] = part.stderr()
            found.sigma[i, own], found.r2[i, own] = part.sigma(), part.r2()


def _centre_r2(found: Estimates, sample: Sample, subsets: Subsets, least: int) -> None:
    """Set R² from σ and from that of the mean alone."""
    alone = sample.replace(X=sample.X.select([]))
    mean = alone.design(None, True)
    spread = fit_subsets(alone, mean, Settings.of(mean, np.zeros(0)), subsets, least, False).sigma
    counts, left = found.counts[:, None], (found.counts - found.rank)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (np.where(left > 0, found.sigma, 0) / spread) ** 2 * left / (counts - 1)
    found.r2[:] = np.where(spread > 0, 1 - share, np.nan)
