"""One solution from those of problems that were solved separately."""

from __future__ import annotations

import numpy as np

from .._core.types import Array
from .solution import Solution


def join_solutions(parts: list[Solution], stack: tuple[int, ...] | None = None) -> Solution:
    """Join the members of a stack of this shape, or else single responses along a last axis."""
    separate, first = SeparateMatrices(parts, stack), parts[0]
    names = ["x", "rss", "rel_error"]
    names += [] if first._active is None else ["_multipliers", "_active"]
    names += [] if all(part.ridge is first.ridge for part in parts) else ["ridge"]
    return first.replace(
        **{name: separate.gather(name) for name in names},
        method="stack",
        _rank=None,
        _cond=None,
        _matrix=separate,
        _freedom=separate,
        _stack_axes=first._stack_axes if stack is None else len(stack),
    )


class SeparateMatrices:
    """The attributes of such solutions that are joined only when they are asked for."""

    def __init__(self, parts: list[Solution], stack: tuple[int, ...] | None) -> None:
        self.parts, self.stack = parts, stack

    def gather(self, name: str) -> Array:
        return self._join([getattr(part, name) for part in self.parts])

    def _join(self, values: list[Array]) -> Array:
        if self.stack is None:
            return np.stack(values, axis=-1)
        return np.stack(values).reshape(self.stack + np.shape(values[0]))

    @property
    def rank(self) -> Array:
        return self.gather("rank")

    @property
    def cond(self) -> Array:
        return self.gather("cond")

    @property
    def edf(self) -> Array:
        return self.gather("edf")

    @property
    def null_space(self) -> Array:
        boxes = [np.empty(np.shape(part.rank), object) for part in self.parts]
        for box, part in zip(boxes, self.parts, strict=True):
            box[()] = part.null_space
        return self._join(boxes)
