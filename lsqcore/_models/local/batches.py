"""Fitting every window or group from its summary, and from its rows where that falls short.

A summary gives rss only to about 1e-29·‖y‖². Where the noise is smaller than that allows, as in
timestamps with a little jitter, a second pass fits what a nearby fit leaves of y, to inputs that
are shifted towards zero. That changes no residual, but removes what dwarfed them.
The same pass restores the digits of coefficients whose columns are far from zero. What is still
ill-conditioned after the shift is left to the general solver.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.capacity import require_output
from ..._core.types import Array, Floats, Indices, Pairs
from ..._rows.rows import Rows
from ..._solve.options import Options
from ..regression.estimation import Settings
from ..regression.regress import fit_sample
from ..regression.sample import Sample

# The rank of a fit that the kernel leaves to the general solver.
UNSOLVED = -1


class Subsets(Protocol):
    """Sets of rows, each of which gets a fit: windows or groups."""

    @property
    def size(self) -> int: ...

    def members(self, sample: Sample, i: int, /) -> Sample: ...

    def counts(self, present: Array | None) -> Indices: ...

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
    subsets: Subsets  # of `rows`
    positions: Indices  # of the chosen sets among those


def join_ranges(begins: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """The integers of some ranges one after another, and where each range starts among them."""
    starts = np.append(0, np.cumsum(ends - begins))
    return np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins), starts


class Estimates(NamedTuple):
    """The fits of all the sets, with a last axis of responses but for `counts` and `rank`."""

    params: Floats
    stderr: Floats  # The kernel's are for σ or for `noise`, whichever is greater.
    sigma: Floats
    r2: Floats
    noise: Floats  # the σ that the rounding of a summary could mimic
    error: Floats  # an estimate of the relative error of the kernel's `params`
    counts: Indices
    rank: Indices
    corrections: Floats | None = None  # to `params`, where their rounding would show in residuals

    def is_doubtful(self) -> Array:
        return self.noise > limits.LOCAL_RSS_ERROR**0.5 * self.sigma

    def is_inexact(self) -> Array:
        return np.asarray((self.error > limits.LOCAL_PARAMS_ERROR).any(axis=1))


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

    Unless the rows `are_checked`, the sets must hold them all and be summarized each by itself.
    """

    def read(rows: Any) -> Rows:
        return (sample if rows is None else sample[rows]).rows(design)

    counts, shape = subsets.counts(sample.present), (design.n, sample.k)
    penalty, needs_rows = _penalty_for_kernel(settings, design.n)
    found = _from_summaries(subsets, read, settings.options, shape, counts, least, penalty)
    # The kernel solves no set with a bad entry, but it does not judge those that are too small.
    if not are_checked and np.count_nonzero(found.rank <= 0):
        require_finite(sample, design)
    suspect = found.is_doubtful().any(axis=1)
    if np.count_nonzero(inexact := found.is_inexact()):
        # A second pass refines only a fit that is unique and has residuals.
        found.rank[inexact & ((found.rank < design.n) | (counts <= design.n))] = UNSOLVED
        suspect |= inexact
    (doubtful,) = (suspect & (found.rank > 0)).nonzero()
    if needs_rows:
        found.rank[counts >= least] = UNSOLVED
    elif not settings.ordinary:  # A shift of y would change what the penalty does.
        found.rank[doubtful] = UNSOLVED
    elif len(doubtful):
        found = _measure_again(found, doubtful, subsets.revisit(doubtful), read, settings.options)
    unsolved = (found.rank == UNSOLVED).nonzero()[0].tolist()
    if unsolved and found.corrections is None:
        found = found._replace(corrections=np.zeros(found.params.shape))
    # A constant that the columns span only in one set must not change the meaning of R².
    alone = settings._replace(reported=False) if unsolved and settings.ordinary else settings
    for i in unsolved:
        _fit_alone(found, i, subsets.members(sample, i), design, alone)
    if centred and settings.ordinary and (len(doubtful) or not design.intercept):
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


