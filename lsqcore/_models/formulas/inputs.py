"""The columns and the caller's variables that a factor of a formula sees."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..._core.extras import require
from ..._core.types import Array, Data
from ..._data.dates import Clock, Dates, require_same_clock
from ..._data.distributed import is_dask
from ..._data.frames import is_instance
from ..._data.labels import Text, encode, is_missing
from ..._data.table import Table, is_plain
from .transforms import Category, widened


class Input(NamedTuple):
    """What a column was when the model was fitted. Later data is brought to the same form."""

    name: str
    text: bool
    categories: Array | None
    clock: Clock | None
    zone: Any
    resolution: Any

    @staticmethod
    def of(table: Table, name: str) -> Input:
        j = table.names.index(name)
        if is_plain(column := table.column(j)):
            return Input(name, False, None, None, None, None)
        dates = table.dates(j)
        categories = column.categories(ordered=False) if isinstance(column, Text) else None
        clock, zone = (None, None) if dates is None else (dates.clock, dates.zone)
        resolution = None if dates is None else dates.values.dtype
        return Input(name, table.is_text(j), categories, clock, zone, resolution)

    def read(self, table: Table, as_labels: bool = False) -> Any:
        """The column as pandas holds it, with integers widened to 64 bits.

        Decimals become floats, unless they are read as labels.
        """
        pandas, j = require("pandas", "formula"), table.names.index(self.name)
        column = table.column(j)
        if self.text:
            return self._read_text(column[:])
        if isinstance(column, np.ndarray) and column.dtype.kind == "O":
            first = next(iter(column[~is_missing(column)]), None)
            if is_instance(first, "pandas", "Period", "Interval"):
                return pandas.array(column)
        dates = table.dates(j)
        if table.m:
            require_same_clock(table.label(j), dates.clock if dates else None, self.clock)
        if dates is not None:
            return self._read_dates(dates)
        values = table.numbers(j)
        return column if as_labels and column.dtype.kind == "O" else widened(values)

    def as_category(self, table: Table) -> Category | None:
        """C(column), if the labels are text or integers as in the fit, and so need no `read`."""
        if self.name not in table.names or self.clock:
            return None
        column = table.column(table.names.index(self.name))
        if self.text:
            is_text = self.categories is None or all(type(c) is str for c in self.categories)
            return Category(column) if is_text and isinstance(column, Text) else None
        return Category(widened(column)) if is_plain(column) and column.dtype.kind == "i" else None

    def _read_text(self, labels: Array) -> Any:
        pandas = require("pandas", "formula")
        if self.categories is None:
            return labels.astype(object)
        # A new label comes last here, and is reported if it reaches the model.
        new = set(labels[(encode(labels, self.categories) < 0) & ~is_missing(labels)].tolist())
        return pandas.Categorical(labels, [*self.categories, *new], ordered=True)

    def _read_dates(self, dates: Dates) -> Any:
        """In the zone of the fit and if possible its resolution, so that terms mean the same."""
        values = dates.values.astype(self.resolution)
        exact = np.array_equal(values, dates.values, equal_nan=True)
        times = require("pandas", "formula").Index(values if exact else dates.values)
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)


class Scope(dict[str, Any]):
    """The caller's variables that a formula names. A module is pickled as its name."""

    @staticmethod
    def of(names: Iterable[str], scope: Mapping[str, Any]) -> Scope:
        """Containers are copied, so that later changes to them do not reach the fit."""
        found = Scope({name: scope[name] for name in names if name in scope})
        for name, value in found.items():
            if is_dask(value):
                raise TypeError(f"{name} is a Dask collection; make it a column of data")
            if isinstance(value, list | dict | np.ndarray) or hasattr(type(value), "iloc"):
                found[name] = widened(copy.deepcopy(value))
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        return _restore, ({k: v for k, v in self.items() if k not in modules}, modules)


def _restore(values: dict[str, Any], modules: dict[str, str]) -> Scope:
    return Scope(values | {name: import_module(module) for name, module in modules.items()})


def is_row_variable(value: Data, m: int) -> bool:
    """Whether one of the caller's variables has an entry for each row."""
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (m,)


def align(name: str, value: Data, index: Any) -> Data:
    """A pandas object with its rows in the order of an index that has the same labels."""
    if not is_instance(value, "pandas", "Series", "DataFrame") or value.index.equals(index):
        return value
    if len(value) == len(index) and index.is_unique and index.isin(value.index).all():
        return value.reindex(index)
    raise ValueError(
        f"the indexes of data and {name} disagree; make it a column of data, or give it as an "
        "array to match rows by position"
    )


def fingerprint(frame: Any) -> bytes:
    """A digest by which the same columns of a pandas frame are known again, without their rows."""
    pandas = require("pandas", "formula")
    long = [name for name, kind in frame.dtypes.items() if kind == np.longdouble]
    frame = frame.astype(dict.fromkeys(long, float)).reset_index(drop=True)
    return hashlib.sha256(pandas.util.hash_pandas_object(frame).to_numpy().tobytes()).digest()
