"""What all bases share."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.threads import gather, slices
from .._core.types import Array, Data, Floats
from .._data.arrays import as_real
from .._data.checks import as_count, require_finite
from .._data.dates import Clock, are_compatible
from .._data.table import Table, is_plain
from .._rows.panels import Panel


class Context(NamedTuple):
    """What a basis may look at when it is bound."""

    table: Table
    intercept: bool
    drop_first: bool  # whether columns that sum to one lose their first
    present: Array | None = None  # the rows that count, if not all do
    streaming: bool = False  # If so, the values in the table may not be used.

    def require_data(self, basis: Basis, remedy: str) -> None:
        if self.streaming:
            raise ValueError(
                f"{basis!r} depends on the data, which a stream shows only in parts; {remedy}"
            )

    def span(self, basis: Basis, j: int) -> tuple[float, float]:
        """The least and the greatest value in column j."""
        self.require_data(basis, "give domain=(low, high)")
        x, present = self.table.numbers(j), self.present

        if len(x) <= (size := 4 * limits.MOST_CHUNK_ROWS):
            low, high = _extremes(x, present)
        else:

            def task(part: slice) -> tuple[float, float]:
                return _extremes(x[part], None if present is None else present[part])

            ends = np.array(gather(task, slices(len(x), size)))
            low, high = float(ends[:, 0].min()), float(ends[:, 1].max())
        if not (math.isfinite(low) and math.isfinite(high)):
            self.table.require_finite([j], present)
            return 0.0, 0.0
        return low, high


def _extremes(x: Array, present: Array | None) -> tuple[float, float]:
    values = x if present is None else x[present]
    if values.dtype.char == "d" and values.flags.c_contiguous:
        return native.kernels.extremes(values)
    if not len(values):
        return np.inf, -np.inf
    return float(np.minimum.reduce(values)), float(np.maximum.reduce(values))


class Term:
    """Some columns of a design matrix.

    `keys` identify them: two designs whose columns have equal keys can share a summary.
    """

    inputs: list[int]
    names: list[str]
    keys: list[Any]

    @property
    def measured(self) -> list[int]:
        """The inputs that are read as numbers or times, and not as labels."""
        return self.inputs

    def panels(self, table: Table) -> list[Panel]:
        raise TypeError(f"{type(self).__name__} is sparse")

    def explain(self, table: Table, weights: Array | None) -> None:
        """Raise an error that names the cause if the term's values are not finite."""
        table.require_finite(self.inputs, weights)

    def curvature(self) -> list[Floats]:
        """For each direction in which the term is smooth, L with ‖L·coef‖² = ∫g″² on its domain."""
        return []


@dataclass(frozen=True)
class Built:
    """A panel whose rows are a function of the same rows of its inputs."""

    shape: tuple[int, ...]
    function: Callable[..., Array]
    inputs: Sequence[Any]

    def __getitem__(self, rows: slice) -> Array:
        with np.errstate(all="ignore"):  # The kernels report what is not finite.
            return self.function(*(column[rows] for column in self.inputs))


