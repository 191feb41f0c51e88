"""Windows and groups as data frames."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.types import Array, Indices
from ..._data.dates import Dates
from ..._data.matching import index_columns, is_default_index
from ..._data.output import Backend, make_frame
from ..._data.table import take_rows
from .keys import Keys


@dataclass
class RowLabels:
    """What names the rows of a rolling fit. Group g has rows order[starts[g]:starts[g + 1]]."""

    index: Any
    time_name: str
    times: Dates | Array | None
    keys: Keys | None
    order: Indices | None
    starts: Indices

    def columns(self) -> dict[str, Any]:
        columns = {}
        if self.keys is not None:
            groups = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
            groups[groups == len(self.keys.codes[0])] = -1
            if self.order is not None:
                groups[self.order] = groups.copy()
            columns = self.keys.columns(groups)
        if self.times is not None:
            columns[_unused(self.time_name, columns)] = self.times
        return columns


def frame_of_fits(
    fields: dict[str, Array],
    names: Sequence[str],
    responses: list[str],
    labels: dict[str, Any],
    index: Any,
    backend: Backend,
) -> Any:
    """A row for each fit and response. A name that is already taken gains an underscore."""
    params, stderr = fields.pop("params"), fields.pop("stderr", None)
    index = None if is_default_index(index) else index
    keeps_index = index is not None and backend == "pandas" and not labels and params.ndim == 2
    if index is not None and not keeps_index:
        for name, column in index_columns(index).items():
            if not any(_are_same(column, label) for label in labels.values()):
                labels[_unused(name, labels)] = column
    if params.ndim == 3:
        rows = np.repeat(np.arange(len(params)), len(responses))
        labels = {name: take_rows(column, rows) for name, column in labels.items()}
        if not labels:
            labels["row"] = rows
        labels[_unused("response", labels)] = np.tile(np.array(responses, object), len(params))

    named = [(name, params[:, j]) for j, name in enumerate(names)]
    if stderr is not None:
        named += [(f"{name}_stderr", stderr[:, j]) for j, name in enumerate(names)]
    columns: dict[str, Any] = {}
    for name, values in [*named, *fields.items()]:
        columns[_unused(name, columns | labels)] = values.ravel()
    frame = make_frame(columns, backend, labels)
    return frame.set_axis(index) if keeps_index else frame


def _are_same(first: Any, second: Any) -> bool:
    a, b = first[:], second[:]
    return (a.dtype.kind in "mM") == (b.dtype.kind in "mM") and np.array_equal(a, b)


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
