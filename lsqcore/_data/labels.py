"""Columns of labels: categories, classes, groups, clusters and folds."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import repeat
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.threads import slices
from .._core.types import Array, Indices


@dataclass(frozen=True)
class Text:
    """A narwhals series of text or categories. A slice is an object array, with None for nulls."""

    series: Any

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: slice) -> Array:
        part = self.series[slice(*rows.indices(len(self)))]
        array, null = part.to_numpy(), part.is_null().to_numpy()
        values = np.array(array, object)
        if array.dtype.kind == "f":  # Nulls may have turned large integers into equal floats.
            values[~null] = part.drop_nulls().to_numpy()
        values[null] = None
        return values

    def categories(self, ordered: bool = True) -> Array | None:
        """The declared categories, if there are any and they are as `ordered` as is asked."""
        import narwhals as nw

        series, native = self.series, self.series.to_native()
        if series.dtype == nw.Enum:  # pandas's ordered categories count as one too.
            declared = list(series.dtype.categories)
        elif series.dtype != nw.Categorical or series.implementation.is_polars():
            return None
        elif series.implementation.is_pandas_like():
            declared = [] if ordered else list(getattr(native.dtype, "categories", ()))
        else:
            declared = native.combine_chunks().dictionary.to_pylist() if native.type.ordered else []
        return np.fromiter(declared, object, len(declared)) if declared else None


def is_missing(values: Array) -> Array:
    if values.dtype.kind == "O":
        return np.fromiter(map(is_absent, values), bool, len(values))
    return np.zeros(values.shape, bool) if values.dtype.kind in "biu" else values != values


def is_absent(value: Any) -> bool:
    same = value == value  # pandas's NA answers with itself.
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def find_levels(name: str, column: Any, present: Array | None = None) -> Array:
    """The distinct labels, without missing ones or those only in absent rows.

    Ordered categories keep their order, and all other labels are sorted.
    """
    levels = sorted_levels(name, column, present)
    return in_order(levels, column.categories()) if isinstance(column, Text) else levels


def in_order(levels: Array, categories: Array | None) -> Array:
    """Levels in the order that they have among declared categories, if there are any."""
    return levels if categories is None else levels[np.argsort(encode(levels, categories))]


def sorted_levels(name: str, column: Any, present: Array | None = None) -> Array:
    if isinstance(column, Text):
        series = column.series if present is None else column.series.filter(present.tolist())
        column, present = Text(series.unique()), None
    found: set[Any] = set()
    distinct, start = None, 0
    while start < len(column):  # Parts grow with the labels found, which each merge sorts again.
        size = max(limits.MOST_CHUNK_ROWS, 0 if distinct is None else 2 * len(distinct))
        part, start = slice(start, start + size), start + size
        values = column[part] if present is None else column[part][present[part]]
        if values.dtype.kind == "O":
            found.update(values)
        else:
            distinct = _distinct(values if distinct is None else np.append(distinct, values))
    if distinct is not None:
        return distinct
    levels = np.fromiter(found, object, len(found))
    try:
        return np.unique(levels[~is_missing(levels)])
    except TypeError:
        raise TypeError(f"{name} mixes labels of types that cannot be sorted together") from None


def _compact(values: Array, size: int) -> tuple[int, int] | None:
    """The least and greatest of some integers, if they are at most `size` apart."""
    if values.dtype.kind not in "iu" or not len(values):
        return None
    least, most = int(np.minimum.reduce(values, None)), int(np.maximum.reduce(values, None))
    return (least, most) if most - least <= size and max(-least, most) < 2**62 else None


def number_compact(values: Array) -> tuple[Array, Indices] | None:
    """`factorize` for integers that a table of their own length can number, or else None.

    Labels that are their own codes are not copied.
    """
    if not (ends := _compact(values, len(values))):
        return None
    levels, offsets, used = _mark(values, *ends)
    return levels, offsets if len(levels) == len(used) else (np.cumsum(used) - 1).take(offsets)


def _mark(values: Array, least: int, most: int) -> tuple[Array, Indices, Array]:
    """The distinct values, each value less the least, and which of those offsets occur."""
    offsets = values
    if least or values.dtype != np.intp:
        offsets = np.subtract(values, least, dtype=np.intp, casting="unsafe")
    used = np.zeros(most - least + 1, bool)
    used[offsets] = True
    return (used.nonzero()[0] + least).astype(values.dtype), offsets, used


def _distinct(values: Array) -> Array:
    if ends := _compact(values, len(values)):
        return _mark(values, *ends)[0]
    ordered = np.sort(values[values == values])  # NumPy's own `unique` hashes, which is slower.
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def encode(values: Array, levels: Array) -> Indices:
    """The position of each value among the levels, or −1."""
    kinds = {values.dtype.kind, levels.dtype.kind}
    if "O" in kinds and not kinds.isdisjoint("mM"):
        values, levels = _times_as_objects(values), _times_as_objects(levels)
    if not len(levels) or "O" in kinds or (len(kinds) > 1 and not kinds <= set("biuf")):
        positions = {level: i for i, level in enumerate(levels.tolist())}
        return np.fromiter(map(positions.get, values.tolist(), repeat(-1)), np.intp, len(values))
    if np.can_cast(values.dtype, np.intp) and (ends := _compact(levels, len(values))):
        table, before = np.full(ends[1] - ends[0] + 3, -1), ends[0] - 1
        table[levels.astype(np.intp) - before] = np.arange(len(levels))
        return table.take(np.subtract(values, before, dtype=np.intp), mode="clip")
    order = np.argsort(levels)
    codes = order[np.minimum(np.searchsorted(levels[order], values), len(levels) - 1)]
    return np.where(levels[codes] == values, codes, -1)


def label_at(values: Array, row: int) -> Any:
    """One label as a user would write it."""
    return str(values[row]) if values.dtype.kind in "mM" else values[row : row + 1].tolist()[0]


def _times_as_objects(labels: Array) -> Array:
    """Labels in which equal times are equal objects, whatever their resolution was."""
    if labels.dtype.kind == "O":
        return np.fromiter(map(_midnight, labels), object, len(labels))
    return labels.astype(f"{labels.dtype.kind}8[us]").astype(object)


def _midnight(label: Any) -> Any:
    return datetime.combine(label, time()) if type(label) is date else label


@dataclass(frozen=True)
class Codes:
    """A column whose slices are encoded. pandas and Polars are much quicker at their own text."""

    column: Any
    levels: Array

    def __getitem__(self, rows: slice) -> Indices:
        column, levels = self.column, self.levels
        count = len(range(len(column))[rows]) if isinstance(column, Text) else 0
        if count < limits.REPEATS * len(levels) + limits.FEW_LABELS:
            return encode(column[rows], levels)
        import narwhals as nw

        part = column.series[slice(*rows.indices(len(column)))]
        if part.implementation.is_pandas():
            codes, index = part.to_native().factorize()
            labels = Text(nw.from_native(index.to_series(), series_only=True))[:]
            return np.append(encode(labels, levels), -1)[codes]
        plain = part.dtype in (nw.String, nw.Categorical, nw.Enum)
        polars = plain and part.implementation.is_polars()
        if polars and part.dtype == nw.String and set(map(type, names := levels.tolist())) == {str}:
            known = part.to_native().cast(sys.modules["polars"].Enum(names), strict=False)
            return known.to_physical().cast(int).fill_null(-1).to_numpy()
        if not (polars and (seen := part.drop_nulls().unique().to_list())):
            return encode(column[rows], levels)
        codes = encode(np.array(seen, object), levels).tolist()
        return np.asarray(part.replace_strict(seen, codes, return_dtype=nw.Int64).fill_null(-1))


def factorize(name: str, column: Any, present: Array | None = None) -> tuple[Array, Indices]:
    """The levels and each row's position among them, which is −1 only for absent rows."""
    levels, codes = find_levels(name, column, present), np.empty(len(column), np.intp)
    for part in slices(len(column), max(limits.MOST_CHUNK_ROWS, 2 * limits.REPEATS * len(levels))):
        codes[part] = Codes(column, levels)[part]
    for row in np.flatnonzero(codes < 0 if present is None else (codes < 0) & present)[:1]:
        raise ValueError(f"{name}[{row}] is missing")
    return levels, codes


def sort_labels(name: str, column: Any, present: Array | None) -> tuple[Array, Indices, Indices]:
    """The levels, the present rows in that order, and where each level starts among them."""
    plain = present is None and isinstance(column, np.ndarray) and column.dtype == np.intp
    if plain and (found := native.kernels.counting_sort(column, len(column))):
        return found  # Such labels are their own codes.
    levels, codes = factorize(name, column, present)
    codes = codes if present is None else codes[present]
    _, order, starts = native.kernels.counting_sort(codes, len(levels))
    return levels, order if present is None else np.flatnonzero(present)[order], starts