class Basis:
    """Functions of the input columns, whose coefficients a model fits. A basis holds no constant.

    ``a + b`` joins two bases, and ``b.on(columns)`` picks the inputs. A basis that is meant for one
    input is applied to each of its columns separately.

    ``a * b`` has the product of each column of `a` with each of `b`: an interaction, or a tensor
    spline. It leaves out the columns that the intercept and the other terms make redundant, so
    ``a * b`` and ``a + b + a * b`` both have full rank.

    Examples
    --------
    >>> data = {"dose": [1, 2, 3, 1, 2, 3], "drug": list("aaabbb")}
    >>> dose, drug = lsq.Linear().on("dose"), lsq.OneHot().on("drug")
    >>> lsq.regress(data, [1, 2, 3, 3, 6, 9], basis=dose * drug).names
    ('intercept', 'dose:drug[a]', 'dose:drug[b]')
    >>> lsq.regress(data, [1, 2, 3, 3, 6, 9], basis=dose + drug + dose * drug).names
    ('intercept', 'dose', 'drug[b]', 'dose:drug[b]')
    """

    columns: tuple[str | int, ...] | None = None
    clocks: tuple[Clock, ...] = ()  # of its knots and its domain, if they were given as times
    parameters: ClassVar[tuple[str, ...]] = ()

    def on(self, columns: str | int | Sequence[str | int], *more: str | int) -> Self:
        """Return this basis for some input columns only, given by name or by position."""
        chosen = [*([columns] if isinstance(columns, str | numbers.Integral) else columns), *more]  # type: ignore[misc]
        if not chosen or not all(isinstance(c, str | numbers.Integral) for c in chosen):
            raise TypeError(f"on() takes column names or positions, not {columns!r}")
        aimed = copy.copy(self)
        aimed.columns = tuple(str(c) if isinstance(c, str) else int(c) for c in chosen)
        return aimed

    def __add__(self, other: Basis) -> Basis:
        return Sum(self, other) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: Basis) -> Basis:
        if not isinstance(other, Basis):
            return NotImplemented
        products = [Product(left, right) for left in self for right in other]
        return products[0] if len(products) == 1 else Sum(*products)

    def __iter__(self) -> Iterator[Basis]:
        yield self

    @property
    def factors(self) -> list[Basis]:
        return [self]

    def arguments(self) -> dict[str, Any]:
        """What the constructor was given, as plain numbers and lists."""
        values = {name: getattr(self, name) for name in self.parameters}
        return {name: np.asarray(v).tolist() for name, v in values.items() if v is not None}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items())
        aim = "" if self.columns is None else f".on({list(self.columns)})"
        return f"{type(self).__name__}({arguments}){aim}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(tuple(type(part) for part in self))

    def _identity(self) -> list[Any]:
        return [
            [(type(f), f.arguments(), f.columns, getattr(f, "token", None)) for f in part.factors]
            for part in self
        ]

    def bind(self, context: Context) -> list[Term]:
        """The terms of a basis that is neither a sum nor a product."""
        return self.terms(context, self._inputs(context.table))

    def terms(self, context: Context, inputs: list[int]) -> list[Term]:
        terms, count = [], 0
        for j in inputs:
            if self.clocks:
                self._require_clock(context.table, j)
            terms.append(self.term(context, j))
            count += len(terms[-1].names)
            if count > limits.MOST_BUILT_COLUMNS:
                raise ValueError(
                    f"the problem is too large: {type(self).__name__} on {len(inputs)} inputs has "
                    f"more than {limits.MOST_BUILT_COLUMNS} columns"
                )
        return terms

    def _require_clock(self, table: Table, j: int) -> None:
        """Positions that are times must count as the input does. Numbers are taken for days."""
        for clock in self.clocks if table.m else ():
            own = table.clocks([j]).get(j)
            if not are_compatible(own, clock):
                raise TypeError(
                    f"{type(self).__name__} was given {clock}, but {table.label(j)} holds "
                    f"{own or 'numbers'}"
                )

    def term(self, context: Context, j: int) -> Term:
        raise TypeError("Basis is abstract; to add your own functions, use Functions")

    def inputs(self, table: Table) -> list[int]:
        return sorted({j for part in self for f in part.factors for j in f._inputs(table)})

    def _inputs(self, table: Table) -> list[int]:
        count = len(table.names)
        if self.columns is None:
            return list(range(count))
        positions = {name: j for j, name in enumerate(table.names)}
        inputs = []
        for column in self.columns:
            if str(column) in positions:
                inputs.append(positions[str(column)])
            elif isinstance(column, int) and -count <= column < count:
                inputs.append(column % count)
            else:
                raise ValueError(f"{table.name} has no column {column!r}; it has {table.names}")
        return inputs


class Sum(Basis):
    def __init__(self, *bases: Basis) -> None:
        self.parts = [part for basis in bases for part in basis]

    def __iter__(self) -> Iterator[Basis]:
        for part in self.parts:
            yield _aimed(part, self.columns)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self))


class Product(Basis):
    """A product of bases, none of which is a sum."""

    def __init__(self, *bases: Basis) -> None:
        self._factors = [factor for basis in bases for factor in basis.factors]

    @property
    def factors(self) -> list[Basis]:
        return [_aimed(factor, self.columns) for factor in self._factors]

    def __repr__(self) -> str:
        return " * ".join(map(repr, self.factors))


def _aimed(basis: Basis, columns: tuple[str | int, ...] | None) -> Basis:
    """A part of a sum or a product, on the columns of the whole unless it has its own."""
    return basis if basis.columns or columns is None else basis.on(columns)


def as_width(name: str, value: Any) -> int:
    count = as_count(name, value, 0)
    require_room(count, count)
    return count


def as_points(name: str, value: Data) -> Floats:
    points = np.array(value if is_plain(value) else as_real(name, value), np.float64, ndmin=1)
    if not math.isfinite(native.kernels.extremes(points.ravel())[0]):
        require_finite({name: points})
    if points.ndim != 1:
        raise ValueError(f"{name} must be a list of numbers, not of shape {points.shape}")
    return points


def as_positions(name: str, value: Data) -> Floats:
    """`as_points` for values of an input, which may be dates or durations."""
    return as_points(name, Table(name, value).numbers(0) if clocks_of(value) else value)


def clocks_of(*positions: Data) -> tuple[Clock, ...]:
    """How those of some arguments of a basis that are times count them."""
    clocks: tuple[Clock, ...] = ()
    for value in positions:
        if not (value is None or is_plain(value)) and (table := Table("a position", value)).vector:
            clocks += tuple(table.clocks([0]).values())
    return clocks


def as_domain(domain: Data) -> tuple[float, float] | None:
    if domain is None:
        return None
    ends = as_positions("domain", domain)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"domain must be (low, high) with low < high, not {domain!r}")
    return float(ends[0]), float(ends[1])


def words(x: Array) -> Floats:
    """Rows of a panel of one column as float64, with a second word if they need one."""
    if x.ndim == 3:
        return x[:, 0]
    x = x if x.ndim == 1 else x[:, 0]
    if x.dtype == np.float64 or x.itemsize < 8:
        return x.astype(np.float64, copy=False)[:, None]
    return pairs.of(x)


def as_float_matrix(*panels: Any) -> Floats:
    """A copy of some panels' rows as one float64 matrix in Fortran order."""
    dense = [p if isinstance(p, np.ndarray) else p.toarray() for p in panels]
    dense = [p[..., 0] if p.ndim == 3 else p for p in dense]
    result = np.empty((len(dense[0]), sum(p.shape[1] for p in dense)), order="F")
    return np.concatenate(dense, axis=1, out=result, casting="unsafe")
