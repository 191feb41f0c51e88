"""Columns of labels: categories, classes, groups, clusters and folds."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from . import limits
from .threads import slices
from .types import Array, Indices


@dataclass(frozen=True)
class Text:
    """A narwhals series of text or categories. A slice is an object array, with None for nulls."""

    series: Any

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: slice) -> Array:
        part = self.series[slice(*rows.indices(len(self)))]
        values = np.array(part.to_numpy(), object)
        values[part.is_null().to_numpy()] = None
        return values


def is_missing(values: Array) -> Array:
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_absent, values), bool, len(values))
    return values != values


def _is_absent(value: Any) -> bool:
    same = value == value  # pandas's NA answers with itself.
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def find_levels(name: str, column: Any, present: Array | None = None) -> Array:
    """The distinct labels in sorted order, without missing ones or those only in absent rows."""
    if isinstance(column, Text):
        series = column.series if present is None else column.series.filter(present.tolist())
        column, present = Text(series.unique()), None
    found: set[Any] = set()
    pieces = []
    for part in slices(len(column), limits.MOST_CHUNK_ROWS):
        values = column[part] if present is None else column[part][present[part]]
        if values.dtype.kind == "O":
            found.update(values)
        else:
            pieces.append(np.unique(values))
    try:
        levels = np.concatenate(pieces) if pieces else np.fromiter(found, object, len(found))
        return np.unique(levels[~is_missing(levels)])
    except TypeError:
        raise TypeError(f"{name} mixes labels of types that cannot be sorted together") from None


def encode(values: Array, levels: Array) -> Indices:
    """The position of each value among the levels, or −1."""
    kinds = {values.dtype.kind, levels.dtype.kind}
    if not len(levels) or "O" in kinds or (len(kinds) > 1 and not kinds <= set("biuf")):
        positions = {level: i for i, level in enumerate(levels.tolist())}
        return np.fromiter(map(positions.get, values.tolist(), repeat(-1)), np.intp, len(values))
    order = np.argsort(levels)
    codes = order[np.minimum(np.searchsorted(levels[order], values), len(levels) - 1)]
    return np.where(levels[codes] == values, codes, -1)


def factorize(name: str, column: Any, present: Array | None = None) -> tuple[Array, Indices]:
    """The sorted levels and each row's position among them, which is −1 only for absent rows."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and present is None:
        least, most = (int(column.min()), int(column.max())) if len(column) else (0, 0)
        if most - least <= len(column) and most < 2**63:
            offsets = np.subtract(column, least, dtype=np.intp, casting="unsafe")
            used = np.zeros(most - least + 1, bool)
            used[offsets] = True
            codes = offsets if used.all() else (used.cumsum() - 1)[offsets]
            return (np.flatnonzero(used) + least).astype(column.dtype), codes
    levels, codes = find_levels(name, column, present), np.empty(len(column), np.intp)
    for part in slices(len(column), limits.MOST_CHUNK_ROWS):
        codes[part] = encode(column[part], levels)
    for row in np.flatnonzero(codes < 0 if present is None else (codes < 0) & present)[:1]:
        raise ValueError(f"{name}[{row}] is missing")
    return levels, codes
