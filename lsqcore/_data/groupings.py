"""Several columns of labels for the same rows: absorbed factors, and the ways of clustering."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.record import cached_property
from .._core.types import Array, Data, Indices
from .labels import Text, encode, factorize, is_absent, is_missing, number_compact
from .matching import require_same_index
from .table import Table, as_column, as_labels, take_rows

# So many labels show whether a column comes in runs.
PROBED_ROWS = 1000
# The levels of a column of text are first sought in one of so many rows. A prime misses no season.
LEVEL_SAMPLE_STEP = 11


@dataclass(eq=False)
class Grouping:
    """A column with a label for each row. It is numbered at most once, however often it is used."""

    name: str
    label: str  # how an error refers to it
    column: Any

    def __getitem__(self, rows: slice | Indices) -> Grouping:
        return Grouping(self.name, self.label, take_rows(self.column, rows))

    @cached_property
    def numbered(self) -> tuple[Array, Indices]:
        """The sorted levels, and each row's position among them or −1 if it has no label."""
        return number_labels(self.label, self.column)

    @property
    def missing(self) -> Array:
        return self.numbered[1] < 0

    def codes(self, present: Array | None) -> Indices:
        """The positions, checked to exist in the rows that are present."""
        codes = self.numbered[1]
        if codes.min(initial=0) < 0:
            for row in np.flatnonzero(self.missing & (present is None or present))[:1]:
                raise ValueError(f"{self.label}[{row}] is missing; see missing='drop'")
        return codes

    def positions(self, levels: Array) -> Indices:
        """Each row's position among other levels, or −1."""
        own, codes = self.numbered
        return np.append(encode(own, levels), -1)[codes]


def number_labels(name: str, column: Any) -> tuple[Array, Indices]:
    """`factorize` with −1 for a missing label, by the hash tables of the frame's own library."""
    if isinstance(column, Text):
        import narwhals as nw

        series = column.series
        if len(series) < PROBED_ROWS and (numbered := _number_few_strings(series.to_list())):
            return numbered
        is_quick = series.implementation.is_pandas() or series.implementation.is_polars()
        if is_quick and series.dtype in (nw.String, nw.Categorical):
            if (
                series.dtype == nw.Categorical
                or 2 * len(_run_starts(series[:PROBED_ROWS])) > PROBED_ROWS
            ):
                return _number_text(series)
            starts = _run_starts(series)  # A panel is often sorted, and comparing beats hashing.
            levels, codes = _number_text(series[starts], are_distinct=True)
            return levels, np.repeat(codes, np.diff(starts, append=len(series)))
    if isinstance(column, np.ndarray) and (numbered := number_compact(column)):
        return numbered
    is_wide = isinstance(column, np.ndarray) and column.dtype in (np.int64, np.float64)
    if is_wide and "pandas" in sys.modules:
        codes, levels = sys.modules["pandas"].factorize(column, sort=True)
        return levels, codes
    missing = is_missing(column[:])
    return factorize(name, column, ~missing if missing.any() else None)


def _number_few_strings(labels: list[Any]) -> tuple[Array, Indices] | None:
    """Python numbers a short column sooner than its library starts. None unless it is all text."""
    distinct = set(labels)
    levels = sorted(label for label in distinct if type(label) is str)
    if not all(map(is_absent, distinct.difference(levels))):
        return None
    return (ordered := np.array(levels, object)), encode(np.array(labels, object), ordered)


def _run_starts(series: Any) -> Indices:
    """The rows whose label is missing, or is not that of the row before."""
    if len(series) < PROBED_ROWS:
        return np.arange(len(series))
    changes = (series != series.shift(1)).fill_null(True)
    return np.flatnonzero(changes.to_numpy())


def _number_text(series: Any, are_distinct: bool = False) -> tuple[Array, Indices]:
    """Labels that `are_distinct`, or mostly so, are quicker to sort than to hash first."""
    if series.implementation.is_pandas():
        codes, index = series.to_native().factorize(sort=True)
        return np.asarray(index, object), codes
    text = series.to_native().cast(str)
    if are_distinct:
        codes = text.rank("dense").cast(int).fill_null(0).to_numpy() - 1
        examples = np.empty(codes.max() + 2, np.intp)
        examples[codes] = np.arange(len(codes))
        return text.gather(examples[:-1]).to_numpy(), codes
    # A sample shows most levels, so that only the rows of the others are hashed twice.
    common, codes = _find_codes(text, text.gather_every(LEVEL_SAMPLE_STEP))
    rest = np.flatnonzero(codes < 0)
    rare, own = _find_codes(others := text.gather(rest), others)
    codes[rest] = np.where(own < 0, -1, own + len(common))
    levels = common.extend(rare)
    ranks = levels.rank("ordinal").cast(int).to_numpy() - 1
    return levels.sort().to_numpy(), np.append(ranks, -1).take(codes)