def _from_summaries(
    subsets: Subsets,
    read: Callable[[Any], Rows],
    options: Options,
    shape: tuple[int, int],
    counts: Indices,
    least: int,
    penalty: Pairs | None = None,
) -> Estimates:
    require_output(2, subsets.size, *shape)
    params, stderr = np.empty((2, subsets.size, *shape))
    statistics, rank = np.empty((4, subsets.size, shape[1])), np.zeros(subsets.size, np.intp)
    outputs = least, counts, params, stderr, statistics, rank
    subsets.feed(read, partial(native.kernels.Batch, options, penalty, *outputs))
    sigma, r2, noise, error = statistics
    return Estimates(params, stderr, sigma, r2, noise, error, counts, rank)


def _measure_again(
    found: Estimates, chosen: Indices, revisit: Revisit, read: Any, options: Options
) -> Estimates:
    """Refine the chosen fits by a second pass, or else mark them as unsolved."""
    source, lengths = read(revisit.rows), np.diff(revisit.starts)
    n, k, free = source.n, source.k, options.free
    data, weights = source.as_pairs(slice(0, source.m)), source.weights
    references = found.params[revisit.references]
    data[:, n:] = subtract_fitted(data, references, np.repeat(np.arange(len(lengths)), lengths))
    origins = np.zeros((len(lengths), n))
    if free:  # Any row of the run that is present will do as its origin.
        inputs = data[:, 1:n, 0]
        inputs = inputs if weights is None else np.where(weights[:, None], inputs, np.nan)
        origins[:, 1:] = np.fmin.reduceat(inputs, revisit.starts[:-1])
        data[:, :n] = pairs.add(data[:, :n], pairs.of(-np.repeat(origins, lengths, axis=0)))

    def read_shifted(rows: Any) -> Rows:
        rows = slice(None) if rows is None else rows
        return Rows([data[rows]], n, None if weights is None else weights[rows])

    counts = np.zeros(revisit.subsets.size, np.intp)
    counts[revisit.positions] = found.counts[chosen]
    again = _from_summaries(revisit.subsets, read_shifted, options, (n, k), counts, 1)
    at = revisit.positions
    noise, before = again.noise[at], found.noise[chosen]
    # If the noise has fallen this far and still hides σ, the fit is exact.
    exact = noise <= limits.EXACT_FIT_NOISE * before
    settled = (exact | ~again.is_doubtful()[at]).all(axis=1) & (
        again.rank[at] == found.rank[chosen]
    )
    settled &= ~(found.is_inexact()[chosen] & again.is_inexact()[at])
    sigma = np.where(again.sigma[at] > np.maximum(noise, limits.U * before), again.sigma[at], 0)
    used = np.maximum(found.sigma[chosen], before)
    found.stderr[chosen] *= (sigma / np.where(used, used, 1))[:, None]
    found.sigma[chosen] = sigma
    found.rank[chosen[~settled]] = UNSOLVED

    steps = pairs.of(again.params[at])
    for j in range(1, n if free else 0):
        origin = pairs.of(-origins[revisit.runs, j, None])
        steps[:, 0] = pairs.multiply_add(origin, steps[:, j], steps[:, 0])
    precise = pairs.add(steps, pairs.of(references[revisit.runs]))
    unique = settled & (found.rank[chosen] == n)
    found.params[chosen[unique]] = precise[unique, ..., 0]
    corrections = np.zeros(found.params.shape)
    low = pairs.add(precise, pairs.of(-found.params[chosen]))[..., 0]
    corrections[chosen[settled]] = low[settled]
    return found._replace(corrections=corrections)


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
    assert found.corrections is not None
    parts = fit_sample(design, sample, settings, wide=True)
    found.rank[i] = min(part.rank for part in parts)
    for part in parts:
        own = slice(None) if len(parts) == 1 else part.responses
        shifts = part.shift - part.exponents[: design.n, None]
        found.params[i][:, own] = part.params
        found.corrections[i][:, own] = pairs.scale(part.X[..., 1], shifts)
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
