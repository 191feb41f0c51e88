"""The labels that put rows in groups: one column of them, or several."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.types import Array, Data, Indices
from ..._data.dates import Dates
from ..._data.groupings import as_groupings, is_column, names_in
from ..._data.labels import Codes, Text, encode, factorize, is_missing, sort_labels
from ..._data.table import Table, as_table


@dataclass
class Keys:
    """The groups that occur. In key j, group g has the label levels[j][codes[j][g]]."""

    names: tuple[str, ...]
    levels: tuple[Array, ...]
    codes: tuple[Indices, ...]
    zones: tuple[Any, ...]  # of the keys that are dates

    @property
    def labels(self) -> Array:
        """A label for each group, which for several keys is a tuple."""
        if len(self.names) == 1:
            return self.levels[0]
        columns = [level[code] for level, code in zip(self.levels, self.codes, strict=True)]
        lists = [list(c) if c.dtype.kind in "mM" else c.tolist() for c in columns]
        return np.fromiter(zip(*lists, strict=True), object, len(columns[0]))

    def columns(self, groups: Indices) -> dict[str, Any]:
        """The keys of some groups, for a frame. Group −1 has missing labels."""
        columns: dict[str, Any] = {}
        for name, level, code, zone in zip(
            self.names, self.levels, self.codes, self.zones, strict=True
        ):
            labels = level[code]
            if (groups < 0).any():
                is_time = labels.dtype.kind in "mM"
                gap = np.array(["NaT"], labels.dtype) if is_time else np.array([None])
                labels = np.append(labels, gap)
            columns[name] = labels[groups] if zone is None else Dates(labels[groups], zone)
        return columns

    def find(self, table: Table, lenient: bool) -> Indices:
        """The group of each row, or −1 for a missing label if that is allowed."""
        if len(table.names) != len(self.names):
            count = "one column" if len(self.names) == 1 else f"{len(self.names)} columns"
            raise ValueError(f"groups must be {count}, not {len(table.names)}")
        table = table.matched(self.names)
        columns = [table.column(j) for j in range(len(self.names))]
        found = Codes(columns[0], self.levels[0])[:]
        own = self.codes[0]
        for column, level, code in zip(columns[1:], self.levels[1:], self.codes[1:], strict=True):
            combinations, own = np.unique(own * len(level) + code, return_inverse=True)
            codes = Codes(column, level)[:]
            found = encode(np.where(codes < 0, -1, found * len(level) + codes), combinations)
        if (unknown := found < 0).any():
            unknown &= ~(lenient & unlabelled_rows(table))
            for row in np.flatnonzero(unknown)[:1]:
                label = tuple(column[row : row + 1].tolist()[0] for column in columns)
                raise ValueError(
                    f"groups has the unseen label {label if label[1:] else label[0]!r}"
                )
        return found


def split_keys(name: str, value: Data, X: Data) -> tuple[Table, Table]:
    """The inputs and the keys. A key that is given by its name is no longer among the inputs."""
    X = as_table("X", X)
    is_list = isinstance(value, list | tuple)
    is_short = is_list and len(value) != X.m  # Otherwise it has an entry for each row.
    names = names_in(value, X) if is_short or isinstance(value, str) else None
    are_columns = is_list and len(value) > 0 and all(map(is_column, value))
    are_columns = are_columns and (is_short or hasattr(value[0], "name"))
    if not (names or (are_columns and len(value[0]) == X.m)):
        return X, _read_keys(name, value, X.m)
    keys = Table(name, {own.name: own.column for own in as_groupings(name, value, X)})
    if names and X.named:
        X = X.select([j for j, own in enumerate(X.names) if own not in names])
    return X, keys


def _read_keys(name: str, value: Data, m: int) -> Table:
    """One or more columns with a label for each of m rows."""
    table = Table(name, value)
    if not table.names:
        raise ValueError(f"{name} has no columns")
    if table.m != m:
        hint = "; give several keys as a frame or a dict" if len(table.names) == m else ""
        raise ValueError(f"{name} must have {m} labels, one a row, not {table.m}{hint}")
    return table


def unlabelled_rows(table: Table) -> Array:
    absent = np.zeros(table.m, bool)
    for j in range(len(table.names)):
        column = table.column(j)
        is_text = isinstance(column, Text)
        absent |= column.series.is_null().to_numpy() if is_text else is_missing(column[:])
    return absent


def sort_groups(table: Table, present: Array | None) -> tuple[Keys, Indices, Indices]:
    """The groups, the present rows in their order, and where each group starts among those."""
    columns = list(map(table.column, range(len(table.names))))
    zones = tuple([getattr(column, "zone", None) for column in columns])
    names = tuple(table.names)
    if table.vector and names == ("x",):
        names = ("group",)
    elif not (table.vector or table.named):
        names = tuple(f"group{j}" for j in range(len(columns)))
    if len(columns) == 1:
        labels, order, starts = sort_labels(table.name, columns[0], present)
        return Keys(names, (labels,), (np.arange(len(labels)),), zones), order, starts
    levels, codes = zip(
        *(factorize(table.label(j), column, present) for j, column in enumerate(columns)),
        strict=True,
    )
    joint, count = codes[0], len(levels[0])
    for level, code in zip(levels[1:], codes[1:], strict=True):
        if count > table.m:  # Numbering the combinations afresh keeps the products in range.
            distinct, joint = factorize(table.name, joint, present)
            count = len(distinct)
        joint, count = joint * len(level) + code, count * len(level)
    _, order, starts = sort_labels(table.name, joint, present)
    firsts = order[starts[:-1]]
    return Keys(names, levels, tuple(code[firsts] for code in codes), zones), order, starts