def _find_codes(text: Any, examples: Any) -> tuple[Any, Indices]:
    """The distinct labels of some examples, and each row's position among them or −1, by Polars."""
    levels = examples.drop_nulls().unique()
    known = text.cast(sys.modules["polars"].Enum(levels), strict=False)
    return levels, known.to_physical().cast(int).fill_null(-1).to_numpy(writable=True)


def as_groupings(
    name: str, value: Data, table: Table, known: Sequence[Grouping] = ()
) -> list[Grouping]:
    """Read one column of labels, several, or their names.

    A name is that of a `known` grouping, of a column of the table, or of a level of its index.
    """
    if (names := names_in(value, table, known)) is not None:
        return [find_grouping(name, own, table, known) for own in names]
    if isinstance(value, list | tuple) and value and all(map(is_column, value)):
        if all(isinstance(own, Grouping) for own in value):
            return list(value)
        require_same_index(
            **{table.name: table, **{f"{name}[{j}]": v for j, v in enumerate(value)}}
        )
        names = [str(getattr(v, "name", None) or f"{name}{j}") for j, v in enumerate(value)]
        columns = [as_column(f"{name}[{j}]", own) for j, own in enumerate(value)]
    elif isinstance(value, Text):
        names, columns = [name], [value]
    else:
        given = Table(name, value)
        columns = [given.column(j) for j in range(len(given.names))]
        if given.vector:
            names = [str(getattr(value, "name", None) or name)]
        else:
            names = given.names if given.named else [f"{name}{j}" for j in range(len(columns))]
    if not columns:
        raise ValueError(f"{name} has no columns")
    if len(set(names)) < len(names):
        raise ValueError(f"{name} has two columns of the same name: {names}")
    labels = [name] if len(names) == 1 else [f"{name}[{own!r}]" for own in names]
    return [
        Grouping(own, label, as_labels(label, column, table.m))
        for own, label, column in zip(names, labels, columns, strict=True)
    ]


def names_in(value: Data, table: Table, known: Sequence[Grouping] = ()) -> list[str] | None:
    """The names that a value lists, or None if it holds the labels themselves."""
    if isinstance(value, str):
        return [value]
    if not (isinstance(value, list | tuple) and value and all(type(v) is str for v in value)):
        return None
    available = {*table.names, *index_levels(table), *(grouping.name for grouping in known)}
    are_names = len(value) != table.m or set(value) <= available
    # A long list of the wrong length is more likely to be labels, and gets that error.
    return list(dict.fromkeys(value)) if are_names and len(value) <= len(available) + 2 else None


def find_grouping(
    argument: str, name: str, table: Table, known: Sequence[Grouping] = ()
) -> Grouping:
    for grouping in known:
        if grouping.name == name:
            return grouping
    if table.named and name in table.names:
        j = table.names.index(name)
        return Grouping(name, table.label(j), table.column(j))
    if name in index_levels(table):
        label = f"the index level {name!r}"
        return Grouping(name, label, as_column(label, table.row_index.get_level_values(name)))
    raise ValueError(
        f"{table.name} has no column {name!r}, nor such an index level, for {argument}; "
        f"it has {table.names + index_levels(table)}"
    )


def index_levels(table: Table) -> list[str]:
    index = table.row_index
    return [] if index is None else [name for name in index.names if isinstance(name, str)]


def unlabelled(groupings: Sequence[Grouping], m: int) -> Array:
    """Which rows lack a label in any of the groupings."""
    result = np.zeros(m, bool)
    for grouping in groupings:
        result |= grouping.missing
    return result


def is_column(value: Data) -> bool:
    is_sized = hasattr(value, "__len__") and not isinstance(value, str | bytes | tuple)
    return is_sized or isinstance(value, Grouping)
