"""The errors that the statuses of the compiled solver stand for."""

from typing import Any

from numpy.linalg import LinAlgError

from .._data.constraints import InfeasibleError
from .._rows.rows import NotFinite
from .options import Options


class ConvergenceError(LinAlgError):
    """A large sparse problem or an operator could not be solved to the last digit.

    Attributes
    ----------
    solution : Solution
        The best that was found. Its `rel_error` is infinite.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class Declined(RuntimeError):
    """The only route that could give what was asked for cannot reach the last digit."""


def require_solved(status: str, details: dict[str, Any], options: Options) -> None:
    if status == "solved":
        return
    if status == "not finite":
        raise NotFinite("the data holds NaN or inf, or a weight is negative")
    if status == "infeasible":
        raise InfeasibleError("the constraints contradict each other: no x satisfies them all")
    if status == "overflowed":
        raise ValueError("the solution overflows float64; rescale A or b")
    if status == "stiff weights":
        raise ValueError(
            "the weights, from {lightest:.3g} to {heaviest:.3g}, are so unequal that they lower "
            "the rank from {unweighted_rank} to {rank}; to make rows hold exactly, pass them as "
            "eq=(C, d) instead, and give weight 0 to rows that should not count (the rows of a "
            "penalty have the weight ridge)".format(**details)
        )
    if status in ("rank deficient", "ill-conditioned"):
        too_hard = "too ill-conditioned for float64 normal equations"
        raise LinAlgError(
            f"A is {status if status == 'rank deficient' else too_hard}, so "
            f"method={options.method!r} cannot solve it; use method='auto' or 'svd'"
        )
    if status == "declined":
        raise Declined
    raise RuntimeError(
        "the active-set method did not converge; if the data leaves some coefficients all but "
        "undetermined, as in a gap, add a small ridge or remove those columns"
    )
