"""Calls of the compiled solver, and the errors that its statuses stand for."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from .._core import native
from .._core.cancellation import THREADING
from .._core.types import Data, Floats
from .._data.constraints import Constraints
from .._rows.rows import Rows
from .._rows.summary import Summary
from .geometry import describe_matrix
from .options import Options
from .solution import Solution
from .solved import Solved
from .statuses import require_solved

# What may be asked for besides the solution. It becomes a further attribute of that.
Extra: TypeAlias = Literal["triangle", "factor", "pairs", "constants"]


def solve(
    source: Rows | Summary | native.kernels.Stream,
    options: Options,
    constraints: Constraints | None = None,
    start: Floats | None = None,
    known: Solved | None = None,
    extra: Extra | None = None,
) -> Solution:
    """Solve for every response. `start` is n × k, and `known` is an earlier factor of A."""
    status, fields = native.kernels.solve(
        source, options, constraints, start, known, extra, THREADING
    )
    require_solved(status, fields, options)
    return _as_solution(fields, source, options, known)


def solve_unchecked(
    A: Data,
    b: Data,
    weights: Data,
    options: Options,
    constraints: Constraints | None = None,
    start: Data = None,
    known: Solved | None = None,
    extra: Extra | None = None,
    weight_matrix: Data = None,
    outlives_data: bool = True,
    data_rows: int = 0,
) -> Solution | None:
    """The same for arguments as the user gave them, or None if they have to be checked first.

    That is so unless they are real arrays of the right shapes, small enough to be read in place.
    A solution that `outlives_data` keeps a copy of A, if it needs A to find the rank later.
    """
    arrays = (A, b, weights) if weight_matrix is None else (A, b, weights, weight_matrix)
    status, fields = native.kernels.solve(
        arrays, options, constraints, start, known, extra, THREADING, data_rows
    )
    if status == "solved":
        return _as_solution(fields, arrays, options, known, outlives_data)
    if status not in ("declined", "not finite"):
        require_solved(status, fields, options)
    return None


def _as_solution(
    fields: dict[str, Any], source: Any, options: Options, known: Solved | None, copies: bool = True
) -> Solution:
    if "_matrix" in fields:
        shared = None if known is None else known.matrix
        kind, found = fields["_matrix"]
        fields["_matrix"] = shared or describe_matrix(kind, found, source, options, copies)
    return Solution.of(fields)
