"""Stand-ins for some of formulaic's transforms. They mean the same, but allow for missing rows."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._core.extras import require


class Category(NamedTuple):
    """The arguments of `C`. The levels are settled later, when it is known which rows stay."""

    labels: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@cache
def stand_ins() -> dict[str, Any]:
    transforms = require("formulaic.transforms", "formula")
    learners = ("center", "scale", "standardize")
    return {"C": Category} | {name: _on_finite_rows(transforms, name) for name in learners}


def _on_finite_rows(transforms: Any, name: str) -> Any:
    """A transform that learns from the rows that have values. One NaN would spoil its mean."""
    original = transforms.TRANSFORMS[name]

    def transform(data: Any, *arguments: Any, _state: Any, **options: Any) -> Any:
        if not _state:
            values = np.asarray(data)
            finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
            original(values[finite], *arguments, _state=_state, **options)
        return original(data, *arguments, _state=_state, **options)

    return transforms.stateful_transform(transform)
