"""Bases with dense columns, other than polynomials."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.threads import run, slices
from .._core.types import Array, Data, Floats, Pairs
from .._data.arrays import as_real
from .._data.table import Table
from .._rows.panels import Panel
from .._rows.rows import cut
from .basis import (
    Basis,
    Built,
    Context,
    Term,
    as_float_matrix,
    as_positions,
    as_width,
    clocks_of,
    words,
)


class Linear(Basis):
    """The input columns themselves. This is the default basis."""

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        return [Columns(context.table, inputs)]


class Columns(Term):
    def __init__(self, table: Table, inputs: list[int]) -> None:
        self.inputs, self.keys = inputs, inputs
        self.names = [table.names[j] for j in inputs]

    def panels(self, table: Table) -> list[Panel]:
        return table.panels(self.inputs)


class Derived(Term):
    """Columns that a function builds from the input columns, with `words` words an entry."""

    def __init__(
        self,
        inputs: list[int],
        names: list[str],
        key: Any,
        function: Callable[..., Array],
        words: int = 1,
    ) -> None:
        self.inputs, self.names, self.function, self.words = inputs, names, function, words
        self.keys = [(key, tuple(inputs), i) for i in range(len(names))]

    def panels(self, table: Table) -> list[Panel]:
        shape = (table.m, len(self.names), 2)[: 1 + self.words]
        return [Built(shape, self.function, table.panels(self.inputs))] if self.names else []


class PiecewiseLinear(Basis):
    """A continuous broken line: x, then max(x − a, 0) for each knot a.

    Parameters
    ----------
    knots : float or array_like
        Dates, if the input holds dates.
    """

    parameters = ("knots",)

    def __init__(self, knots: Data) -> None:
        self.knots, self.clocks = as_positions("knots", knots), clocks_of(knots)

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        terms: list[Term] = []
        for hinges in super().terms(context, inputs):
            terms += [Columns(context.table, hinges.inputs), hinges]
        return terms

    def term(self, context: Context, j: int) -> Term:
        name = context.table.names[j]
        names = [f"({name} {'+' if a < 0 else '-'} {abs(a):.15g})+" for a in self.knots]
        return Hinges(j, names, self.knots)


class Hinges(Derived):
    def __init__(self, j: int, names: list[str], knots: Floats) -> None:
        super().__init__([j], names, knots.tobytes(), partial(_hinges, knots), 2)
        self.knots = knots


def _hinges(knots: Floats, x: Any) -> Pairs:
    return native.kernels.hinges(words(_dense(x)), knots)


def _dense(x: Any) -> Array:
    return x if isinstance(x, np.ndarray) else x.toarray()


class Fourier(Basis):
    """A periodic function: cos(2πkx/period), then sin(2πkx/period), for k = 1 to `harmonics`.

    The phase is reduced exactly, so large x loses nothing and sin(πk) is zero.

    Parameters
    ----------
    period : float or duration
        For an input of dates, a number counts days.
    harmonics : int
    """

    parameters = ("period", "harmonics")

    def __init__(self, period: Data, harmonics: int) -> None:
        given = as_positions("period", period)
        if len(given) != 1 or given[0] <= 0:
            raise ValueError(f"period must be positive and finite, not {period}")
        self.period, self.harmonics = float(given[0]), as_width("harmonics", harmonics)
        self.needs_times = bool(clocks_of(period))

    def term(self, context: Context, j: int) -> Term:
        table = context.table
        if self.needs_times and table.m and not table.clocks([j]):
            raise TypeError(f"the period is a duration, but {table.label(j)} holds numbers")
        name, orders = context.table.names[j], range(1, self.harmonics + 1)
        names = [f"{wave}{k}({name})" for k in orders for wave in ("cos", "sin")]
        return Derived([j], names, self.period, partial(_waves, self.period, self.harmonics))


def _waves(period: float, harmonics: int, column: Any) -> Floats:
    x = words(_dense(column))
    k = np.arange(1, harmonics + 1)[:, None]
    phase = k * np.fmod(x, period).sum(axis=1)
    quarters = np.rint(phase * (4 / period))
    rest = phase - quarters * (period / 4)
    # A rest below the rounding of x and the period is noise, which would pass for a column.
    whole = (x[:, 0] == np.rint(x[:, 0])) & (period == round(period))
    rest[abs(rest) <= k * (4 * limits.U * np.minimum(abs(x[:, 0]), 2.0**20 * period) * ~whole)] = 0
    rest *= 2 * np.pi / period
    cos, sin, turn = np.cos(rest), np.sin(rest), quarters.astype(np.int64) & 3
    a, b = np.take([1.0, 0, -1, 0], turn), np.take([0.0, 1, 0, -1], turn)
    return np.stack([a * cos - b * sin, b * cos + a * sin], axis=1).reshape(2 * harmonics, -1).T


class Functions(Basis):
    """Your own functions of the input.

    Each is called on some rows at a time, perhaps from several threads, so a row's value may depend
    on that row alone. It gets float64 values, of shape (rows,) for one input column and
    (rows, inputs) for several, and returns shape (rows,) or (rows, columns).

    Examples
    --------
    >>> lsq.regress([1, 4, 9], [3, 5, 7], basis=lsq.Functions(np.sqrt)).params
    array([1., 2.])
    """

    def __init__(self, *functions: Callable[[Floats], Data]) -> None:
        if not functions or not all(map(callable, functions)):
            raise TypeError("Functions takes one or more functions")
        self.functions = functions
        names = [getattr(f, "__name__", "<").strip("_") for f in functions]
        self.names = [
            f"f{i}" if "<" in name else f"{name}{i}" if names.count(name) > 1 else name
            for i, name in enumerate(names)
        ]
        self.token = os.urandom(16)  # by which copies in other processes are known

    def __repr__(self) -> str:
        return super().__repr__().replace("()", f"({', '.join(self.names)})", 1)

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        table, present = context.table, context.present
        rows = np.arange(min(table.m, 8)) if present is None else np.flatnonzero(present)[:8]
        sample = table[rows].panels(inputs) if len(rows) else [np.ones((1, len(inputs)))]
        argument = ", ".join(table.names[j] for j in inputs) if len(inputs) < 4 else table.name
        terms: list[Term] = []
        for place, (function, name) in enumerate(zip(self.functions, self.names, strict=True)):
            call = partial(_call, function, name)
            with np.errstate(all="ignore"):
                values = call(*(panel[:] for panel in sample))
                ends = slice(0, 1), slice(len(values) - 1, None)
                alone = [call(*(panel[end] for panel in sample)) for end in ends]
            if not np.allclose(values[[0, -1]], np.vstack(alone), 1e-9, 0, equal_nan=True):
                raise ValueError(
                    f"the function {name} must give each row's value from that row alone"
                )
            suffixes = [f"[{i}]" for i in range(values.shape[1])] if values.shape[1] != 1 else [""]
            names = [f"{name}({argument}){suffix}" for suffix in suffixes]
            terms.append(Derived(inputs, names, (self.token, place), call))
        return terms


def _call(function: Callable[[Floats], Data], name: str, *panels: Any) -> Array:
    x = as_float_matrix(*panels)
    values = as_real(f"the result of {name}", function(x[:, 0] if x.shape[1] == 1 else x))
    if values.ndim not in (1, 2) or len(values) != len(x):
        raise ValueError(f"the function {name} returned shape {values.shape} for {len(x)} rows")
    return values if values.ndim == 2 else values[:, None]


class RandomReLU(Basis):
    """Random features max(0, wᵀz + offset).

    z is the input, centred and divided by its range. The directions w are Gaussian, scaled so that
    wᵀz has variance near 1, and the offsets are uniform on (−1, 1): the kinks fall inside the data.

    Parameters
    ----------
    count : int
    rng : int or numpy.random.Generator, optional
        A seed is drawn from it once, so every fit with this basis uses the same directions.
    """

    parameters = ("count", "rng")

    def __init__(self, count: int, rng: Any = None) -> None:
        self.count = as_width("count", count)
        self.rng = rng if isinstance(rng, int) else int(np.random.default_rng(rng).integers(2**63))

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        context.require_data(self, "build the features yourself, or use Functions")
        table, present = context.table, context.present
        panels = table.panels(inputs)

        def blocks() -> Any:
            for part in slices(table.m, 1 + limits.BUILT_CHUNK_BYTES // (8 * len(inputs))):
                block = as_float_matrix(*(panel[part] for panel in panels))
                yield block if present is None else block[present[part]]

        count, total, low, high = 0, 0, np.inf, -np.inf
        for x in filter(len, blocks()):
            count, total = count + len(x), total + x.sum(axis=0)
            low, high = np.minimum(low, x.min(axis=0)), np.maximum(high, x.max(axis=0))
        if not np.isfinite(total).all():
            table.require_finite(inputs, present)
        mean, span = (
            total / np.full(len(inputs), max(count, 1)),
            np.where(high > low, high - low, 1),
        )
        variance = sum((((x - mean) / span) ** 2).sum() for x in blocks()) / max(count, 1)
        rng = np.random.default_rng(self.rng)
        W = rng.standard_normal((self.count, len(inputs))) / (span * np.sqrt(variance or 1))
        W = np.column_stack([W, rng.uniform(-1, 1, self.count)])
        names = [f"relu{i}" for i in range(self.count)]
        return [Derived(inputs, names, (self.rng, self.count), partial(_features, mean, W))]


def _features(mean: Floats, W: Floats, *panels: Any) -> Floats:
    x = as_float_matrix(*panels, np.ones((panels[0].shape[0], 1)))
    x[:, :-1] -= mean
    x[np.isinf(x)] = np.nan  # max(0, −inf) would hide it.
    out = np.empty((len(x), len(W)), order="F")
    run(
        lambda part: native.kernels.project(x, W[part], out[:, part], 0),
        cut(len(W), x.size / 2, unit=8),
    )
    return out
